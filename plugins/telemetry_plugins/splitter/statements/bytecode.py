"""Read a code object: which instruction made the value that another one uses?

This is the only module that knows opcodes. It turns those of each Python version into a few plain
kinds. A misreading can only yield a template that fails to match, so it fails closed.
"""

from __future__ import annotations

import dis
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from types import CodeType
from typing import Any, NamedTuple

UNDERSTOOD = sys.implementation.name == "cpython" and (3, 11) <= sys.version_info[:2] <= (3, 15)

ENTRY = -1
"""Stands for the start of the function, where parameters get their values."""

_NO_FALL_THROUGH = (
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
)
_PUSH_NOTHING = (
    "COPY_FREE_VARS", "DELETE_", "DICT_", "END_FOR", "EXTENDED_ARG", "FOR_ITER", "JUMP_", "KW_NAMES",
    "MAKE_CELL", "MAP_ADD", "NOP", "NOT_TAKEN", "POP_", "RESUME", "SET_ADD", "SET_UPDATE", "STORE_",
)  # fmt: skip
# Where an exception arrives that Python code made, and not the interpreter.
_RAISING = ("RAISE_VARARGS", "RERAISE", "SEND", "YIELD_VALUE", "RESUME", "CLEANUP_THROW", "RETURN_GENERATOR")


class Op(NamedTuple):
    kind: str
    arg: Any = None
    pushes: int = 1
    effect: int = 1
    """On the height of the stack."""


