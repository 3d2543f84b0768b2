"""A value as a short, masked text. A subclass is read through the methods of its built-in base."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from itertools import islice, pairwise
from pathlib import PosixPath, PurePosixPath, PureWindowsPath, WindowsPath
from types import FunctionType, MemberDescriptorType, ModuleType, NoneType
from typing import Any
from uuid import UUID

from ..._base import ARGS, clean, raise_if_from_signal_handler, secrets
from ..._base.attributes import (
    CLASS_DICT,
    MISSING,
    MRO,
    attribute,
    declared_by,
    has_usual_lookup,
    instance_dict,
    name_of,
)
from ..._base.secrets import is_absent
from ..._base.text import MASK, mask_labelled
from ..._privacy.masks import HOLE, mask_token_shapes

MAX_VALUE = 500
MAX_STRING = 200
MAX_ITEMS = 10
MAX_PARTS = 50
MAX_DEPTH = 3
SHORTEST_SECRET = 4

_MAX_FIELDS = 100
_MASKED_LENGTH = 1_000
"""The masks read further than is kept, so that they know a credential that the cut runs through."""
_PATHS = (PosixPath, PurePosixPath, PureWindowsPath, WindowsPath)
_BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]", dict: "{}"}


class Display:
    """Shows the variables of one event."""

    def __init__(
        self, variables: Sequence[tuple[str, object, bool]], mask: Callable[[str], str] | None
    ) -> None:
        """Each of `variables` is a name, a value, and whether the program has declared it sensitive.

        A text that is sensitive, or is held under a credential's name, is masked under every name.
        """
        self._mask = mask
        self.credentials = [value for _, value, is_sensitive in variables if is_sensitive]
        """Also gains each value that `show` masks whole, at any depth."""
        self.is_plain = True
        """Whether the masks found nothing in the value that was shown last."""
        hidden = (value for name, value, is_sensitive in variables if is_sensitive or is_secret_name(name))
        texts = (value for value in hidden if type(value) is str)
        self._secrets = [secret[:_MASKED_LENGTH] for secret in texts if len(secret) >= SHORTEST_SECRET]
        self._characters = self._parts = 0

    def show(self, name: str, value: object) -> str:
        self._characters, self._parts = MAX_VALUE, MAX_PARTS
        self.is_plain = not is_secret_name(name)
        try:
            text = self._named(name, value, MAX_DEPTH)
        except Exception as error:  # as when another thread resizes it
            raise_if_from_signal_handler(error)
            self.is_plain = False
            return f"<{name_of(type(value))}: reading raised {type(error).__name__}>"
        return clean(text if len(text) <= MAX_VALUE else f"{text[: MAX_VALUE - 3]}...")

    def _named(self, name: str, value: object, depth: int) -> str:
        self._parts -= 1
        is_count = type(value) is int and name.lower().endswith("tokens")
        if name and not (is_absent(value) or is_count) and is_secret_name(name):
            return self._hide(value)
        return self._any(value, depth)

    def _hide(self, credential: object) -> str:
        self.credentials.append(credential)
        self.is_plain = False
        return MASK

    def _any(self, value: Any, depth: int) -> str:
        cls = type(value)
        if cls is NoneType or cls is bool:
            return repr(value)
        if issubclass(cls, Enum) and type(member := attribute(value, "_name_")) is str:
            return f"{name_of(cls)}.{self._masked(member)[:MAX_STRING]}"
        if issubclass(cls, type):
            return f"<class {name_of(value)}>"
        if cls is FunctionType:
            return f"<function {str.__str__(value.__name__)[:MAX_STRING]}>"
        if issubclass(cls, BaseException):
            args = ARGS(value)
            return f"{name_of(cls)}({self._join(self._items(args[:MAX_ITEMS], depth), len(args), depth)})"
        if is_secret_name(name_of(cls)):
            return f"{name_of(cls)}({self._hide(value)})"
        if issubclass(cls, str | bytes | bytearray):
            return self._string(value)
        if (number := _number(value)) is not None:
            return self._plugins_mask(number)
        if (standard := self._standard(value)) is not None:
            return f"{name_of(cls)}({standard})"
        if base := next((base for base in _BRACKETS if issubclass(cls, base)), None):
            return self._collection(value, base, depth)
        public = list(_public_fields(value))
        shown = self._join(self._fields(public, depth), len(public), depth)
        return f"<{name_of(cls)} {shown}>" if shown else f"<{name_of(cls)}>"

    def _standard(self, value: Any) -> str | None:
        """For the standard library's own classes, whose `str()` runs nothing else."""
        cls = type(value)
        if is_path(value):
            return self._string(str(value))
        if cls is datetime or cls is time:
            if value.tzinfo is not None and type(value.tzinfo) is not timezone:
                return self._plugins_mask(f"{value.replace(tzinfo=None)} in {name_of(type(value.tzinfo))}")
            return self._plugins_mask(str(value))
        if cls is date or cls is timedelta or cls is UUID:
            return self._plugins_mask(str(value))
        if _is_short_decimal(value):
            return self._plugins_mask(Decimal.__str__(value))
        return None

    def _string(self, value: object) -> str:
        start, size = _start_of(value)
        text = self._masked(start)
        if self._mask and size > len(start):  # a plugin might have objected to the rest
            self.is_plain = False
        is_cut = size > len(start) or len(text) > MAX_STRING
        shown = repr(text[:MAX_STRING]) if issubclass(type(value), str) else f"b{text[:MAX_STRING]!a}"
        self._characters -= len(shown)
        return f"{shown}... ({size} in all)" if is_cut else shown

    def _masked(self, text: str) -> str:
        masked = text
        for secret in self._secrets:
            masked = masked.replace(secret, MASK)
        masked = mask_shapes(self._plugins_mask(masked[:_MASKED_LENGTH]))
        self.is_plain &= masked == text
        return masked

    def _plugins_mask(self, text: str) -> str:
        masked = self._mask(text) if self._mask else text
        self.is_plain &= masked == text
        return masked

    def _collection(self, value: Any, base: Any, depth: int) -> str:
        cls, size = type(value), base.__len__(value)
        items = list(islice(dict.items(value) if base is dict else base.__iter__(value), MAX_ITEMS))
        if base is tuple and type(names := declared_by(cls, "_fields")) is tuple:
            pairs = ((name, item) for name, item in zip(names, items, strict=False) if type(name) is str)
            return f"{name_of(cls)}({self._join(self._fields(pairs, depth), size, depth)})"
        parts = self._entries(items, depth) if base is dict else self._items(items, depth)
        text = _BRACKETS[base][0] + self._join(parts, size, depth) + _BRACKETS[base][1]
        is_literal = cls is list or cls is tuple or cls is dict or (cls is set and size)
        return text if is_literal else f"{name_of(cls)}({text if size else ''})"

    def _items(self, items: Sequence[object], depth: int) -> Iterator[str]:
        """An item may name the next, as in a header's pair or in `["--password", "..."]`."""
        for before, item in pairwise((None, *items)):
            yield self._named(_label(before), item, depth - 1)

    def _entries(self, entries: Iterable[tuple[object, object]], depth: int) -> Iterator[str]:
        for key, item in entries:
            yield f"{self._named('', key, depth - 1)}: {self._named(_label(key), item, depth - 1)}"

    def _fields(self, named: Iterable[tuple[str, object]], depth: int) -> Iterator[str]:
        for name, item in named:
            yield f"{self._masked(name)[:MAX_STRING]}={self._named(name, item, depth - 1)}"

    def _join(self, parts: Iterator[str], size: int, depth: int) -> str:
        """As many of `size` parts as there is room for. Each is worked out only when it is taken."""
        shown: list[str] = []
        while depth > 0 and self._characters > 0 and self._parts > 0 and len(shown) < MAX_ITEMS:
            if (part := next(parts, None)) is None:
                break
            shown.append(part)
        return ", ".join(shown if len(shown) >= size else [*shown, f"... ({size} in all)"])


