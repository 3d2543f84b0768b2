"""What was wrong with a validated value, and where."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from .reading import Found, items, pairs

OTHER = "custom"
"""Stands for a code that we do not know."""
ANY = "*"
"""Stands for a key that is not declared."""

_MAX_PROBLEMS = 1000
_MAX_DEPTH = 6
_MAX_LISTED = 8

Path = tuple[str, ...]
Step = Callable[[Any, Any], tuple[Path, Any]]
"""From a field and a key of its errors to the names that may be told, and the field that lies there."""


class Problem(NamedTuple):
    code: str
    path: Path
    """Declared names. Positions in a list are left out."""


def summary(problems: Iterable[Problem], model: str | None) -> Found:
    """As sets, so that neither the order nor the number of the problems matters."""
    found = list(islice(problems, _MAX_PROBLEMS))
    yield "model", model
    yield "validation_errors", _listed(problem.code for problem in found)
    yield "validation_fields", _listed(_dotted(problem.path) for problem in found)


def nested(errors: Any, field: Any, step: Step, code: Callable[[Any], str]) -> Iterator[Problem]:
    """The problems in dicts and lists that mirror the input, as those of DRF and marshmallow do."""

    def walk(errors: Any, field: Any, path: Path, depth: int) -> Iterator[Problem]:
        if not issubclass(type(errors), dict | list):
            yield Problem(code(errors), path)
        elif depth < 2 * _MAX_DEPTH:
            for item in items(errors):
                yield from walk(item, field, path, depth + 1)
            for key, item in pairs(errors):
                names, inner = step(field, key)
                yield from walk(item, inner, path + names, depth + 1)

    return walk(errors, field, (), 0)


def _dotted(path: Path) -> str:
    """Each name once, or else the depth of a recursive value would show."""
    return ".".join(list(dict.fromkeys(path))[:_MAX_DEPTH]) if set(path) - {ANY} else ""


def _listed(names: Iterable[str]) -> str | None:
    listed = sorted(set(names) - {""})
    return ", ".join(listed[:_MAX_LISTED] + ["..."] * (len(listed) > _MAX_LISTED)) or None
