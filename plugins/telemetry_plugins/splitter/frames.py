"""What may be said about one frame: its names, its file and, in the app, its statement.

The statement is written anew, as one line, from the syntax tree, which has no comments.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec
from typing import Any, NamedTuple

from telemetry_core.event import Frame
from telemetry_core.sinks import OTHER_FRAME, ProgramText, SafeFrame
from telemetry_plugins._support import column_at

from .template import HOLE
from .trust import Origin, Place, Source, Trust, compiled_names, is_programs_frame, tolerating

_STACK_NEEDED = 300  # for the deepest statement that is written out


class Frames:
    def __init__(self, trust: Trust, *, source: bool) -> None:
        self._trust = trust
        self._shows_source = source
        self._source = lru_cache(maxsize=32)(Source)
        self.safe = lru_cache(maxsize=4096)(self._safe)

    def _safe(self, frame: Frame) -> SafeFrame:
        if (place := self._trust.place(frame)) is None:
            return self._compiled(frame)
        module, in_app = place.module, place.module.origin is Origin.APP
        statement = None
        if in_app and self._shows_source and frame.line:
            statement = _optional(self._statement(place, frame.line))
        names = ProgramText(module.name), ProgramText(place.code.co_qualname)
        return SafeFrame(*names, frame.line, in_app, ProgramText(_filename(module.spec)), statement)

    def _compiled(self, frame: Frame) -> SafeFrame:
        origin = self._trust.origin(frame.module)
        if (spec := self._trust.embedded(frame.module)) and is_programs_frame(frame):
            names = ProgramText(spec.name), ProgramText(frame.code.co_qualname)
            return SafeFrame(*names, frame.line, origin is Origin.APP, ProgramText(_filename(spec)))
        spec = self._trust.spec(frame.module) if origin else None
        if spec is None or (found := compiled_names(frame.code, spec)) is None:
            return OTHER_FRAME
        function, filename = found
        names = ProgramText(spec.name), ProgramText(function)
        return SafeFrame(*names, frame.line, origin is Origin.APP, _optional(filename))

    def _statement(self, place: Place, line: int) -> str | None:
        """A file that is missing or cannot be read costs the statement, and nothing else."""
        code = place.code
        with tolerating(Exception):
            try:
                source = self._source(place.module)
                statements = source.around(code, line)
                # Columns can be turned off, and Python 3.11 gets some wrong inside f-strings.
                position = line, max(column_at(code, place.offset), source.indentation(line))
                return code_line(statements, position, in_lambda="<lambda>" in code.co_qualname)
            except RecursionError:
                _descend(_STACK_NEEDED)  # raises it again if our stack is at fault, and not the source
        return None


def _filename(spec: ModuleSpec) -> str:
    """Spelled from the module's name, so that it holds no directory of this machine."""
    if spec.name == "__main__":
        return os.path.basename(spec.origin or spec.name)
    is_package = spec.submodule_search_locations is not None
    return spec.name.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def _optional(text: str | None) -> ProgramText | None:
    return ProgramText(text) if text else None


def _descend(levels: int) -> None:
    if levels:
        _descend(levels - 1)


MAX_LENGTH = 240
_MAX_NUMBER = 999
_MAX_IN_A_DISPLAY = 3
_MAX_IN_A_STATEMENT = 5
_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict)
_MAX_DEPTH = 40
_MAX_ITEMS = MAX_LENGTH // 3  # more never fit
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_LAST_WORD = re.compile(r"\w*$")

Position = tuple[int, int]
"""A line and a column."""


class _Clause(NamedTuple):
    """A simple statement, a decorator, or the header of a block."""

    start: Position
    node: Any
    parent: ast.AST | None = None


def code_line(statements: list[ast.stmt], position: Position, *, in_lambda: bool) -> str | None:
    """What stands at `position`. In a lambda's frame, that is the lambda."""
    clause = None
    for following in _clauses(statements, None, position[0]):
        if following.start > position:
            break
        clause = following
    if clause is None or (isinstance(clause.node, ast.Expr) and isinstance(clause.node.value, ast.Constant)):
        return None
    function = _lambda_at(clause.node, position) if in_lambda else None
    text = _text(function) if function else _spelled(clause)
    return text if len(text) <= MAX_LENGTH else _LAST_WORD.sub("", text[: MAX_LENGTH - 1]) + "…"


def _clauses(nodes: Iterable[Any], parent: ast.AST | None, line: int) -> Iterator[_Clause]:
    """In the order of the source, without the blocks that end before `line`."""
    for node in nodes:
        if getattr(node, "end_lineno", line) < line:
            continue
        for decorator in getattr(node, "decorator_list", ()):
            yield _Clause((decorator.lineno, 0), decorator)
        yield _Clause(_start(node.pattern if isinstance(node, ast.match_case) else node), node, parent)
        for block in _BLOCKS:
            yield from _clauses(getattr(node, block, ()), node, line)


