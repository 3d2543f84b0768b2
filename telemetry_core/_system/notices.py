"""The only place where the library prints unasked."""

from __future__ import annotations

import os
import sys

from .._base import clean, printable, raise_if_from_signal_handler

_reported: set[object] = set()


def notice(fault: object, text: str) -> None:
    """Say `text` on stderr, unless `fault` has been reported before."""
    if fault not in _reported:
        _reported.add(fault)
        say(text)


def say(text: str) -> None:
    line = f"telemetry-core: {printable(clean(text))}\n"
    try:
        if (stream := sys.__stderr__) is not None and sys.stderr is stream:
            # Bytes left in the buffer of a broken stderr would turn the exit status into 120.
            os.write(stream.fileno(), line.encode(stream.encoding, "backslashreplace"))
        else:
            sys.stderr.write(line)
    except Exception as error:  # stderr is closed, missing or broken
        raise_if_from_signal_handler(error)
