"""What the user reads before deciding: a summary that fits one screen, and the reports in full."""

from __future__ import annotations

import textwrap
import unicodedata
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from .. import __version__
from .._base import printable
from .._config.schema import Config
from .._privacy.safe_event import OTHER_FRAME, SafeEvent
from .._privacy.safe_text import safe_lines
from .._remote.protocol import RemoteSink

CHOICES = """\
  o  once    send these, and ask again about later ones
  a  always  send these and all later ones
  n  never   delete these, and send none
  v  view    see all that would be sent"""
QUESTION = "Send them? Type o, a, n or v, or just Enter to decide later: "


class Screen(NamedTuple):
    columns: int = 80
    rows: int = 24
    encoding: str = "utf-8"

    def encodable(self, text: str) -> str:
        return text.encode(self.encoding, "backslashreplace").decode(self.encoding)

    def wrap(self, text: str) -> list[str]:
        return textwrap.wrap(self.encodable(_one_line(text)), self.columns - 1, break_on_hyphens=False)

    def cut(self, text: str, columns: int) -> str:
        text = self.encodable(_one_line(text[: columns + 1]))
        if _width(text) <= columns:
            return text
        while text and _width(text) > columns - 3:
            text = text[:-1]
        return f"{text}..."


class Question:
    """Whether to send `events` through `sinks`."""

    def __init__(self, config: Config, sinks: list[RemoteSink], events: list[SafeEvent]) -> None:
        self._config = config
        self._servers = " and ".join(dict.fromkeys(map(_server, sinks)))
        self._events = events

    def prompt(self, screen: Screen) -> str:
        """All that stands above `QUESTION`. It leaves room for that, and for the command that was typed."""
        head = [*screen.wrap(self._heading()), *screen.wrap(self._contents()), ""]
        foot = ["", *CHOICES.splitlines()]
        if "sentry_sdk" in self._config.enable:
            foot.insert(3, " " * 13 + "with the timings and counts of the app's work")
        rows = min(screen.rows, Screen().rows) - len(head) - len(foot) - 3
        return "\n".join([*head, *self._bugs(screen, rows), *foot])

    def summary(self, screen: Screen) -> str:
        """The server and every bug, for a command that asks nothing."""
        return "\n".join([*screen.wrap(self._heading()), *self._bugs(screen, len(self._events))])

    def in_full(self, screen: Screen) -> str:
        lines = screen.wrap(
            f"{self._heading()} Below is all that they hold; <*> stands for what is left out. With each go "
            f"the time at which it leaves and the name of this library, telemetry-core {__version__}. "
            "As with any connection, the server sees your network address."
        )
        for number, event in enumerate(self._events, 1):
            lines += ["", f"--- Report {number} of {len(self._events)} ---"]
            lines += [text for _, text in safe_lines(event.to_dict())]
        return screen.encodable("\n".join(lines))

    def _heading(self) -> str:
        reports = count_of(len(self._events), "error report")
        errors = _occurrences(self._events)
        if errors > len(self._events):
            reports += f" ({errors} with repeats)"
        return f"{self._config.app} has {reports} for {self._servers}."

    def _contents(self) -> str:
        held = ["the program's own messages without your data", "places in its code", "times", "versions"]
        if any(_has_chosen_values(event) for event in self._events):
            held.append("values that the app marks as safe")
        if any(event.user for event in self._events):
            held.append("an id for you or this installation")
        return f"A report holds {', '.join(held[:-1])} and {held[-1]}."

    def _bugs(self, screen: Screen, rows: int) -> list[str]:
        """A line for each, the most frequent first. Those that do not fit share the last line."""
        by_fingerprint: dict[str, list[SafeEvent]] = {}
        for event in self._events:
            by_fingerprint.setdefault(event.fingerprint, []).append(event)
        bugs = sorted(by_fingerprint.values(), key=_occurrences, reverse=True)
        listed = bugs if len(bugs) <= max(rows, 1) else bugs[: max(rows - 1, 1)]
        lines = [_bug_line(bug, screen) for bug in listed]
        if others := bugs[len(listed) :]:
            lines.append(
                f"{sum(map(_occurrences, others)):6} x errors of {count_of(len(others), 'other kind')}"
            )
        return lines


def count_of(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def origin_of(address: str) -> str | None:
    """A URL's scheme, host and port, or None if in doubt. Any other part may be a key."""
    with suppress(ValueError):
        url = urlsplit(address)
        # A login with a bare `/`, `?` or `#` passes in part for the host.
        is_plain_query = url.path and ":" not in url.netloc
        is_unclear = "@" in url.path + url.fragment or ("@" in url.query and not is_plain_query)
        if url.scheme and url.hostname and not is_unclear and url.port != 0:  # a bad port raises
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    return None


def _server(sink: RemoteSink) -> str:
    origin = origin_of(str(getattr(sink, "url", sink.destination)))
    return origin or f"a server that the app does not name ({sink.name})"


def _has_chosen_values(event: SafeEvent) -> bool:
    return bool(event.fields or event.tags or any(crumb.fields for crumb in event.breadcrumbs))


def _occurrences(events: list[SafeEvent]) -> int:
    return sum(event.folded or 1 for event in events)


def _bug_line(bug: list[SafeEvent], screen: Screen) -> str:
    """The place tells apart two bugs that have the same words."""
    event = bug[-1]
    title, frames = event.message or "<*>", [event.site]
    if event.exception is not None:
        title = ": ".join(filter(None, (event.exception.type.rpartition(".")[2], event.exception.message)))
        frames += [frame for frame in event.exception.frames if frame.in_app]
    place = ""
    if frames[-1] != OTHER_FRAME:
        place = f" ({screen.cut(frames[-1].module, screen.columns // 4)}:{frames[-1].line})"
    count = f"{_occurrences(bug):6} x "
    return count + screen.cut(title, max(screen.columns - 1 - _width(count + place), 10)) + place


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
