"""A crash that an earlier run could not report itself, as a plugin hands it over."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]


class NativeCrash(Struct, frozen=True, kw_only=True):
    """What is known of a run that a signal has ended, for the `telemetry_native_crashes` hook.

    The first group of fields is noted when that run starts, and the second is read from what it left.
    No text of the second group leaves the machine: it only selects among trusted code and signals.
    """

    id: Id
    """The event's id."""
    session_id: Id
    version: str | None
    environment: str
    python: Annotated[str, Meta(pattern=r"\A3\.\d{1,2}\.\d{1,2}\Z")]
    remote: bool | Literal["ask"]
    """The setting of that name, or False under `DO_NOT_TRACK`."""
    pid: int
    cwd: str
    started: float
    """In seconds since the epoch, like `ended`."""
    import_roots: tuple[str, ...]

    ended: float = 0
    signal: str | None = None
    """A name such as `SIGSEGV`."""
    frames: tuple[tuple[str, int, str], ...] = ()
    """The file, line and function of each frame, outermost first."""
    dump: str = ""
    """The whole text, for the local log."""
