"""Templates for errors raised in C, taken from the format strings of the running interpreter."""

from __future__ import annotations

import builtins
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from ..template import HOLE, Spans, Template
from ..trust import HEAP_TYPE, Origin, Trust, namespace_of
from .constants import NUMBER, NUMERIC, SPECIFIER, WORD, has_its_numbers, printf_template, strings_of
from .files import interpreter_binaries

_DEFINED: list[object] = [*vars(builtins).values(), *vars(types).values(), type({}.keys()), type({}.values())]
BUILTIN_TYPES = {
    cls.__name__: cls.__name__
    for cls in _DEFINED
    if isinstance(cls, type) and cls.__module__ == "builtins" and not cls.__flags__ & HEAP_TYPE
}
"""Maps each name to our own copy of it."""


def _spellings(names: Iterable[str]) -> dict[str, str]:
    return {form: form for name in names for form in (name, f"'{name}'", f"{name}()")}


_TYPE_SPELLINGS = _spellings(BUILTIN_TYPES)

# Messages that are put together from pieces, so that no binary holds their format.
_SHAPES = """
%d validation error%s for %s
no such table: %s
no such column: %s
table %s already exists
UNIQUE constraint failed: %s
NOT NULL constraint failed: %s
CHECK constraint failed: %s
[SSL: %s] certificate verify failed: %s
Error %d while decompressing data%s
not well-formed (invalid token): line %d, column %d
no element found: line %d, column %d
mismatched tag: line %d, column %d
syntax error: line %d, column %d
%s() missing %d required positional argument: %s
%s() missing %d required positional arguments: %s
%s() missing %d required keyword-only argument: %s
%s() takes %s positional argument but %d were given
%s() takes %s positional arguments but %d were given
%s() takes %s positional arguments but %d was given
%s() argument %smust be %s, not %s
No module named %s
list index out of range
(%d, 'Numerical result out of range')
[<class 'decimal.ConversionSyntax'>]
[<class 'decimal.DivisionByZero'>]
[<class 'decimal.InvalidOperation'>]
maximum recursion depth exceeded
"""
_OUR_SHAPES = tuple(map(printf_template, _SHAPES.strip().splitlines()))

_NAMES_A_CLASS = ("s", "T", "N")
_IS_NO_CLASS = re.compile(r"(?:arguments?|attribute|field|key|name|parameter):? '?$")
_REPR_START = re.compile(r"[\w.]{0,80}['\"(\[{<]")
_NEIGHBOURS = re.compile(r"(?=\b([A-Za-z]+ [A-Za-z]+)\b)")
_EDGE = 160
"""How much of each end of a message is used to look for formats."""


class Formats:
    """The formats of one place at which C code raises.

    `operands` are names that the failing instruction carries. They may fill a hole, and so may the name of a
    public class or module if the error is about types.
    """

    def __init__(self, cls: type[BaseException], operands: frozenset[str], names: Names) -> None:
        self._cls: type = cls
        about_types = issubclass(cls, TypeError | AttributeError)
        self._names = names if about_types else None
        self._fillings = _spellings(operands) | (_TYPE_SPELLINGS if about_types else {})
        self.usual: tuple[Callable[[str], object], str] | None = None
        """The latest format that no other can outrank: a quick test for it, and the text that leaves."""

    def choose(self, message: str) -> str | None:
        paths = interpreter_binaries(self._cls, len(sys.modules))
        ranked = _ranked(message[:_EDGE], message[_EDGE:][-_EDGE:], paths)
        for index, template in enumerate(ranked):
            if (spans := template.match(message)) is not None and _fits(template, message, spans):
                if len(spans) <= 3 and _is_unrivalled(template, ranked[:index]):
                    self.usual = self._matcher(template), template.render()
                return template.filled(self._fill(template, [message[start:end] for start, end in spans]))
        return None

    def _fill(self, template: Template, texts: Sequence[str]) -> Iterator[str]:
        for before, kind, text in zip(template.literals, template.holes, texts, strict=False):
            yield self._fillings.get(text) or self._name(before, kind, text) or HOLE

    def _name(self, before: str, kind: str, text: str) -> str | None:
        """The format must show that the hole is for a name. Data goes in as an object, by `%R` or `%U`."""
        if self._names is None or len(text) > _EDGE:
            return None
        if before.endswith("module '"):
            return self._names.of_module(text)
        if kind in _NAMES_A_CLASS and not _IS_NO_CLASS.search(before):
            return self._names.of_class(text)
        return None

    def _matcher(self, template: Template) -> Callable[[str], object]:
        holes = (f"({NUMBER.pattern})" if kind in NUMERIC else "(.*?)" for kind in template.holes)
        pairs = zip(("", *holes), template.literals, strict=True)
        match = re.compile("".join(hole + re.escape(text) for hole, text in pairs), re.DOTALL).fullmatch

        def matches(text: str) -> object:
            found = len(text) <= _EDGE and match(text)  # on a longer one, it could backtrack for long
            return found and all(filling == HOLE for filling in self._fill(template, found.groups()))

        return matches


