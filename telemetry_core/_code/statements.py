"""What a failing statement spells and reads. Bytecode says so, even without the source.

Its key tells it from its function's other statements, without their lines. A short secret could be guessed
from its hash, so a literal takes part in the key only if it leaves anyway.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Literal, NamedTuple

from .._capture import Frame
from .steps import NAMING, Step, is_too_large, steps_of

Point = tuple[int, int]


def statement_key(frame: Frame, message: str) -> tuple[list[str], int]:
    """What the failing step spells, and how many steps before it in the function spell the same."""
    if is_too_large(frame.code):  # the line has to do
        return [], frame.line - frame.code.co_firstlineno
    steps = steps_of(frame.code)
    so_far = [step for step in steps if step.offset <= frame.offset]
    if not so_far:  # only the line is known, if that
        return [], frame.line and frame.line - frame.code.co_firstlineno
    worded = sorted((*_span(step), word) for step in steps for word in _words(step, message))

    def spelled(start: Point, end: Point) -> list[str]:
        first, last = (bisect_left(worded, point, key=itemgetter(0)) for point in (start, end))
        return sorted({word for _, its_end, word in worded[first:last] if its_end <= end})

    failing = so_far[-1]
    span = _span(failing)
    words = spelled(*span)
    alike = {_span(step) for step in steps if step.name == failing.name}
    return words, sum(spelled(*other) == words for other in alike if other < span)


def line_key(frame: Frame) -> int:
    """Counted from the function's start, so that edits above it change nothing. Lambdas share a name."""
    is_nameless = frame.code.co_name.startswith("<")
    return frame.line if is_nameless else frame.line - frame.code.co_firstlineno


def _span(step: Step) -> tuple[Point, Point]:
    line, end_line, column, end_column = step.span
    return (line or 0, column or 0), (end_line or 0, 1 if end_column is None else end_column)


def _words(step: Step, message: str) -> tuple[str, ...]:
    value = step.value
    if step.opcode in NAMING or step.name in ("BINARY_OP", "COMPARE_OP"):
        return value if type(value) is tuple else (value,)
    if step.name == "LOAD_CONST" and type(value) is str and value in message:
        return (repr(value),)
    return ()


Scope = Literal["local", "global", "either"]

_SCOPES: dict[str, Scope] = {"LOAD_DEREF": "local", "LOAD_GLOBAL": "global", "LOAD_NAME": "either"}
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
# The rest are beginnings of names, so that they cover each version's variants.
_EXPRESSIONS = ("BINARY_", "BUILD_", "CALL", "COMPARE_OP", "CONTAINS_OP", "RAISE_VARARGS", "STORE_SUBSCR")
_WITH = ("BEFORE_", "WITH_EXCEPT_START")
_BREAKS = (
    "BEFORE_", "DELETE_", "END_FOR", "FOR_ITER", "IMPORT_", "JUMP", "NOP", "NOT_TAKEN", "POP_",
    "PUSH_EXC_INFO", "RAISE_", "RERAISE", "RESUME", "RETURN_", "STORE_",
)  # fmt: skip


class Chain(NamedTuple):
    """`order.total` is the variable `order` with the attributes `("total",)`."""

    scope: Scope
    variable: str
    attributes: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def named_by(frame: Frame) -> tuple[Chain, ...]:
    steps = [step for step in steps_of(frame.code) if step.name != "EXTENDED_ARG"]
    lines = _statement_lines(steps, frame.offset)
    inside = [step for step in steps if _lines(step).start in lines]
    # From 3.12 a comprehension has no frame. Once it has failed, its variables mean the outer ones again.
    gone = {step.value for step in inside if step.name == "LOAD_FAST_AND_CLEAR"}
    left_out = {*gone, "__class__"}  # `super()` reads that one
    chains = (c for c in _chains(inside) if c.variable.isidentifier() and c.variable not in left_out)
    return tuple(dict.fromkeys(chains))


def _statement_lines(steps: list[Step], offset: int) -> set[int]:
    """The lines of the steps that run together with the failing one, and of the expressions around them."""
    first = last = sum(step.offset <= offset for step in steps) - 1
    while first > 0 and not steps[first - 1].name.startswith(_BREAKS):
        first -= 1
    while last < len(steps) - 1 and not steps[last].name.startswith(_BREAKS):
        last += 1
    lines = {_lines(step).start for step in steps[first : last + 1]} - {0}
    # In some versions, the call that ends a `with` block spans the whole block.
    blocks = {step.span for step in steps if step.name.startswith(_WITH)}
    spans = {_lines(s) for s in steps if s.name.startswith(_EXPRESSIONS) and s.span not in blocks}
    return lines.union(*(span for span in spans if not lines.isdisjoint(span)))


def _lines(step: Step) -> range:
    first, last, _, _ = step.span
    return range(first, (last or first) + 1) if first else range(0)


def _chains(steps: list[Step]) -> Iterator[Chain]:
    chain = None
    for step in steps:
        if chain and step.name in _ATTRIBUTES:
            chain = chain._replace(attributes=(*chain.attributes, step.value))
        elif step.name != "COPY":  # `order.total += 1` copies `order` before it reads the attribute
            started = [chain, *_loaded(step)]
            chain = started.pop() if len(started) > 1 else None
            yield from filter(None, started)
    if chain:
        yield chain


def _loaded(step: Step) -> list[Chain]:
    if step.name in _SCOPES:
        return [Chain(_SCOPES[step.name], step.value)]
    # From 3.13 one instruction may do two things, as STORE_FAST_LOAD_FAST does.
    count = step.name.count("LOAD_FAST")
    names = step.value if type(step.value) is tuple else (step.value,)
    return [Chain("local", name) for name in names[-count:]] if count else []
