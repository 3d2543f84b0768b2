"""The only place where the library prints unasked."""

from __future__ import annotations

import sys

from ..event import clean, printable

_reported: set[object] = set()


def notice(fault: object, text: str) -> None:
    """Say `text` on stderr, unless `fault` has been reported before."""
    if fault not in _reported:
        _reported.add(fault)
        say(text)


def say(text: str) -> None:
    try:
        sys.stderr.write(f"telemetry-core: {printable(clean(text))}\n")
        sys.stderr.flush()
    except Exception:  # stderr is closed, missing or in use by the code that a signal interrupted
        return