def _is_unrivalled(template: Template, better: list[Template]) -> bool:
    start = template.literals[0]
    rivals = (other for other in better if start.startswith(other.literals[0][: len(start)]))
    return WORD.search(start) is not None and not any(rivals)


@lru_cache(maxsize=256)
def _ranked(head: str, tail: str, paths: tuple[str, ...]) -> list[Template]:
    """The formats that begin like the message, or share an early word or two neighbouring ones with it.

    The linker stores a constant that ends another one only once, so endings count as formats too.
    """
    found = set(_OUR_SHAPES)
    if first := WORD.search(head):
        found.update(_opening_with(head[: first.end()], paths))
    early = [word for word in WORD.findall(head)[:6] if len(word) > 4]
    for anchor in {*early, *_NEIGHBOURS.findall(f"{head}\0{tail}")}:
        found.update(_with_a_hole_before(anchor, paths))
    return sorted(found, key=_rank)


def _rank(template: Template) -> tuple[bool, int, int, Template]:
    """One that starts with words, then the most words, then the least else: the rest may be the data's."""
    return (
        not WORD.search(template.literals[0]),
        -sum(map(len, WORD.findall(" ".join(template.literals)))),
        template.weight,
        template,
    )


def _fits(template: Template, message: str, spans: Spans) -> bool:
    if not has_its_numbers(template, message, spans):
        return False
    if not template.holes or WORD.search(template.literals[0]):
        return True
    # A format that starts with a hole could find its words in the data, so the hole must be a name or a repr.
    start, end = spans[0]
    is_name = end < _EDGE and message.count(" ", start, end) <= 1
    is_repr = _REPR_START.match(message) and (template.literals[0] or message[end - 1 : end] in "'\")]}>")
    return is_name or bool(is_repr and WORD.search(template.literals[-1]))


@lru_cache(maxsize=1024)
def _opening_with(opening: str, paths: tuple[str, ...]) -> tuple[Template, ...]:
    return _worded({text for path in paths for text in strings_of(path).endings(opening)})


@lru_cache(maxsize=2048)
def _with_a_hole_before(anchor: str, paths: tuple[str, ...]) -> tuple[Template, ...]:
    found: set[str] = set()
    for path in paths:
        for text in strings_of(path).with_a_hole_before(anchor):
            for hole in SPECIFIER.finditer(text, 0, text.rindex(anchor)):
                is_quoted = text.endswith(("'", '"'), 0, hole.start())
                found.update((text, text[hole.start() - is_quoted :]))
    return _worded(found)


def _worded(formats: set[str]) -> tuple[Template, ...]:
    return tuple(template for template in map(_parse, formats) if template.words >= 2)


_parse = lru_cache(maxsize=4096)(printf_template)


_NAME, _FLAGS = (vars(type)[name].__get__ for name in ("__name__", "__flags__"))


class Names:
    """The classes and modules that the interpreter's messages may name.

    A message has only the name. So it leaves if every class that goes by it is one that may be named. Those
    of the app say more about the data than a library's do, as `MinorPatient` does.
    """

    def __init__(self, trust: Trust, *, of_private_classes: bool) -> None:
        self._trust = trust
        self._of_private_classes = of_private_classes
        self.of_class = lru_cache(maxsize=256)(self._of_class)

    def of_module(self, text: str) -> str | None:
        spec = self._trust.spec(text) if namespace_of(text) else None
        return spec.name if spec and spec.name == text and self._trust.origin(text) is Origin.PUBLIC else None

    def _of_class(self, text: str) -> str | None:
        """`text` is a bare name or, as for a compiled class, a dotted one."""
        last = text.rpartition(".")[2]
        if not last.isidentifier():
            return None
        names = [self._dotted(cls) for cls in _all_classes() if _NAME(cls) == last]
        if last != text:
            return next((name for name in names if name == text), None)
        return last if names and all(names) else None

    def _dotted(self, cls: type) -> str | None:
        if type(cls).__hash__ is None or type(module := cls.__module__) is not str:
            return None
        if not (self._of_private_classes or self._trust.origin(module) is Origin.PUBLIC):
            return None
        if not _FLAGS(cls) & HEAP_TYPE:  # its name is written in its binary
            return f"{module}.{_NAME(cls)}" if self._trust.origin(module) else None
        name = self._trust.class_name(cls)
        return name if name and name.rpartition(".")[2] == _NAME(cls) else None


def _all_classes() -> Iterable[type]:
    """A generation at a time, so that the loops run in C. By `id`: a metaclass may have its own hash."""
    found: dict[int, type] = {}
    generation: dict[int, type] = {id(object): object}
    while generation:
        found |= generation
        children: list[type] = list(chain.from_iterable(map(type.__subclasses__, generation.values())))
        generation = dict(zip(map(id, children), children, strict=True))
    return found.values()