def text_of(value: Any) -> str | None:
    """The start of a string, of bytes, of a path or of a number, with no mask."""
    if is_path(value):
        value = str(value)
    if issubclass(type(value), str | bytes | bytearray):
        return _start_of(value)[0]
    if _is_short_decimal(value):
        return Decimal.__str__(value)
    return None if type(value) is bool else _number(value)


def is_path(value: object) -> bool:
    """Not a subclass, whose `str()` may run the host's code."""
    return any(type(value) is path for path in _PATHS)


def _is_short_decimal(value: Any) -> bool:
    return issubclass(type(value), Decimal) and Decimal.__sizeof__(value) < 300


def _number(value: Any) -> str | None:
    if issubclass(type(value), int):
        bits = int.bit_length(value)
        return int.__repr__(value) if bits <= 256 else f"<int of {bits} bits>"
    if issubclass(type(value), float):
        return float.__repr__(value)
    return repr(value) if type(value) is complex else None


def _start_of(value: object) -> tuple[str, int]:
    """The part of a string or of bytes that the masks read, and the length of the whole."""
    base: Any = next(base for base in (str, bytes, bytearray) if issubclass(type(value), base))
    start = base.__getitem__(value, slice(_MASKED_LENGTH))
    return start if base is str else start.decode("latin-1"), base.__len__(value)