class Flow:
    """A code object's operations, and the paths between them.

    The compiler copies the short end of a function into each branch. Seen alone, such a copy would seem
    to have no branch before it, so every answer covers all copies and names only the first.
    """

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.ops: list[Op] = []
        self._offsets: list[int] = []
        self._copies: list[list[int]] = []
        self._lines: list[int | None] = []
        self._before: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        """Each predecessor, with its effect on the stack along that edge."""
        self._after: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._guarded: defaultdict[int, list[int]] = defaultdict(list)
        """For an exception handler, the operations that lead to it by raising."""
        self.operand = cache(self._operand)
        self.stores = cache(self._stores)
        self._decode(dis.Bytecode(code))

    def at(self, offset: int) -> int:
        """The operation that a frame at `offset` is running. For an `await`, it is the awaited call."""
        index = bisect_left(self._offsets, self._offsets[bisect_right(self._offsets, offset) - 1])
        if self.ops[index].kind in ("send", "yield"):
            awaits = (i for i in range(index, max(index - 5, 0), -1) if self.ops[i].kind == "await")
            index = next(awaits, index + 1) - 1
        return self._copies[index + (self.ops[index].kind in ("precall", "null"))][0]

    def find(self, kind: str) -> Iterator[int]:
        return (i for i, op in enumerate(self.ops) if op.kind == kind and self._copies[i][0] == i)

    def _operand(self, index: int, depth: int) -> list[int]:
        """The operations that may have pushed what lies `depth` below the top when `index` runs."""
        found, seen, waiting = set(), set(), [(copy, depth) for copy in self._copies[index]]
        while waiting:
            state = index, depth = waiting.pop()
            if state in seen or not 0 <= depth <= self.code.co_stacksize:
                continue
            seen.add(state)
            for earlier, effect in self._before[index]:
                op = self.ops[earlier]
                if op.kind == "copy":
                    waiting.append((earlier, (depth or op.arg) - 1))
                elif op.kind == "swap":
                    waiting.append((earlier, _swapped(op, depth)))
                elif depth < op.pushes:
                    found.add(self._copies[earlier][0])
                else:
                    waiting.append((earlier, depth - effect))
        return sorted(found)

    def users(self, index: int) -> list[int]:
        """The operations that may take the value that `index` pushes."""
        found, seen = set(), set()
        waiting = [(later, 0) for copy in self._copies[index] for later, _ in self._after[copy]]
        while waiting:
            state = index, depth = waiting.pop()
            if state in seen or not 0 <= depth <= self.code.co_stacksize:
                continue
            seen.add(state)
            op = self.ops[index]
            if op.kind == "swap":
                waiting += [(later, _swapped(op, depth)) for later, _ in self._after[index]]
            elif depth < op.pushes - op.effect:
                found.add(self._copies[index][0])
            else:
                waiting += [(later, depth + effect) for later, effect in self._after[index]]
                if op.kind == "copy" and depth == op.arg - 1:
                    waiting += [(later, 0) for later, _ in self._after[index]]
        return sorted(found)

    def _stores(self, index: int, name: str) -> list[int]:
        """The assignments to a local variable that can still hold when `index` runs, or `ENTRY`."""
        return self._latest(index, lambda earlier: self.ops[earlier][:2] == ("store", name))

    def always_runs(self, index: int) -> bool:
        """Whether the function cannot return without passing this operation."""
        copies = self._copies[index]
        return all(ENTRY not in self._latest(end, copies.__contains__) for end in self.find("return"))

    def rivals(self, index: int) -> Iterator[int]:
        """The like operations on the same line that run instead of this one, as in `f(a) if c else f(b)`."""
        for other in self.find(self.ops[index].kind):
            if self._lines[other] == self._lines[index] and not self._leads_to(*sorted((index, other))):
                yield other

    def _leads_to(self, first: int, second: int) -> bool:
        reached = set(self._copies[first])
        for index in range(first, self._copies[second][-1]):
            if index in reached:
                reached.update(later for later, _ in self._after[index])
        return not reached.isdisjoint(self._copies[second])

    def _latest(self, index: int, is_wanted: Callable[[int], bool]) -> list[int]:
        """On each path that leads to `index`, the last wanted operation, or else `ENTRY`."""
        found, seen, waiting = set(), set(self._copies[index]), list(self._copies[index])
        while waiting:
            index = waiting.pop()
            if index == 0:
                found.add(ENTRY)
            for earlier in (*(earlier for earlier, _ in self._before[index]), *self._guarded[index]):
                if is_wanted(earlier):
                    found.add(self._copies[earlier][0])
                elif earlier not in seen:
                    seen.add(earlier)
                    waiting.append(earlier)
        return sorted(found)

    def _decode(self, bytecode: Any) -> None:
        first, jumps, keywords, falls = {}, [], (), False
        alike: defaultdict[object, list[int]] = defaultdict(list)
        for instruction in bytecode:
            name = instruction.opname
            first[instruction.offset] = len(self.ops)
            if name == "KW_NAMES":
                keywords = self.code.co_consts[instruction.arg]
            elif name == "LOAD_CONST" and sys.version_info >= (3, 13):
                keywords = instruction.argval
            for op in _translate(instruction, keywords):
                index = len(self.ops)
                if falls:
                    self._link(index - 1, index, self.ops[-1].effect)
                self.ops.append(op)
                self._offsets.append(instruction.offset)
                self._lines.append(instruction.positions.lineno)
                self._copies.append(alike[op, instruction.positions] if op.kind in _ONE_TO_A_PLACE else [])
                self._copies[index].append(index)
                falls = True
            if name.startswith("CALL"):
                keywords = ()
            if instruction.opcode in dis.hasjrel and name != "END_ASYNC_FOR":
                effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
                jumps.append((instruction.argval, len(self.ops) - 1, effect))
            falls = not name.startswith(_NO_FALL_THROUGH)
        for target, source, effect in jumps:
            self._link(source, first[target], effect)
        for entry in bytecode.exception_entries:
            self._guarded[first[entry.target]] += range(
                first[entry.start], first.get(entry.end, len(self.ops))
            )

    def _link(self, earlier: int, later: int, effect: int) -> None:
        self._before[later].append((earlier, effect))
        self._after[earlier].append((later, effect))


def _swapped(swap: Op, depth: int) -> int:
    return int({0: swap.arg - 1, swap.arg - 1: 0}.get(depth, depth))


def made_by_python(code: CodeType, offset: int) -> bool:
    """Whether an exception that starts at this instruction was raised or thrown in by Python code."""
    if not 0 <= offset < len(code.co_code):
        return True
    return dis.opname[code.co_code[offset]].startswith(_RAISING)


def has_a_raise(code: CodeType) -> bool:
    return dis.opmap["RAISE_VARARGS"] in code.co_code[::2]


