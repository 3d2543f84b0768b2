"""The user's remembered answer to `remote = "ask"`, shared by every process of the app.

It is the name of an empty file, so it is cheap to look up before each event, and can be given on a full disk.
"""

from __future__ import annotations

import os
from _blake2 import blake2b  # what `hashlib` offers, without its loading OpenSSL
from pathlib import Path
from typing import Literal

from .._system.files import exists, open_private
from .._system.notices import notice

State = Literal["undecided", "granted", "denied"]

mounted_commands: set[str] = set()
"""The names given to `mount()`. The question is not put while one of them runs."""

_unstored: dict[str, State] = {}
"""Answers that the disk refused. They hold for this process."""


def read_answer(directory: Path, app: str) -> State:
    stem = _stem(directory, app)
    if stem in _unstored:
        return _unstored[stem]
    if exists(f"{stem}.denied.v1"):  # while an answer is being changed, a no outranks a yes
        return "denied"
    return "granted" if exists(f"{stem}.granted.v1") else "undecided"


def store_answer(directory: Path, app: str, *, granted: bool) -> None:
    stem = _stem(directory, app)
    new: State = "granted" if granted else "denied"
    try:
        if granted and read_answer(directory, app) == "denied":
            os.close(open_private(f"{stem}.refusal-ended.v1", os.O_WRONLY | os.O_CREAT))
            os.utime(f"{stem}.refusal-ended.v1")
        os.close(open_private(f"{stem}.{new}.v1", os.O_WRONLY | os.O_CREAT))
        Path(f"{stem}.{'denied' if granted else 'granted'}.v1").unlink(missing_ok=True)
        _unstored.pop(stem, None)
    except OSError as error:
        _unstored[stem] = new
        notice(
            (stem, new), f"the answer holds only for this run, because it cannot be stored: {error.strerror}"
        )


def refused_until(directory: Path, app: str) -> float:
    """When a no was last changed to a yes, or 0. For a crash, which is known only afterwards."""
    try:
        return os.path.getmtime(f"{_stem(directory, app)}.refusal-ended.v1")
    except OSError:
        return 0


def hashed(name: str) -> str:
    """Stands for an app or a destination in the names of stored files, so it must never change."""
    return blake2b(name.encode(errors="backslashreplace"), digest_size=8).hexdigest()


def _stem(directory: Path, app: str) -> str:
    return f"{directory}{os.sep}consent-{hashed(app)}"
