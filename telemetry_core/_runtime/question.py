"""The question of consent: a summary that fits one screen, the reports in full, and the typed answer."""

from __future__ import annotations

import os
import select
import shlex
import shutil
import subprocess
import sys
import textwrap
import unicodedata
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Literal, TextIO
from urllib.parse import urlsplit

from .. import __version__
from .._base import count_of, printable
from .._config.schema import Config
from .._privacy.safe_event import OTHER_FRAME, SafeEvent
from .._privacy.safe_text import safe_lines
from .._remote.protocol import RemoteSink
from .._remote.sender import Sender

Choice = Literal["once", "always", "never", "later"]

_WORDS: dict[Choice, tuple[str, ...]] = {
    "once": ("o", "once", "y", "yes"),  # a bare yes agrees to the least
    "always": ("a", "always"),
    "never": ("n", "never", "no"),
    "later": ("", "l", "later"),
}
_CHOICES = """\
  o  once    send these, and ask again about later ones
  a  always  send these and all later ones
  n  never   delete these, and send none
  v  view    see all that would be sent"""
_QUESTION = "Send them? Type o, a, n or v, or just Enter to decide later: "
_COLUMNS, _ROWS = 80, 24


class _Screen:
    def __init__(self, stream: TextIO) -> None:
        self.encoding: str = getattr(stream, "encoding", None) or "utf-8"
        self.columns, self.rows = _COLUMNS, _ROWS
        with suppress(AttributeError, OSError, ValueError):
            columns, rows = os.get_terminal_size(stream.fileno())
            if columns > 1 and rows:  # a serial line gives no size
                self.columns, self.rows = columns, rows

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
    """Whether to send `events` through `senders`, laid out for `stream`."""

    def __init__(
        self, config: Config, senders: list[Sender], events: list[SafeEvent], stream: TextIO
    ) -> None:
        self._config = config
        self._servers = " and ".join(dict.fromkeys(_server(sender.sink) for sender in senders))
        self._events = events
        self._screen = _Screen(stream)

    def ask(self) -> Choice:
        """It uses stderr, since stdout may be the app's result."""
        if _has_typed_ahead():
            return "later"
        print(self._prompt(), file=sys.stderr)
        while True:
            print(_QUESTION, end="", file=sys.stderr, flush=True)
            typed = _read_line()
            for choice, words in _WORDS.items():
                if typed in words:
                    return choice
            if typed in ("v", "view"):
                _page(self.in_full(), self._screen.encoding)

    def _prompt(self) -> str:
        """All that stands above the question. It leaves room for that, and for the command that was typed."""
        head = [*self._screen.wrap(self._heading()), *self._screen.wrap(self._contents()), ""]
        foot = ["", *_CHOICES.splitlines()]
        if "sentry_sdk" in self._config.enable:
            foot.insert(3, " " * 13 + "with the timings and counts of the app's work")
        rows = min(self._screen.rows, _ROWS) - len(head) - len(foot) - 3
        return "\n".join([*head, *self._bugs(rows), *foot])

    def summary(self) -> str:
        """The server and every bug, for a command that asks nothing."""
        return "\n".join([*self._screen.wrap(self._heading()), *self._bugs(len(self._events))])

    def in_full(self) -> str:
        lines = self._screen.wrap(
            f"{self._heading()} Below is all that they hold; <*> stands for what is left out. With each go "
            f"the time at which it leaves and the name of this library, telemetry-core {__version__}. "
            "As with any connection, the server sees your network address."
        )
        for number, event in enumerate(self._events, 1):
            lines += ["", f"--- Report {number} of {len(self._events)} ---"]
            lines += [text for _, text in safe_lines(event.to_dict())]
        return self._screen.encodable("\n".join(lines))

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

    def _bugs(self, rows: int) -> list[str]:
        """A line for each, the most frequent first. Those that do not fit share the last line."""
        by_fingerprint: dict[str, list[SafeEvent]] = {}
        for event in self._events:
            by_fingerprint.setdefault(event.fingerprint, []).append(event)
        bugs = sorted(by_fingerprint.values(), key=_occurrences, reverse=True)
        listed = bugs if len(bugs) <= max(rows, 1) else bugs[: max(rows - 1, 1)]
        lines = [_bug_line(bug, self._screen) for bug in listed]
        if others := bugs[len(listed) :]:
            lines.append(
                f"{sum(map(_occurrences, others)):6} x errors of {count_of(len(others), 'other kind')}"
            )
        return lines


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
    return origin or f"a server whose address cannot be shown ({sink.name})"


def _has_chosen_values(event: SafeEvent) -> bool:
    return bool(event.fields or event.tags or any(crumb.fields for crumb in event.breadcrumbs))


def _occurrences(events: list[SafeEvent]) -> int:
    return sum(event.folded or 1 for event in events)


def _bug_line(bug: list[SafeEvent], screen: _Screen) -> str:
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


def _has_typed_ahead() -> bool:
    """Such a line is no answer. It is for the app's next question, or for the shell, and must stay there."""
    if sys.platform == "win32":
        import msvcrt

        return bool(msvcrt.kbhit())
    with suppress(OSError, ValueError):
        return bool(select.select([sys.stdin], [], [], 0)[0])
    return False


def _read_line() -> str:
    """Empty at the end of input."""
    line = ""
    try:
        with suppress(OSError, UnicodeError):
            line = sys.stdin.readline()
    finally:
        if not line.endswith("\n"):
            print(file=sys.stderr)
    return line.strip().lower()


def _page(text: str, encoding: str) -> None:
    """Show `text` in the user's pager, or print it if there is none that works."""
    with suppress(OSError, ValueError):
        command = shlex.split(os.environ.get("PAGER", ""), posix=sys.platform != "win32")
        command = command or [shutil.which("less") or shutil.which("more") or "more"]
        # Not a pipe: leaving the pager early would kill a host that has SIGPIPE at its default.
        with TemporaryFile() as file:
            file.write(f"{text}\n".encode(encoding))
            file.seek(0)
            environment = {"LESS": "-K"} | dict(os.environ)  # so that Ctrl-C ends it
            if _wait(subprocess.Popen(command, stdin=file, stdout=sys.stderr, env=environment)) == 0:
                return
    print(text, file=sys.stderr)


def _wait(pager: subprocess.Popen[bytes]) -> int:
    """After Ctrl-C too, the pager must give the terminal back before the program stops."""
    try:
        return pager.wait()
    finally:
        while pager.returncode is None:
            with suppress(KeyboardInterrupt):
                pager.wait()