def _translate(instruction: dis.Instruction, keywords: Any) -> list[Op]:
    name, arg, value = instruction.opname.replace("_BORROW", ""), instruction.arg or 0, instruction.argval
    effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
    null = Op("null")
    match name:
        case "LOAD_CONST" | "LOAD_SMALL_INT" | "LOAD_COMMON_CONSTANT" if not callable(value):
            return [Op("const", value)]
        case "RETURN_CONST":
            return [Op("const", value), Op("return", None, 0, -1)]
        case "RETURN_VALUE":
            return [Op("return", None, 0, -1)]
        case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_DEREF" | "LOAD_NAME":
            return [Op("load", value)]
        case "STORE_FAST" | "STORE_DEREF" | "STORE_NAME":
            return [Op("store", value, 0, -1)]
        case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
            halves = zip(name.split("_")[::2], value, strict=True)
            return [Op("load", var) if verb == "LOAD" else Op("store", var, 0, -1) for verb, var in halves]
        case "LOAD_GLOBAL":
            pair = [Op("global", value), null][:effect]
            return pair if sys.version_info >= (3, 13) else pair[::-1]
        case "LOAD_ATTR" | "LOAD_METHOD":
            return [Op("attribute", value, 1, 0), null][: effect + 1]
        case "LOAD_SUPER_ATTR":
            return [Op("super", value, 1, -2), null][: effect + 3]
        case "STORE_ATTR":
            return [Op("set attribute", value, 0, -2)]
        case "PUSH_NULL":
            return [null]
        case "PRECALL":
            return [Op("precall", None, 0, 0)]
        case "CALL":
            return [Op("call", (arg, () if sys.version_info >= (3, 13) else keywords, 0), 1, -1 - arg)]
        case "CALL_KW":
            return [Op("call", (arg, keywords, 1), 1, effect)]
        case "COPY" | "SWAP":
            return [Op(name.lower(), arg, 0, effect)]
        case "RAISE_VARARGS":
            return [Op("raise", arg, 0, effect)]
        case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC" | "CONVERT_VALUE":
            return [Op("format", -effect, 1, effect)]
        case "BINARY_SUBSCR" | "DELETE_SUBSCR":
            return [Op("binary", "[]", effect + 2, effect)]
        case "BINARY_OP" | "COMPARE_OP":
            return [Op("binary", instruction.argrepr.removeprefix("bool(").rstrip(")"), 1, effect)]
        case "IMPORT_NAME" | "IMPORT_FROM":
            return [Op(name.lower().replace("_", " "), value, 1, effect)]
        case "UNPACK_SEQUENCE":
            return [Op("unpack", arg, 0, -1), *(Op("item", (i, arg - i)) for i in reversed(range(arg)))]
        case "MAKE_FUNCTION" | "SET_FUNCTION_ATTRIBUTE":
            return [Op("function", None, 1, effect)]
        case "LIST_APPEND":
            return [Op("append", arg, 0, effect)]
        case "PUSH_EXC_INFO":
            return [Op("caught", None, 2, effect)]
        case "SEND":
            return [Op("send", None, effect + 1, effect)]
        case "YIELD_VALUE":
            return [Op("yield", None, 1, effect)]
        case "LIST_TO_TUPLE":
            return [Op("extend", 0, 1, 0)]
        case "CALL_INTRINSIC_1" if instruction.argrepr == "INTRINSIC_LIST_TO_TUPLE":
            return [Op("extend", 0, 1, 0)]
        case "LIST_EXTEND" | "DICT_MERGE" | "DICT_UPDATE" | "MAP_ADD" if arg == 1:
            return [Op("extend", -effect, 1, effect)]
    if name in _KINDS:
        return [Op(_KINDS[name], arg, 1, effect)]
    if name.startswith((*_PUSH_NOTHING, "LIST_EXTEND")):
        return [Op("other", None, 0, effect)]
    only_pushes = name.startswith(("LOAD_", "BUILD_"))
    return [Op("other", None, max(effect + (not only_pushes), 1), effect)]


_KINDS = {
    "BUILD_STRING": "join",
    "BUILD_TUPLE": "sequence",
    "BUILD_LIST": "sequence",
    "BUILD_MAP": "map",
    "BUILD_CONST_KEY_MAP": "keyed map",
    "BUILD_TEMPLATE": "t-string",
    "BUILD_INTERPOLATION": "interpolation",
    "CALL_FUNCTION_EX": "spread call",
    "GET_AWAITABLE": "await",
}
# The kinds of operation of which a place in the source has only one, so that a second is a copy.
_ONE_TO_A_PLACE = frozenset(
    {*_KINDS.values(), "attribute", "binary", "call", "const", "global", "load", "raise", "return", "store"}
)
