"""Read a code object: which instruction made the value that another one uses?

The opcodes of each Python version are turned into a few plain kinds of operation. A misreading can only
yield a template that fails to match, so it fails closed.
"""

from __future__ import annotations

import dis
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache, lru_cache
from operator import attrgetter
from types import CodeType
from typing import Any, NamedTuple

from .steps import Step, steps_of

ENTRY = -1
"""Stands for the start of the function, where parameters get their values."""

_JUMPS = frozenset(dis.hasjrel) - {dis.opmap.get("END_ASYNC_FOR")}  # which only points back at its loop
_NO_FALL_THROUGH = frozenset({
    "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "JUMP_FORWARD", "RAISE_VARARGS", "RERAISE", "RETURN_CONST",
    "RETURN_VALUE",
})  # fmt: skip
_PUSH_NOTHING = (
    "COPY_FREE_VARS", "DELETE_", "DICT_", "END_FOR", "EXTENDED_ARG", "FOR_ITER", "JUMP_", "KW_NAMES",
    "MAKE_CELL", "MAP_ADD", "NOP", "NOT_TAKEN", "POP_", "RESUME", "SET_ADD", "SET_UPDATE", "STORE_",
)  # fmt: skip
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
_KINDS_WITHOUT_A_VALUE = {"COPY": "copy", "SWAP": "swap", "RAISE_VARARGS": "raise", "LIST_APPEND": "append"}
# The kinds of operation of which a place in the source has only one, so that a second is a copy.
_ONE_TO_A_PLACE = frozenset({
    *_KINDS.values(),
    "attribute", "binary", "call", "const", "global", "load", "raise", "return", "store", "super",
})  # fmt: skip

Edge = tuple[int, int]
"""A neighbouring operation, and the effect on the stack of the way between the two."""


class Op(NamedTuple):
    kind: str
    arg: Any = None
    pushes: int = 1
    effect: int = 1
    """On the height of the stack."""


_NULL = Op("null")
_RETURN = Op("return", None, 0, -1)


