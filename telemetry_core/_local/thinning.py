"""Make room in the log without losing errors: replace a file with a copy of only its lasting lines.

A file cannot be rewritten in place, because writers, followers and journals hold offsets into it. So the
copy gets a name of its own, `<day>.<part>.errors.jsonl`, in one step and while the original is locked.

The rule is that once the copy exists, it alone counts. A kill may leave the original beside it, but readers
pass over that, writers go on in the next file, and retention deletes it.
"""

from __future__ import annotations

import errno
import os
import sys
from typing import IO

from .._base import ignoring
from .._system.files import exists, open_private, remove, try_lock, write_all
from .paths import LogName
from .records import lasting_lines

_CHUNK = 1 << 16
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def thin(logs: str, name: LogName) -> None:
    """Does nothing while another process holds the file, which is then most likely thinning it."""
    path, copy = name.path_in(logs), name.as_thinned().path_in(logs)
    with ignoring(OSError):  # it stays for a later try
        with open(path, "r+b" if os.access(path, os.W_OK) else "rb") as original:
            if not try_lock(original.fileno()) or not exists(path):
                return
            if not exists(copy) and not _copy_lasting_lines(original, draft_of(path), copy):
                return
            if sys.platform != "win32":
                remove(path)  # while locked, so that no writer adds to it first
        if sys.platform == "win32":
            remove(path)  # an open file cannot be deleted there, so a writer is safe


def draft_of(path: str) -> str:
    """Where the copy of a file is written until it is whole."""
    return f"{path}.draft"


def _copy_lasting_lines(original: IO[bytes], draft: str, copy: str) -> bool:
    """Returns whether the original may go. On a full disk it may, as nothing else would make room."""
    try:
        remove(draft)
        with open(open_private(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb", _CHUNK) as file:
            while chunk := original.read(_CHUNK):
                file.writelines(lasting_lines(chunk + original.readline()))
            is_needed = file.tell() > 0
        if original.tell() != os.fstat(original.fileno()).st_size:  # a writer would not wait for the lock
            return False
        if is_needed:
            if original.writable():  # a writer that finds the size changed looks for the copy first
                write_all(original.fileno(), b"\n")
            os.replace(draft, copy)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
    finally:
        remove(draft)
    return True
