"""The variables and attribute chains that a statement reads. Bytecode says so, even without the source."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from ..._capture import Frame
from ..._privacy.statement import MAX_BYTECODE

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
    if len(frame.code.co_code) > MAX_BYTECODE:
        return ()
    steps = [step for step in dis.get_instructions(frame.code) if step.opname != "EXTENDED_ARG"]
    lines = _statement_lines(steps, frame.offset)
    inside = [step for step in steps if _lines(step).start in lines]
    # From 3.12 a comprehension has no frame. Once it has failed, its variables mean the outer ones again.
    gone = {step.argval for step in inside if step.opname == "LOAD_FAST_AND_CLEAR"}
    left_out = {*gone, "__class__"}  # `super()` reads that one
    chains = (c for c in _chains(inside) if c.variable.isidentifier() and c.variable not in left_out)
    return tuple(dict.fromkeys(chains))


def _statement_lines(steps: list[dis.Instruction], offset: int) -> set[int]:
    """The lines of the steps that run together with the failing one, and of the expressions around them."""
    first = last = sum(step.offset <= offset for step in steps) - 1
    while first > 0 and not steps[first - 1].opname.startswith(_BREAKS):
        first -= 1
    while last < len(steps) - 1 and not steps[last].opname.startswith(_BREAKS):
        last += 1
    lines = {_lines(step).start for step in steps[first : last + 1]} - {0}
    # In some versions, the call that ends a `with` block spans the whole block.
    blocks = {step.positions for step in steps if step.opname.startswith(_WITH)}
    spans = {_lines(s) for s in steps if s.opname.startswith(_EXPRESSIONS) and s.positions not in blocks}
    return lines.union(*(span for span in spans if not lines.isdisjoint(span)))


def _lines(step: dis.Instruction) -> range:
    first, last, _, _ = step.positions or (None,) * 4
    return range(first, (last or first) + 1) if first else range(0)


def _chains(steps: list[dis.Instruction]) -> Iterator[Chain]:
    chain = None
    for step in steps:
        if chain and step.opname in _ATTRIBUTES:
            chain = chain._replace(attributes=(*chain.attributes, step.argval))
        elif step.opname != "COPY":  # `order.total += 1` copies `order` before it reads the attribute
            started = [chain, *_loaded(step)]
            chain = started.pop() if len(started) > 1 else None
            yield from filter(None, started)
    if chain:
        yield chain


def _loaded(step: dis.Instruction) -> list[Chain]:
    if step.opname in _SCOPES:
        return [Chain(_SCOPES[step.opname], step.argval)]
    # From 3.13 one instruction may do two things, as STORE_FAST_LOAD_FAST does.
    count = step.opname.count("LOAD_FAST")
    names = step.argval if type(step.argval) is tuple else (step.argval,)
    return [Chain("local", name) for name in names[-count:]] if count else []
