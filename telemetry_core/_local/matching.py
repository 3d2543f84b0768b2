r"""Whether a stored line holds a text, in any letter case and however it is spelled there.

The bytes of a line do not tell. JSON escapes some characters, and a value may be encoded itself: `é` is
`\u00e9` in a response's body, `\xc3\xa9` in the `repr()` of bytes, `%C3%A9` in a URL and `&eacute;` in a
web page. The bytes also hold what is no one's data, such as the format's keys and random ids. So the decoded
values decide. Parsing is slow, so a quick test comes first, which may say yes wrongly but never no.
"""

from __future__ import annotations

import re
from html import unescape
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from .._system.encoding import from_json

_OUR_KEYS = frozenset({"id", "timestamp", "session_id"})
"""A line of the log and a report have these. All of any other object is data."""
_DATA = frozenset({"fields", "facts", "tags", "variables", "task"})
"""Below these keys, names and numbers are the app's too."""
_MATCHED_WHOLE = frozenset(
    {"id", "timestamp", "level", "session_id", "trace_id", "span_id", "same_as", "fingerprint"}
)
"""A part of these, such as a customer's number, would match by chance."""

_SHORTLY_ESCAPED = re.compile(r"""[\\"'/\x00-\x1f]""")
_CODE = "x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}"
_ESCAPE = r"\\\\{0,7}+" + f"(?:{_CODE})"  # each nesting doubles the backslash
_ESCAPES = re.compile(f"{_ESCAPE}(?:{_ESCAPE})*")
_QUOTED = re.compile(r"""\\([\\"'/nrt])""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_ENTITY = re.compile(r"&#?\w{1,32};")
_PERCENT_CODE = re.compile("%[0-9a-fA-F]{2}")
_STRAY_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_MAX_NESTED_URLS = 3


class Wanted:
    """A text to look for."""

    def __init__(self, text: str) -> None:
        self._text = _folded(text)
        self._pieces = _SHORTLY_ESCAPED.split(self._text)

    def may_be_in(self, lines: bytes) -> bool:
        """The quick test, for one line or many."""
        readings = self._readings(lines.decode(errors="replace"))
        return all(map(readings.__contains__, self._pieces))

    def is_in(self, line: bytes) -> bool:
        """A line that is not one of our JSON objects, such as a torn one, is taken as one text."""
        try:
            record = from_json(line)
            if isinstance(record, dict):
                return self._is_in_value(record, is_data=not _OUR_KEYS.issubset(record))
        except (ValueError, RecursionError):
            pass
        return self._is_in_text(line.decode(errors="replace"))

    def _is_in_value(self, value: Any, *, is_data: bool) -> bool:
        if isinstance(value, str):
            return self._is_in_text(value)
        if isinstance(value, list):
            return any(self._is_in_value(item, is_data=is_data) for item in value)
        if isinstance(value, dict):
            return any(self._is_in_item(key, item, is_data=is_data) for key, item in value.items())
        return is_data and type(value) in (int, float) and self._text in str(value)

    def _is_in_item(self, key: str, value: Any, *, is_data: bool) -> bool:
        if is_data:
            return self._is_in_text(key) or self._is_in_value(value, is_data=True)
        if key in _MATCHED_WHOLE:
            return str(value).lower() == self._text
        return self._is_in_value(value, is_data=key in _DATA)

    def _is_in_text(self, text: str) -> bool:
        readings = self._readings(text)
        while self._text not in readings:  # a `repr()` inside JSON has been quoted twice
            readings, count = _QUOTED.subn(lambda quoted: _CONTROLS.get(quoted[1], quoted[1]), readings)
            if not count:
                return False
        return True

    def _readings(self, text: str) -> str:
        """The text as it stands and after each step of decoding, folded and joined."""
        readings = [text]
        if "\\" in text:
            readings.append(_ESCAPES.sub(_unescaped, text))
        if "&" in readings[-1]:
            readings.append(_ENTITY.sub(lambda entity: unescape(entity[0]), readings[-1]))
        for _ in range(_MAX_NESTED_URLS):  # as in `?next=`
            if " " in self._text and "+" in readings[-1]:  # as in a URL's query
                readings.append(readings[-1].replace("+", " "))
            if "%" in readings[-1] and _PERCENT_CODE.search(readings[-1]):
                readings.append(unquote(readings[-1]))
        if len(readings) == 1:
            return _folded(text)
        return "\0".join(map(_folded, dict.fromkeys(readings)))


def _folded(text: str) -> str:
    """The same for all letter cases, Turkish included, and for both ways to write an accent."""
    if text.isascii():
        return text.lower()
    return normalize("NFC", text.casefold().replace("i\u0307", "i").replace("\u0131", "i"))


def _unescaped(escapes: re.Match[str]) -> str:
    """A row of escapes may be the bytes of UTF-8, or hold both halves of a surrogate pair."""
    text = "".join(chr(int(code[1:], 16)) for code in escapes[0].split("\\") if code)
    try:
        if "u" not in escapes[0]:
            return text.encode("latin-1").decode(errors="surrogateescape").translate(_STRAY_BYTES)
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        return text
