"""The crash overview. Whatever comes from the program is appended as plain text, never as markup."""

import linecache
import traceback

from rich.console import Console
from rich.text import Text

from telemetry_core.errors import message_of
from telemetry_core.event import ExceptionInfo, clean, printable

_NEIGHBOURS = 3
_MAX_FRAMES = 30
_MAX_MEMBERS = 15
_MAX_LINE = 200
_MAX_MESSAGE = 10_000


def print_overview(error: BaseException, info: ExceptionInfo, event_id: str | None) -> None:
    text = Text("\n")
    _heading(text, info, "")
    if location := _location(error):
        _excerpt(text, *location)
    text.append("\n")
    _stack_and_links(text, info, "")
    if event_id:
        text.append("\nEvent id: ", "dim").append(event_id, "bold")
    Console(stderr=True, soft_wrap=True).print(text)


def _heading(text: Text, info: ExceptionInfo, indent: str) -> None:
    text.append(printable(info.type), "bold red")
    for part in (f": {info.message}" if info.message else "", *(f"\n{note}" for note in info.notes)):
        text.append(printable(clean(part, _MAX_MESSAGE)).replace("\n", f"\n{indent}  "), "bold")
    text.append("\n")


def _stack_and_links(text: Text, info: ExceptionInfo, indent: str) -> None:
    frames = info.frames[::-1]
    for frame in frames[:_MAX_FRAMES]:
        text.append(f"{indent}  at ", "dim").append(printable(frame.function))
        text.append(printable(clean(f" ({frame.path}:{frame.line})\n")), "dim")
    if len(frames) > _MAX_FRAMES:
        text.append(f"{indent}  and {len(frames) + info.frames_cut - _MAX_FRAMES} more frames\n", "dim")
    for member in info.members[:_MAX_MEMBERS]:
        text.append(f"\n{indent}  Including ")
        _heading(text, member, indent + "  ")
        _stack_and_links(text, member, indent + "  ")
    if len(info.members) > _MAX_MEMBERS:
        text.append(f"\n{indent}  and {len(info.members) + info.links_cut - _MAX_MEMBERS} more\n", "dim")
    if (linked := info.cause or info.context) is not None:
        text.append(f"\n{indent}{'Caused by' if info.cause else 'While handling'} ")
        _heading(text, linked, indent)
        _stack_and_links(text, linked, indent)


def _location(error: BaseException) -> tuple[str, int, int] | None:
    """The path, line and column."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return clean(message_of(error.filename)), error.lineno, error.offset or 1
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or not (line := frames[-1].lineno):
        return None
    path, offset = frames[-1].filename, frames[-1].colno or 0
    before = linecache.getline(path, line).encode()[:offset].decode(errors="ignore")  # it counts bytes
    return clean(path), line, (len(before) or offset) + 1


def _excerpt(text: Text, path: str, line: int, column: int) -> None:
    text.append(printable(f"\n  {path}:{line}:{column}\n"), "cyan")
    if not linecache.getline(path, line):
        return
    text.append("\n")
    last = line + _NEIGHBOURS
    for number in range(max(line - _NEIGHBOURS, 1), last + 1):
        if source := linecache.getline(path, number):
            marker, style = (">", "bold white on red") if number == line else (" ", "dim")
            code = printable(clean(source.rstrip(), _MAX_LINE)).expandtabs(4)
            text.append("  ").append(f"{marker} {number:>{len(str(last))}} | {code}", style).append("\n")
