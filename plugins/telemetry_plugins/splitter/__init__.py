"""Split off the part of an event that is the program's own text, and so may leave.

Read in this order:

    trust/        whose code is trusted, and whether it is public
    statements/   what that code writes as a message or a name
    binaries/     the same for errors raised in compiled code
    library       when to turn to those, or to Cython's source, for an error of a public library
    messages      which template accounts for a message
    facts/        values from closed sets
    frames        a frame's names and file, and its statement
    dumps         the trusted code that a crash dump names
    judge         the answers that the gate gets
"""

from .judge import Judge

__all__ = ["Judge"]