def _label(value: object) -> str:
    return _start_of(value)[0] if issubclass(type(value), str | bytes | bytearray) else ""


def _public_fields(owner: object) -> Iterator[tuple[str, object]]:
    """An object's public data, without the fields that its class keeps out of `repr()`."""
    cls = type(owner)
    if not has_usual_lookup(cls):
        return
    stored = list(islice(dict.items(instance_dict(owner)), _MAX_FIELDS))
    for base in MRO(cls):
        for name, declared in list(islice(CLASS_DICT(base).items(), _MAX_FIELDS)):
            if type(declared) is MemberDescriptorType and type(name) is str:
                stored.append((name, attribute(owner, name)))
    hidden = _hidden_fields(cls)
    for name, value in stored:
        if type(name) is str and not name.startswith("_") and name not in hidden and is_data(value):
            yield name, value


def is_data(value: object) -> bool:
    """As against a module, a class or a function."""
    is_import = issubclass(type(value), ModuleType) or name_of(type(value)) == "lazy_import"
    return not (value is MISSING or is_import or callable(value))


def _hidden_fields(cls: type) -> set[str]:
    """Those that dataclasses, pydantic or attrs declare with a `repr` other than True."""
    declared: list[tuple[Any, object]] = []
    for table in ("__dataclass_fields__", "__pydantic_fields__", "__attrs_attrs__"):
        found = declared_by(cls, table)
        if type(found) is dict:
            declared += found.items()
        elif issubclass(type(found), tuple):
            declared += ((attribute(field, "name"), field) for field in tuple.__iter__(found))
    return {name for name, field in declared if type(name) is str and attribute(field, "repr") is not True}


# Know a credential by its name or by its shape


_HARMLESS_KEYS = ("cache", "foreign", "primary", "sort")
_LABEL = re.compile(r"""(?<![\w-])(?:--([\w-]+)\s+|([\w-]+)["']?\s*[:=]\s*)|(PRIVATE KEY)-----""")
_PATH_OR_URL = re.compile(r"\w+://|[.~]*/[a-z]+/")


def is_secret_name(name: str) -> bool:
    """The list, and more kinds of key: nobody chose to log a variable, so doubt counts against it."""
    name = name[:200]
    pairs = pairwise(secrets.words_of(name))
    is_key = any(word in ("key", "keys") and kind not in _HARMLESS_KEYS for kind, word in pairs)
    return is_key or secrets.is_secret_name(name)


def mask_shapes(text: str) -> str:
    text = clean(text)
    for label in _LABEL.finditer(text):
        # Nothing says where such a value ends, unless it was a URL's and is masked by now.
        if is_secret_name(label[label.lastindex or 0]) and not text.startswith(f"{MASK}&", label.end()):
            text = text[: label.end()] + MASK
            break
    text = mask_labelled(text)
    # Taken whole, a path with a few digits would pass for base64.
    parts = text.split("/") if _PATH_OR_URL.match(text) else [text]
    return "/".join(map(mask_token_shapes, parts)).replace(HOLE, MASK)