def _start(node: Any) -> Position:
    return node.lineno, node.col_offset


def _lambda_at(clause: ast.AST, position: Position) -> ast.Lambda | None:
    bodies = ((node, node.body) for node in ast.walk(clause) if isinstance(node, ast.Lambda))
    around = [
        node for node, body in bodies if _start(body) <= position < (body.end_lineno, body.end_col_offset)
    ]
    return around[-1] if around else None


def _spelled(clause: _Clause) -> str:
    _, node, parent = clause
    text = _text(node)
    if isinstance(node, ast.expr):
        return f"@{text}"
    if isinstance(node, ast.If) and isinstance(parent, ast.If) and node.col_offset == parent.col_offset:
        return f"el{text}"
    if isinstance(node, ast.ExceptHandler) and isinstance(parent, ast.TryStar):
        return text.replace("except", "except*", 1)
    return text


def _text(node: ast.AST, depth: int = 0) -> str:
    if isinstance(node, ast.Name) and depth <= _MAX_DEPTH:
        return node.id
    numbers: list[ast.Name] = []
    copy = _blanked(node, depth, numbers)
    _hide(numbers, _MAX_IN_A_STATEMENT)
    return ast.unparse(copy).strip()


def _hide(numbers: list[ast.Name], allowed: int) -> None:
    """Together, small numbers can spell a key or an address."""
    if len(numbers) > allowed:
        for number in numbers:
            number.id = HOLE


def _blanked(node: Any, depth: int, numbers: list[ast.Name]) -> Any:
    """A copy without blocks and literals. The small numbers that it keeps are added to `numbers`.

    A `Name` stands for text that is written as it is.
    """
    if isinstance(node, list):
        return [_blanked(item, depth, numbers) for item in node]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.expr) and depth > _MAX_DEPTH:
        return ast.Name("…")
    if isinstance(node, ast.Name):
        return node
    if isinstance(node, ast.Constant):
        constant = ast.Name(_constant(node.value))
        if constant.id[0].isdigit():
            numbers.append(constant)
        return constant
    if isinstance(node, ast.JoinedStr) or type(node).__name__ == "TemplateStr":
        prefix = "f" if isinstance(node, ast.JoinedStr) else "t"
        return ast.Name(f'{prefix}"{_parts(node, depth)}"')
    earlier = len(numbers)
    fields = {name: _blanked(_shown(node, name), depth + 1, numbers) for name in node._fields}
    if isinstance(node, _DISPLAYS):
        _hide(numbers[earlier:], _MAX_IN_A_DISPLAY)
    if isinstance(node, ast.Subscript) and (key := _key(node)):
        fields["slice"] = ast.Name(f'"{key}"')
    return ast.copy_location(type(node)(**fields), node)


def _shown(node: ast.AST, field: str) -> object:
    value = getattr(node, field, None)
    if isinstance(value, list) and field in (*_BLOCKS, "decorator_list"):
        return []
    return value[:_MAX_ITEMS] if value and field in ("elts", "keys", "values") else value


def _key(subscript: ast.Subscript) -> str | None:
    """As in `order["price"]`. What `Literal["gold"]` holds is a value."""
    key = subscript.slice.value if isinstance(subscript.slice, ast.Constant) else None
    name = getattr(subscript.value, "id", None) or getattr(subscript.value, "attr", None)
    is_a_name = isinstance(key, str) and key.isascii() and key.isidentifier()
    return str(key) if is_a_name and name != "Literal" else None


def _constant(value: object) -> str:
    if isinstance(value, str | bytes):
        return f'{"b" if isinstance(value, bytes) else ""}"{HOLE if value else ""}"'
    if isinstance(value, int | float | complex):
        size = abs(value)  # a fraction with many digits, such as a coordinate, says as much as a large number
        return repr(value) if size <= _MAX_NUMBER and float(f"{size:.3g}") == size else HOLE
    return "None" if value is None else "..."


def _parts(string: Any, depth: int) -> str:
    """The inside of an f-string or a t-string, or of a format in one."""
    text = ""
    for part in string.values[:_MAX_ITEMS]:
        if isinstance(part, ast.Constant):
            text += HOLE if part.value else ""
            continue
        conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
        spec = f":{_parts(part.format_spec, depth + 1)}" if part.format_spec else ""
        text += f"{{{_text(part.value, depth + 1)}{conversion}{spec}}}"
    return text
