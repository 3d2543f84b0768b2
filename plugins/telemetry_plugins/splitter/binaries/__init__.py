"""Errors raised in compiled code have no statement to read, so their formats are found in the binaries.

files       which binaries to look in, and where they keep their constants
constants   the search for a constant, and the rule by which a library's may stand for a message
formats     the interpreter's formats, which account for a whole message, and the names that may fill them
"""
