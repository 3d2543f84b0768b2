"""Which events are the same bug."""

from __future__ import annotations

from hashlib import blake2b

from .safe_event import OTHER_FRAME, SafeException, SafeFrame


def fingerprint(exception: SafeException | None, message: str | None, site: SafeFrame) -> str:
    """Leaves out line numbers and data, so that it survives edits and differing input."""
    if exception is None:
        return _digest("", message, site.module, site.function)
    place = _innermost(exception.frames) or site
    return _digest(exception.type, exception.message, place.module, place.function)


def _innermost(frames: tuple[SafeFrame, ...]) -> SafeFrame | None:
    for frame in reversed(frames):
        if frame.in_app:
            return frame
    return next((frame for frame in reversed(frames) if frame != OTHER_FRAME), None)


def _digest(*parts: str | None) -> str:
    return blake2b("\0".join(part or "" for part in parts).encode(), digest_size=16).hexdigest()