class Flow:
    """A code object's operations, and the paths between them. One that is too large has none.

    The compiler copies the short end of a function into each branch. Seen alone, such a copy would seem
    to have no branch before it, so every answer covers all copies and names only the first.
    """

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.ops: list[Op] = []
        self._steps: list[Step] = []
        """The step that each operation is a part of."""
        self._by_kind: defaultdict[str, list[int]] = defaultdict(list)
        self._copies: dict[int, list[int]] = {}
        self._dead_ends = {-1}
        """The operations that the next one does not follow."""
        self._jump_from: dict[int, Edge] = {}
        self._jumps_to: dict[int, list[Edge]] = {}
        self._guarded: dict[int, list[int]] = {}
        """For an exception handler, the operations that lead to it by raising."""
        steps = steps_of(code)
        self.has_columns = any(step.span[3] for step in steps)
        """Python can be told to keep none. Then the like steps of a line all pass for copies of one."""
        self.operand, self.stores = cache(self._operand), cache(self._stores)
        if steps:
            self._read_operations(steps)
            self._read_paths(steps)

    def at(self, offset: int) -> int:
        """The operation that a frame at `offset` is running. For an `await`, it is the awaited call."""
        step = self._steps[bisect_right(self._steps, offset, key=_offset) - 1]
        index = self._starting_at(step.offset)
        if self.ops[index].kind in ("send", "yield"):
            awaits = (i for i in range(index, max(index - 5, 0), -1) if self.ops[i].kind == "await")
            index = next(awaits, index + 1) - 1
        if self.ops[index].kind in ("precall", "null"):
            index += 1
        return self._with_copies(index)[0]

    def find(self, kind: str) -> list[int]:
        return self._by_kind.get(kind, [])

    def _operand(self, index: int, depth: int) -> list[int]:
        """The operations that may have pushed what lies `depth` below the top when `index` runs."""
        found, seen, copies = set(), set(), self._with_copies(index)
        waiting = [(copy, depth) for copy in copies]
        while waiting:
            state = index, depth = waiting.pop()
            if state in seen or not 0 <= depth <= self.code.co_stacksize:
                continue
            seen.add(state)
            for earlier, effect in self._before(index):
                op = self.ops[earlier]
                if op.kind == "copy":
                    waiting.append((earlier, (depth or op.arg) - 1))
                elif op.kind == "swap":
                    waiting.append((earlier, _swapped(op, depth)))
                elif depth < op.pushes:
                    found.add(self._with_copies(earlier)[0])
                else:
                    waiting.append((earlier, depth - effect))
        if not self.has_columns and any(at >= copies[0] and self.ops[at].kind != "null" for at in found):
            return []  # an operand that is not earlier may lead back to this very operation
        return sorted(found)

    def users(self, index: int) -> list[int]:
        """The operations that may take the value that `index` pushes."""
        found, seen = set(), set()
        waiting = [(later, 0) for copy in self._with_copies(index) for later, _ in self._after(copy)]
        while waiting:
            state = index, depth = waiting.pop()
            if state in seen or not 0 <= depth <= self.code.co_stacksize:
                continue
            seen.add(state)
            op, following = self.ops[index], self._after(index)
            if op.kind == "swap":
                waiting += [(later, _swapped(op, depth)) for later, _ in following]
            elif depth < op.pushes - op.effect:
                found.add(self._with_copies(index)[0])
            else:
                waiting += [(later, depth + effect) for later, effect in following]
                if op.kind == "copy" and depth == op.arg - 1:
                    waiting += [(later, 0) for later, _ in following]
        return sorted(found)

    def _stores(self, index: int, name: str) -> list[int]:
        """The assignments to a local variable that can still hold when `index` runs, or `ENTRY`."""
        assignments = (store for store in self.find("store") if self.ops[store].arg == name)
        return self._latest(index, {copy for store in assignments for copy in self._with_copies(store)})

    def always_runs(self, index: int) -> bool:
        """Whether the function cannot return without passing this operation."""
        copies = self._with_copies(index)
        return all(ENTRY not in self._latest(end, copies) for end in self.find("return"))

    def rivals(self, index: int) -> Iterator[int]:
        """The like operations on the same line that run instead of this one, as in `f(a) if c else f(b)`."""
        line = self._steps[index].span[0]
        for other in self.find(self.ops[index].kind):
            if self._steps[other].span[0] == line and not self._leads_to(*sorted((index, other))):
                yield other

    def _leads_to(self, first: int, second: int) -> bool:
        reached, goals = set(self._with_copies(first)), self._with_copies(second)
        for index in range(first, goals[-1]):
            if index in reached:
                reached.update(later for later, _ in self._after(index))
        return not reached.isdisjoint(goals)

    def _latest(self, index: int, wanted: Container[int]) -> list[int]:
        """On each path that leads to `index`, the last wanted operation, or else `ENTRY`."""
        waiting = list(self._with_copies(index))
        found, seen = set(), set(waiting)
        while waiting:
            index = waiting.pop()
            if index == 0:
                found.add(ENTRY)
            leading_here = list(self._guarded.get(index, ()))
            for earlier, _ in self._before(index):
                leading_here.append(earlier)
            for earlier in leading_here:
                if earlier in wanted:
                    found.add(self._with_copies(earlier)[0])
                elif earlier not in seen:
                    seen.add(earlier)
                    waiting.append(earlier)
        return sorted(found)

    def _with_copies(self, index: int) -> list[int]:
        return self._copies.get(index) or [index]

    def _starting_at(self, offset: int) -> int:
        return bisect_left(self._steps, offset, key=_offset)

    def _before(self, index: int) -> list[Edge]:
        jumps = self._jumps_to.get(index, [])
        if index - 1 in self._dead_ends:
            return jumps
        return [(index - 1, self.ops[index - 1].effect), *jumps]

    def _after(self, index: int) -> list[Edge]:
        edges = [] if index in self._dead_ends else [(index + 1, self.ops[index].effect)]
        if index in self._jump_from:
            edges.append(self._jump_from[index])
        return edges

    def _read_operations(self, steps: list[Step]) -> None:
        firsts: dict[object, int] = {}
        previous = steps[0]
        definitions = {step.span for step in steps if step.name == "MAKE_FUNCTION"}
        for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
            for op in _translate(step, previous, self.code):
                first = index = len(self.ops)
                self.ops.append(op)
                self._steps.append(step)
                # The tuples of a `def` share a place. On Python 3.11, so do the texts of `f"{a:>{b}}"`.
                is_of_a_def = op.kind == "sequence" and step.span in definitions
                is_a_format = op.kind == "join" and following.name == "FORMAT_VALUE" and following.arg & 4
                if op.kind in _ONE_TO_A_PLACE and not (is_of_a_def or is_a_format):
                    first = firsts.setdefault((op, step.span), index)
                if first == index:
                    self._by_kind[op.kind].append(index)
                else:
                    self._copies[index] = self._copies.setdefault(first, [first])
                    self._copies[index].append(index)
            if step.name in _NO_FALL_THROUGH:
                self._dead_ends.add(index)
            if step.name not in ("EXTENDED_ARG", "PRECALL"):
                previous = step
        self._dead_ends.add(index)

    def _read_paths(self, steps: list[Step]) -> None:
        for step in steps:
            if step.opcode in _JUMPS:
                self._add_jump(step)
        for entry in vars(dis)["_parse_exception_table"](self.code):
            guarded = range(self._starting_at(entry.start), self._starting_at(entry.end))
            self._guarded.setdefault(self._starting_at(entry.target), []).extend(guarded)

    def _add_jump(self, step: Step) -> None:
        """A jump is counted from the step after it, in units of two bytes."""
        source = self._starting_at(step.offset)
        is_last = source + 1 == len(self._steps)
        start = len(self.code.co_code) if is_last else self._steps[source + 1].offset
        distance = -step.arg if "BACKWARD" in step.name else step.arg
        target = self._starting_at(start + 2 * distance)
        effect = _effect(step.opcode, step.arg, jump=True)
        self._jump_from[source] = target, effect
        self._jumps_to.setdefault(target, []).append((source, effect))


_offset = attrgetter("offset")


