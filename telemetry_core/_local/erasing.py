"""Erase lines of a log while other processes append to it, and although this one may be killed.

A copy without the lines cannot replace the file. A writer waits for a lock only so long, and would then add
to the file that is about to go. Journals and followers also remember offsets. So each line is overwritten
where it stands, with a stub of the same length, and no byte of another line is written.

A kill can cut a write short, and what is left of the line may no longer hold the text that was asked for.
So one byte first marks the line, and is overwritten last. The next erasure finishes every marked line.
"""

from __future__ import annotations

import gzip
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path

from .._system.encoding import timestamp_of
from .._system.files import lock_within, open_private, patiently, unlock, write_all
from .matching import Wanted
from .reader import MAX_LINE, is_packed
from .records import LINE_START, MARK, erased_form, head_of, is_erased, is_half_erased

_BLOCK = 1 << 16
_PATIENCE = 3.0
_TIMESTAMP = re.compile(rb'"timestamp": ?"([^"]{19,})"')

Progress = Callable[[int], object]


class Subject:
    """What holds `text` and is older than `before`. Either may be left out."""

    def __init__(self, text: str | None, before: float | None = None) -> None:
        self.wanted = Wanted(text) if text else None
        self.before = before
        self.note_id = os.urandom(16).hex()
        """The id of this erasure's own note, which it spares."""
        self._note_start = LINE_START + self.note_id.encode()
        self._first_kept = timestamp_of(before or 0).encode()

    def lines_in(self, block: bytes) -> Iterator[tuple[int, bytes]]:
        """Those to erase among some whole lines, each with its offset and without its newline."""
        if self.wanted and MARK not in block and not self.wanted.may_be_in(block):
            return
        offset = 0
        for line in block.split(b"\n"):
            if is_half_erased(line) or self.covers(line):
                yield offset, line
            offset += len(line) + 1

    def covers(self, line: bytes) -> bool:
        if self.wanted and not self.wanted.may_be_in(line):
            return False
        if is_erased(line) or line.startswith(self._note_start):
            return False
        if self.before is not None:
            timestamp = _TIMESTAMP.search(line)
            if timestamp and timestamp[1] >= self._first_kept:
                return False
        return self.wanted is None or self.wanted.is_in(line)


def blocks_of(file: BufferedIOBase, end: int = sys.maxsize) -> Iterator[bytes]:
    """Whole lines, some at a time, up to the offset `end`."""
    while block := file.read(min(_BLOCK, end)):
        block += file.readline(min(MAX_LINE, end - len(block)))
        end -= len(block)
        yield block


def erase_lines(path: Path, subject: Subject, progress: Progress, *, may_delete: bool) -> int:
    """Returns how many were erased. With `may_delete`, a file goes if nothing would be left of it."""
    if is_packed(path):
        return _erase_in_archive(path.resolve(), subject)
    with open(path, "rb") as file:
        with _locked(file.fileno()):
            size = os.fstat(file.fileno()).st_size
        count = _count_if_all_are_chosen(file, size, subject) if may_delete else 0
        if count and _delete_unless_grown(path, file, size):
            progress(size)
            return count
        count = start = file.seek(0)
        for block in blocks_of(file, size):
            lines = [(start + offset, line) for offset, line in subject.lines_in(block)]
            if lines:
                _overwrite(file, path, lines)
            count += len(lines)
            start += len(block)
            progress(len(block))
        if count:
            _sync(path)
        with _locked(file.fileno()):  # whoever was thinning it has finished, so the caller will find the copy
            return count


def _overwrite(read: BufferedIOBase, path: Path, lines: list[tuple[int, bytes]]) -> None:
    with open(path, "r+b", buffering=0) as file:
        if not os.path.sameopenfile(read.fileno(), file.fileno()):
            raise OSError("it was replaced meanwhile; erase again")
        for start, line in lines:
            kept, stub = len(head_of(line)), erased_form(line)
            for offset, data in ((kept, MARK), (kept + 1, stub[kept + 1 :]), (kept, stub[kept : kept + 1])):
                file.seek(start + offset)
                write_all(file.fileno(), data)


def _sync(path: Path) -> None:
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def _locked(fd: int) -> Iterator[bool]:
    """Whether the lock, which each write of the log takes, is ours. Its holder may be suspended."""
    is_ours = lock_within(_PATIENCE, fd)
    try:
        yield is_ours
    finally:
        if is_ours:
            unlock(fd)


def _count_if_all_are_chosen(file: BufferedIOBase, size: int, subject: Subject) -> int:
    count = 0
    for block in blocks_of(file, size):
        chosen = len(list(subject.lines_in(block)))
        lines = block.removesuffix(b"\n").split(b"\n")
        if chosen < len(lines) and chosen + sum(map(is_erased, lines)) < len(lines):
            return 0
        count += chosen
    return count


def _delete_unless_grown(path: Path, file: BufferedIOBase, size: int) -> bool:
    if sys.platform == "win32":  # which cannot delete it while we hold the lock
        return False
    with _locked(file.fileno()) as is_locked:
        if not is_locked or path.is_symlink() or os.fstat(file.fileno()).st_size != size:
            return False
        path.unlink(missing_ok=True)
        return True


def _erase_in_archive(path: Path, subject: Subject) -> int:
    """Nobody appends to an archive, so a copy can replace it. A draft that a kill left is reused."""
    with gzip.open(path) as original:
        if not any(any(subject.lines_in(block)) for block in blocks_of(original)):
            return 0
    draft = path.with_name(f"{path.name}.draft.gz")
    with ExitStack() as stack:
        if sys.platform != "win32":  # which cannot lock a directory
            directory = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, directory)
            if not stack.enter_context(_locked(directory)):  # two erasures must not write one draft
                raise OSError("another erasure is running; erase again")
        stack.callback(draft.unlink, missing_ok=True)
        count = _copy_without(subject, path, draft)
        _sync(draft)
        patiently(os.replace, draft, path)
    return count


def _copy_without(subject: Subject, path: Path, draft: Path) -> int:
    count = 0
    with (
        gzip.open(path) as original,
        open(draft, "wb", opener=open_private) as raw,
        gzip.GzipFile("", "wb", 6, raw) as copy,
    ):
        for block in blocks_of(original):
            kept = bytearray(block)
            for offset, line in subject.lines_in(block):
                kept[offset : offset + len(line)] = erased_form(line)
                count += 1
            copy.write(kept)
    return count
