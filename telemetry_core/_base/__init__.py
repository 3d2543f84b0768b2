"""What every other layer may use. Standard library only, and cheap to import."""
