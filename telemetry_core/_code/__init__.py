"""Reading the program's code, without side effects."""
