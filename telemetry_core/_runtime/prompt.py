"""Put the question of consent in the terminal. It uses stderr, since stdout may be the app's result."""

from __future__ import annotations

import os
import select
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Literal, TextIO

from .question import QUESTION, Question, Screen

Choice = Literal["once", "always", "never", "later"]

_WORDS: dict[Choice, tuple[str, ...]] = {
    "once": ("o", "once", "y", "yes"),  # a bare yes agrees to the least
    "always": ("a", "always"),
    "never": ("n", "never", "no"),
    "later": ("", "l", "later"),
}


def choose(question: Question) -> Choice:
    screen = screen_of(sys.stderr)
    print(question.prompt(screen), file=sys.stderr)
    while True:
        print(QUESTION, end="", file=sys.stderr, flush=True)
        typed = _read_line()
        for choice, words in _WORDS.items():
            if typed in words:
                return choice
        if typed in ("v", "view"):
            _page(question.in_full(screen), screen.encoding)


def has_typed_ahead() -> bool:
    """Such a line is no answer. It is for the app's next question, or for the shell, and must stay there."""
    if sys.platform == "win32":
        import msvcrt

        return bool(msvcrt.kbhit())
    with suppress(OSError, ValueError):
        return bool(select.select([sys.stdin], [], [], 0)[0])
    return False


def screen_of(stream: TextIO) -> Screen:
    screen = Screen(encoding=getattr(stream, "encoding", None) or "utf-8")
    with suppress(AttributeError, OSError, ValueError):
        columns, rows = os.get_terminal_size(stream.fileno())
        if columns > 1 and rows:  # a serial line gives no size
            return screen._replace(columns=columns, rows=rows)
    return screen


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
