"""Decode a function into its steps, and answer the small questions about them.

`dis` spends most of its time on texts for people to read, which a log call cannot afford. This decoder
gives the same names, values and positions, and everything that reads a function shares its result.
"""

from __future__ import annotations

import opcode
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, compress, count, islice, repeat
from types import CodeType
from typing import Any, NamedTuple

UNDERSTOOD = sys.implementation.name == "cpython" and (3, 11) <= sys.version_info[:2] <= (3, 15)

_MAX_BYTES = 100_000  # some 2,000 statements in one body
_NOWHERE = (None, None, None, None)
_CONSTANTS = frozenset(opcode.hasconst)
_NAMES = frozenset(opcode.hasname)
_VARIABLES = frozenset(opcode.haslocal + opcode.hasfree)
NAMING = _NAMES | _VARIABLES
"""The opcodes whose value is a name, or a pair of names."""
_FLAG_BITS = {  # how many low bits of the argument are flags
    "LOAD_GLOBAL": 1,
    "LOAD_ATTR": 1 if sys.version_info >= (3, 12) else 0,
    "LOAD_SUPER_ATTR": 2,
    "IMPORT_NAME": 2 if sys.version_info >= (3, 15) else 0,
    "COMPARE_OP": {11: 0, 12: 4}.get(sys.version_info.minor, 5),
}
_AS_BOOL = 16 if sys.version_info >= (3, 13) else 0  # a comparison's flag
# Where an exception arrives that Python code made, and not the interpreter.
_RAISING = ("RAISE_VARARGS", "RERAISE", "SEND", "YIELD_VALUE", "RESUME", "CLEANUP_THROW", "RETURN_GENERATOR")
_CANNOT_FAIL = (
    "COPY", "EXTENDED_ARG", "JUMP", "KW_NAMES", "LOAD_ASSERTION_ERROR", "LOAD_COMMON_CONSTANT", "LOAD_CONST",
    "LOAD_SMALL_INT", "NOP", "NOT_TAKEN", "POP_", "PRECALL", "PUSH_NULL", "RERAISE", "RETURN", "SWAP",
    "TO_BOOL",
)  # fmt: skip

Span = tuple[Any, Any, Any, Any]
"""The first and last line, and the first and last column. Each may be None."""


class Step(NamedTuple):
    offset: int
    opcode: int
    name: str
    arg: int
    value: Any
    """The constant, name or operator that `arg` stands for."""
    span: Span


def is_too_large(code: CodeType) -> bool:
    """Whether to analyse this body would hold up the log call."""
    return len(code.co_code) > _MAX_BYTES


@lru_cache(maxsize=64)
def steps_of(code: CodeType) -> list[Step]:
    """A function's steps, or none if it is too large. Equal code objects share them."""
    return [] if is_too_large(code) else list(_decode(code))


def _decode(code: CodeType) -> Iterator[Step]:
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    variables = code.co_varnames + cells + code.co_freevars
    constants, names = code.co_consts, code.co_names
    opcodes, args = code.co_code[::2], code.co_code[1::2]
    units = zip(count(0, 2), opcodes, args, chain(code.co_positions(), repeat(_NOWHERE)))
    high = 0
    for offset, number, low, span in compress(units, opcodes):  # opcode 0 is only room for a cache
        name, arg = opcode.opname[number], high | low
        high = arg << 8 if number == opcode.EXTENDED_ARG else 0
        value: Any
        if not UNDERSTOOD:
            value = ""
        elif number in _CONSTANTS:
            value = constants[arg]
        elif number in _NAMES:
            value = names[arg >> _FLAG_BITS.get(name, 0)]
        elif number not in _VARIABLES:
            value = _built_in_value(name, arg)
        elif name.count("_FAST") == 2:  # from 3.13 one step may do two things, as STORE_FAST_LOAD_FAST does
            value = variables[arg >> 4], variables[arg & 15]
        else:
            value = variables[arg]
        yield Step(offset, number, name, arg, value, span)