def _swapped(swap: Op, depth: int) -> int:
    return int({0: swap.arg - 1, swap.arg - 1: 0}.get(depth, depth))


def _effect(opcode: int, arg: int, *, jump: bool = False) -> int:
    return dis.stack_effect(opcode, arg if opcode >= dis.HAVE_ARGUMENT else None, jump=jump)


def _translate(step: Step, previous: Step, code: CodeType) -> tuple[Op, ...]:
    """The operations of a step. The step before a call gives the names of its keywords."""
    _, opcode, name, arg, value, _ = step
    match name:
        case "LOAD_FAST" | "LOAD_FAST_BORROW" | "LOAD_FAST_CHECK" | "LOAD_DEREF" | "LOAD_NAME":
            return (Op("load", value),)
        case "LOAD_CONST":  # this code's own object, as the steps may be those of an equal one
            return (Op("const", code.co_consts[arg]),)
        case "LOAD_SMALL_INT" | "LOAD_COMMON_CONSTANT" if not callable(value):
            return (Op("const", value),)
        case "STORE_FAST" | "STORE_DEREF" | "STORE_NAME":
            return (Op("store", value, 0, -1),)
        case "LOAD_ATTR" | "LOAD_METHOD":
            return (Op("attribute", value, 1, 0), _NULL)[: _effect(opcode, arg) + 1]
        case "LOAD_GLOBAL":
            pair = (Op("global", value), _NULL)[: _effect(opcode, arg)]
            return pair if sys.version_info >= (3, 13) else pair[::-1]
        case "CALL":
            keywords = previous.value if previous.name == "KW_NAMES" else ()
            return (Op("call", (arg, keywords, 0), 1, -1 - arg),)
        case "CALL_KW":
            return (Op("call", (arg, previous.value, 1), 1, _effect(opcode, arg)),)
        case "RETURN_CONST":
            return Op("const", value), _RETURN
        case "LOAD_SUPER_ATTR":
            return (Op("super", value, 1, -2), _NULL)[: _effect(opcode, arg) + 3]
        case "STORE_ATTR":
            return (Op("set attribute", value, 0, -2),)
        case "BINARY_OP" | "COMPARE_OP":
            return (Op("binary", value.removeprefix("bool(").rstrip(")"), 1, -1),)
        case "IMPORT_NAME" | "IMPORT_FROM":
            return (Op(name.lower().replace("_", " "), value, 1, _effect(opcode, arg)),)
        case "CALL_INTRINSIC_1" if value == "INTRINSIC_LIST_TO_TUPLE":
            return (Op("extend", 0, 1, 0),)
        case _ if name.count("_FAST") == 2:
            halves = zip(name.replace("_BORROW", "").split("_")[::2], value, strict=True)
            return tuple(
                Op("load", var) if verb == "LOAD" else Op("store", var, 0, -1) for verb, var in halves
            )
    return _translate_opcode(opcode, arg)


@lru_cache(maxsize=1024)
def _translate_opcode(opcode: int, arg: int) -> tuple[Op, ...]:
    """The operations of a step that is the same in every function."""
    name, effect = dis.opname[opcode], _effect(opcode, arg)
    match name:
        case "RETURN_VALUE":
            return (_RETURN,)
        case "PUSH_NULL":
            return (_NULL,)
        case "PRECALL":
            return (Op("precall", None, 0, 0),)
        case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC" | "CONVERT_VALUE":
            return (Op("format", -effect, 1, effect),)
        case "BINARY_SUBSCR" | "DELETE_SUBSCR":
            return (Op("binary", "[]", effect + 2, effect),)
        case "UNPACK_SEQUENCE":
            return (Op("unpack", arg, 0, -1), *(Op("item", (i, arg - i)) for i in reversed(range(arg))))
        case "MAKE_FUNCTION" | "SET_FUNCTION_ATTRIBUTE":
            # Below the code lies a value for each flag. The first two hold the defaults, or are not there.
            depths = [(arg >> bit).bit_count() if arg >> bit & 1 else -1 for bit in (0, 1)]
            return (Op("function", tuple(depths), 1, effect),)
        case "PUSH_EXC_INFO":
            return (Op("caught", None, 2, effect),)
        case "SEND":
            return (Op("send", None, effect + 1, effect),)
        case "YIELD_VALUE":
            return (Op("yield", None, 1, effect),)
        case "LIST_TO_TUPLE":
            return (Op("extend", 0, 1, 0),)
        case "LIST_EXTEND" | "DICT_MERGE" | "DICT_UPDATE" | "MAP_ADD" if arg == 1:
            return (Op("extend", -effect, 1, effect),)
    if name in _KINDS:
        return (Op(_KINDS[name], arg, 1, effect),)
    if name in _KINDS_WITHOUT_A_VALUE:
        return (Op(_KINDS_WITHOUT_A_VALUE[name], arg, 0, effect),)
    if name.startswith((*_PUSH_NOTHING, "LIST_EXTEND")):
        return (Op("other", None, 0, effect),)
    only_pushes = name.startswith(("LOAD_", "BUILD_"))
    return (Op("other", None, max(effect + (not only_pushes), 1), effect),)
