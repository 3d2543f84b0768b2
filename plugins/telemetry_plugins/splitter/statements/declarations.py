"""The web routes and background tasks that the program spells out where it declares them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from types import CodeType

from ..template import HOLE, Template
from ..trust import Module, Trust
from .expressions import Call, Scope, as_call, leading_items, literal
from .sources import keywords_of
from .texts import Reader

_DECLARE_A_ROUTE = frozenset(
    {
        "APIRouter", "Blueprint", "Mount", "Route", "WebSocketRoute", "add_api_route", "add_route",
        "add_url_rule", "add_websocket_route", "api_route", "include_router", "mount", "path", "re_path",
        "register_blueprint", "route", "websocket",
    }
)  # fmt: skip
_VERBS = frozenset({"delete", "get", "head", "options", "patch", "post", "put"})
_DECLARE_A_ROUTE |= {f"add_{each}" for each in (*_VERBS, "resource", "subapp", "view")}  # of aiohttp
_KEYWORDS = ("path", "prefix", "route", "rule", "url_prefix")
_LEADING_ARGUMENTS = {"Blueprint": 0, "add_route": 2, "route": 2}  # aiohttp takes the method first
_ANCHORS = re.compile(r"^\^|(\$|\\Z)$")
_REGEX_TOKEN = re.compile(r"\(\?P(?P<name><\w+>)|\\.|\[(?:\\.|[^\]\\])*\]|.", re.DOTALL)

Segments = tuple[str, ...]


def spelled_route(route: str, modules: Iterable[Module]) -> str:
    """`route` as the declarations write it, with a hole for each segment that none accounts for."""
    route = _plain(route)
    segments, declared = _segments(route), set[Segments]()
    for module in modules:
        declared.update(_routes_declared_in(module, segments))
        if HOLE not in "".join(_cover(segments, declared)):
            break
    slashes = "/" * route.startswith("/"), "/" * (route.endswith("/") and bool(segments))
    return "/".join(_cover(segments, declared)).join(slashes)


def _cover(segments: Segments, declared: set[Segments]) -> Segments:
    """A route is its own declaration, after the prefixes of the routers that it hangs from."""
    if not segments:
        return ()
    endings = sorted(piece for piece in declared if _ends(segments, piece))
    best = max(endings, key=lambda piece: (len(piece), -"".join(piece).count(HOLE)), default=(HOLE,))
    return _cover(segments[: -len(best)], declared) + best


def _ends(segments: Segments, piece: Segments) -> bool:
    if not 0 < len(piece) <= len(segments):
        return False
    pairs = zip(piece[::-1], segments[::-1], strict=False)
    return all(Template.from_rendered(written).fits(actual) for written, actual in pairs)


def _plain(route: str) -> str:
    """A regular expression without its anchors, and with each named group reduced to its name."""
    kept, depth = [], 0
    for token in _REGEX_TOKEN.finditer(_ANCHORS.sub("", route)):
        if depth:
            depth += token[0].startswith("(") - (token[0] == ")")
        else:
            kept.append(token["name"] or token[0])
            depth = 1 if token["name"] else 0
    return "".join(kept)


def _segments(route: str) -> Segments:
    return tuple(filter(None, route.split("/")))


def _routes_declared_in(module: Module, segments: Segments) -> Iterator[Segments]:
    for code in filter(_may_declare_a_route, module.codes()):
        texts = [constant for constant in code.co_consts if type(constant) is str]
        if any(segment in text for text in texts for segment in segments):  # decoding is what costs time
            for call in Scope(module, code).calls():
                yield from routes_declared_by(call)


def routes_declared_by(call: Call) -> Iterator[Segments]:
    """The route or the prefix that a call spells out, if it declares one."""
    if _declares_a_route(call) and _may_declare_a_route(call.site.scope.code):
        keywords = keywords_of(call)
        leading = call.arguments[: _LEADING_ARGUMENTS.get(call.name, 1)]
        for value in (*leading, *map(keywords.get, _KEYWORDS)):
            yield from (_segments(_plain(text.render())) for text in Reader().messages(value or ()))


def _may_declare_a_route(code: CodeType) -> bool:
    return not (_DECLARE_A_ROUTE | _VERBS).isdisjoint(code.co_names) or _has_a_router(code)


def _has_a_router(code: CodeType) -> bool:
    """`register` is too common a name to count anywhere but beside a router, as of Django REST framework."""
    return any(name.lower().endswith("router") for name in code.co_names)


def _declares_a_route(call: Call) -> bool:
    """`get` must decorate a function: a client's `get` takes a concrete path."""
    if call.name in ("path", "mount") or (call.name == "register" and _has_a_router(call.site.scope.code)):
        return len(call.arguments) + len(call.keywords) > 1  # it has a handler
    if call.name not in _VERBS:
        return call.name in _DECLARE_A_ROUTE
    if len(call.arguments) > 1 and "web" in call.site.scope.code.co_names:
        return True  # aiohttp's `web.get(path, handler)`
    callers = filter(None, map(as_call, call.site.users()))
    return any(call.site in caller.callee for caller in callers)


_DECLARE_A_TASK = frozenset({"shared_task", "task"})
_MAX_DEPTH = 20


def spelled_task(name: str | None, function: str, trust: Trust) -> str | None:
    """`name` if the module of `function` declares a task with that literal, else `function` if it exists."""
    parts = function.split(".", _MAX_DEPTH)
    for cut in range(len(parts) - 1, 0, -1):
        module, qualname = trust.module(".".join(parts[:cut])), ".".join(parts[cut:])
        if module is not None and qualname in module.by_qualname:
            if name and name != function and name in tasks_declared_in(module):
                return name
            return f"{module.name}.{qualname}"
    return None


def tasks_declared_in(module: Module) -> Iterator[str]:
    for code in module.codes():
        if _DECLARE_A_TASK.isdisjoint((*code.co_names, *code.co_varnames)):
            continue
        for call in Scope(module, code).calls():
            if call.name in _DECLARE_A_TASK:
                texts = (text.render() for text in Reader().messages(keywords_of(call).get("name", ())))
                yield from (text for text in texts if text in code.co_consts)


def has_the_list(scope: Scope, parts: tuple[str | None, ...]) -> bool:
    """Whether this code spells out a list or a tuple with these literals. None stands for any item."""
    for items in lists_in(scope):
        pairs = zip(items, parts, strict=False)
        if len(items) == len(parts) and all(part is None or item == part for item, part in pairs):
            return True
    return False


def lists_in(scope: Scope) -> Iterator[tuple[str | None, ...]]:
    """The lists and tuples that this code spells out, with None for each item that is no literal."""
    for display in (*scope.find("sequence"), *scope.find("const")):
        yield tuple(map(literal, leading_items((display,))))