@lru_cache(maxsize=1024)
def _built_in_value(name: str, arg: int) -> object:
    """What an argument selects from the interpreter's own tables, or else the argument."""
    tables = vars(opcode)
    if name == "COMPARE_OP":
        operator = opcode.cmp_op[arg >> _FLAG_BITS[name]]
        return f"bool({operator})" if arg & _AS_BOOL else operator
    if name == "BINARY_OP":
        return tables["_nb_ops"][arg][1]
    if name == "CALL_INTRINSIC_1":
        return tables["_intrinsic_1_descs"][arg]
    if name == "LOAD_COMMON_CONSTANT":
        return tables["_common_constants"][arg]
    return arg


def made_by_python(code: CodeType, offset: int) -> bool:
    """Whether an exception that starts at this step was raised or thrown in by Python code."""
    if not 0 <= offset < len(code.co_code):
        return True
    return opcode.opname[code.co_code[offset]].startswith(_RAISING)


def raises_again(code: CodeType, offset: int) -> bool:
    """Whether this step passes an exception on, as a bare `raise` and the end of a `finally` do."""
    name, arg = opcode.opname[code.co_code[offset]], code.co_code[offset + 1]
    return name == "RERAISE" or (name == "RAISE_VARARGS" and arg == 0)


def has_a_raise(code: CodeType) -> bool:
    return opcode.opmap["RAISE_VARARGS"] in code.co_code[::2]


@lru_cache(maxsize=512)
def awaited_call(code: CodeType, offset: int) -> int:
    """The offset of the call, for a frame that waits at `offset` in `await call()`."""
    found = previous = offset
    for step in _decode(code):
        if step.offset > offset:
            break
        if step.name == "GET_AWAITABLE":
            found = previous
        previous = step.offset
    return found


def imported_names(module: CodeType) -> Iterator[str]:
    """The names that a module's import statements bind."""
    previous = ""
    for step in _decode(module):
        if step.name in ("STORE_NAME", "STORE_GLOBAL") and previous in ("IMPORT_NAME", "IMPORT_FROM"):
            yield step.value
        if step.name != "EXTENDED_ARG":
            previous = step.name


def column_at(code: CodeType, offset: int) -> int:
    """Where a step starts in its line, or 0 if that is not known."""
    _, _, column, _ = next(islice(code.co_positions(), max(offset, 0) // 2, None))
    return column or 0


def last_line(code: CodeType) -> int:
    return max(end or 0 for _, end, _, _ in code.co_positions())


def likeliest_offset(code: CodeType, line: int) -> int | None:
    """Where a frame stands of which only the line is known: at the line's last call, or its last step."""
    steps = [step for step in _decode(code) if step.span[0] == line]
    calls = [step for step in steps if step.name.startswith("CALL") and "INTRINSIC" not in step.name]
    return (calls or steps)[-1].offset if steps else None


def failing_offsets(code: CodeType, line: int, cls: type) -> dict[Span, int]:
    """For each span that starts on a line, the one step that can have raised `cls` there, or else -1."""
    by_span: dict[Span, dict[str, int]] = {}
    for step in _decode(code):
        if step.span[0] == line and not step.name.startswith(_CANNOT_FAIL):
            by_span.setdefault(step.span, {}).setdefault(step.name, step.offset)
    return {span: _only_failing(offsets, cls) for span, offsets in by_span.items()}


def _only_failing(offsets: dict[str, int], cls: type) -> int:
    if cls is AssertionError and "RAISE_VARARGS" in offsets:  # which shares the span of the assert's test
        return offsets["RAISE_VARARGS"]
    # An augmented assignment reads and stores at one place.
    found = [offset for name, offset in offsets.items() if len(offsets) == 1 or not name.startswith("STORE")]
    return found[0] if len(found) == 1 else -1
