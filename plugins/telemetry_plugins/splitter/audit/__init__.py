"""List all of the app's own text that can leave, for `telemetry audit`. Nothing is imported or run.

The readers in `statements` find every template, as they do for a real failure. A failure also brings its
stack and its exception's class. Here those are worked out from the code, and in doubt more is listed.

app             the app's modules, and which statements may call a function
classes         stand-ins for its exception classes
texts           puts each statement to the readers
attestations    where the author vouches for a value
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from telemetry_core.config import Config

from .app import App, Finding
from .attestations import attestations_in
from .texts import Texts


def findings(config: Config, paths: Sequence[Path], mask: Callable[[str], str]) -> Iterator[Finding]:
    """`paths` are the app's scripts, and the directories in which to look for its packages first.

    Each text is given as `mask` lets it out, and once more as a "secret" if that has changed it.
    """
    app = App(config, paths)
    yield from app.unread
    yield from attestations_in(app, mask)
    texts = set()
    for kind, place, text in Texts(app, with_sdk="sentry_sdk" in config.enable).findings():
        masked = text if kind == "wordless" else mask(text)
        texts.add(Finding(kind, place, masked))
        if masked != text:
            texts.add(Finding("secret", place, masked))
    yield from texts
