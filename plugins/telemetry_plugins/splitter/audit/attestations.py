"""Where the author vouches for a value. What leaves is data, so the expression is shown, for a review."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from telemetry_core import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as AttestedError

from .app import App, Finding

_OF_A_HOOK = ("grouped_by", "tagged")
_SET_A_FIELD = ("set_context", "set_extra", "set_tag", "set_tags", "set_user")
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def attestations_in(app: App, mask: Callable[[str], str]) -> Iterator[Finding]:
    names = app.names_for("Safe", AttestedError.__name__, *_OF_A_HOOK)
    for module in app.modules.values():
        mentioned = (code.co_names + code.co_varnames + code.co_cellvars for code in module.codes())
        if not all(map(names.isdisjoint, mentioned)):
            for path in _paths(app.tree(module), names):
                place = ".".join([module.name, *(n.name for n in path if isinstance(n, _DEFINITIONS))])
                text = _with_its_key(path)
                masked = _masked(path[-1], text, mask)
                yield Finding("attested", place, masked)
                if masked != text:
                    yield Finding("secret", place, masked)


def _paths(tree: ast.AST, names: set[str]) -> Iterator[list[ast.AST]]:
    """The way down to each call that attests."""
    waiting = [[tree]]
    while waiting:
        *outer, node = path = waiting.pop()
        if isinstance(node, ast.Call) and _name(node.func) not in ("isinstance", "issubclass"):
            used = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]  # as by `map`
            if _name(node.func) == "__init__":
                used += [base for each in outer if isinstance(each, ast.ClassDef) for base in each.bases]
            if not names.isdisjoint(map(_name, used)):
                yield path
        waiting += ([*path, child] for child in ast.iter_child_nodes(node))


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _with_its_key(path: list[ast.AST]) -> str:
    """The key of an attested field leaves too."""
    *outer, parent, call = path
    for node in (*outer, parent):
        if isinstance(node, ast.Call) and _name(node.func) in _SET_A_FIELD:
            return ast.unparse(node)
    if isinstance(parent, ast.Dict):
        for key, value in zip(parent.keys, parent.values, strict=True):
            if key and value is call:
                return f"{ast.unparse(key)}: {ast.unparse(call)}"
    return ast.unparse(parent if isinstance(parent, ast.keyword) else call)


def _masked(call: ast.AST, text: str, mask: Callable[[str], str]) -> str:
    """Only literals are masked, since a mask on the whole would hide what `token=Safe(x)` attests."""
    for node in ast.walk(call):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = text.replace(repr(node.value)[1:-1], repr(mask(node.value))[1:-1])
    return text
