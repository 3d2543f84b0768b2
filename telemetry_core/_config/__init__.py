"""Settings: their shape, their validation and their defaults."""
