"""List all of the app's own text that can leave, for `telemetry audit`. Nothing is imported or run.

The readers in `statements` find every template, as they do for a real failure. A failure also brings its
stack and its exception's class. `app` works those out from the code, and in doubt more is listed.
A statement whose text comes from a parameter is read again for each call that may run its function.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from telemetry_core.config import Config

from ..statements.bytecode import is_too_large
from ..statements.declarations import lists_in, routes_declared_by, tasks_declared_in
from ..statements.expressions import Call, Expression, Scope, Value, as_call, leading_items, literal, name_of
from ..statements.logged import boundary_names, exception_given_to, logged_by, logger_made_by
from ..statements.raised import Instance, key_of, linked_by, made_by, texts_given_to
from ..statements.sources import LOGGING_METHODS, helpers_of, sources
from ..template import HOLE, Template, percent_template
from .app import FROM_THE_CALLER, NAMED_LIKE_AN_EXCEPTION, App, Classes, Finding, Unknown, definition_of
from .attestations import attestations_in


def findings(config: Config, paths: Sequence[Path], mask: Callable[[str], str]) -> Iterator[Finding]:
    """`paths` are the app's scripts, and the directories in which to look for its packages first.

    Each text is given as `mask` lets it out, and once more as a "secret" if that has changed it.
    """
    app = App(config, paths)
    yield from app.unread
    yield from attestations_in(app, mask)
    texts = set()
    for kind, place, text in Texts(app, with_sdk="sentry_sdk" in config.enable).findings():
        masked = text if kind == "wordless" else mask(text)
        texts.add(Finding(kind, place, masked))
        if masked != text:
            texts.add(Finding("secret", place, masked))
    yield from texts


_MAX_CALLERS = 4
_NAME_A_TRANSACTION = (
    "capture_checkin", "monitor", "set_transaction_name", "start_span", "start_streamed_span",
    "start_transaction",
)  # fmt: skip
_MAY_RAISE_ITS_ARGUMENT = re.compile(r"(^|_)(abort|assert|die|exit|fail|quit|raise|throw|warn)([_A-Z]|$)")

Said = Iterator[tuple[str, str]]
"""The kind of each text, and the text."""


class Texts:
    def __init__(self, app: App, *, with_sdk: bool) -> None:
        self._app = app
        self._with_sdk = with_sdk
        self._classes = Classes(app)
        self._exceptions = self._classes.exceptions()
        self._errors = {cls.__name__ for cls in self._exceptions}
        self._asked: set[object] = set()
        self._exits = app.names_for("exit", "warn")

    def findings(self) -> Iterator[Finding]:
        app = self._app
        for scope, calls in app.calls.items():
            if is_too_large(scope.code):
                yield _found("wordless", scope, "all of this body, which is too large to read")
            for statement in scope.find("raise"):
                yield from self._with_callers(self._raised, [statement])
            for call in calls:
                yield from self._with_callers(self._called, [call.site])
                for segments in routes_declared_by(call):
                    yield from _names("route", scope, [Template.text("/" + "/".join(segments))])
            pops = (call.site for call in calls if call.name == "pop")
            for key in filter(None, map(key_of, (*scope.find("binary"), *pops))):
                yield Finding("key", scope.module.name.partition(".")[0], key)
            if self._with_sdk:
                yield from (_found("fingerprint", scope, text) for text in _fingerprints(scope))
        for call in app.calls_of("boundary"):
            yield from _names("boundary", call.site.scope, boundary_names(call))
        for call in app.calls_of(*_NAME_A_TRANSACTION) if self._with_sdk else ():
            yield from _names("transaction", call.site.scope, boundary_names(call))
        for module in app.modules.values():
            yield from (Finding("task", module.name, name) for name in tasks_declared_in(module))
        for cls in self._exceptions:  # what a class says by itself, whoever raises it
            found = (*made_by((), cls, app).whole, *self._given_to_unknown(cls, None))
            yield from (Finding("message", cls.__module__, template.render()) for template in found)

    def _given_to_unknown(self, cls: type[BaseException], call: Call | None) -> list[Template]:
        """A class that is not the app's own may show any text that reaches it."""
        calls = Instance(cls, call, self._app).calls if issubclass(cls, Unknown) else ()
        return [template for each in calls for template in texts_given_to(each)]

    def _with_callers(self, read: Callable[[Expression], Said], stack: list[Expression]) -> Iterator[Finding]:
        """`stack` has the statement last. A text is listed where its outermost caller stands."""
        statement = stack[0]
        for inner in stack[1:]:
            statement = Scope(inner.scope.module, inner.scope.code, as_call(statement)).at(inner.position)
        said, outermost = list(read(statement)), stack[0].scope
        for kind, text in said:
            if FROM_THE_CALLER not in text:
                yield _found(kind, outermost, text)
        # Many ways can lead to one function with the same question for its callers.
        question = frozenset(text for _, text in said if FROM_THE_CALLER in text)
        if not question or (stack[-1], outermost, question, len(stack)) in self._asked:
            return
        self._asked.add((stack[-1], outermost, question, len(stack)))
        callers = self._app.callers(outermost) if len(stack) <= _MAX_CALLERS else []
        for caller in callers:
            if caller.site not in stack:
                yield from self._with_callers(read, [caller.site, *stack])
        if len(stack) == 1 and not callers:
            alone = Scope(outermost.module, outermost.code).at(statement.position)
            yield from (_found(kind, outermost, text) for kind, text in read(alone))

    def _raised(self, statement: Expression) -> Said:
        yield from self._made(statement.raised(), is_certain=True)
        yield from self._made(linked_by(statement, None))

    def _made(self, exception: Value, *, is_certain: bool = False) -> Said:
        """For an expression that gives an exception, or that may."""
        for source in sources(exception, as_message=False):
            call = as_call(source.expression)
            yield from _parameter(source.expression)
            if call is None or (not is_certain and call.receiver and call.name.islower()):  # a method
                continue
            cls = self._classes.named_by(call.callee)
            wording = made_by(exception, cls, self._app)
            found = list(wording.whole)
            is_a_helper = bool(helpers_of(call))
            if not is_a_helper:
                found += self._given_to_unknown(cls, call)
            yield from _messages(found)
            if is_certain and not found and call.name and (call.arguments or call.keywords):
                yield "wordless", f"raise {_with_holes(call, () if is_a_helper else wording.names)}"
            for member in leading_items(call.arguments[1]) if len(call.arguments) == 2 else ():
                yield from self._made(member) if "Group" in call.name or cls is not Unknown else ()

    def _called(self, site: Expression) -> Said:
        call = as_call(site)
        if call is None or not (call.arguments or call.keywords or call.is_spread):
            return
        name = call.name
        for template in logger_made_by(call):
            if template.is_text and template.render() != site.scope.module.name:
                yield "logger", template.render()
        is_an_error = name in self._errors or NAMED_LIKE_AN_EXCEPTION.search(name)
        if is_an_error and any(map(as_call, site.users())):  # as given to Celery's `retry`
            yield from self._made((site,))
        if name == "throw" and call.arguments:
            yield from self._made(call.arguments[0])
        texts = texts_given_to(call)
        if texts or name in LOGGING_METHODS or name.startswith(("add_", "capture_")):
            yield from self._logged(call)
        for callee in sources(call.callee, as_message=False) if texts else ():
            yield from _parameter(callee.expression)  # the caller may pass a logger's method
        # A library's function can raise what it is given, as click's `fail` does. Libraries are not read.
        if texts and (name in self._exits or _MAY_RAISE_ITS_ARGUMENT.search(name)):
            yield from _messages([] if definition_of(call) else texts)

    def _logged(self, call: Call) -> Said:
        wording = logged_by(call, formats_itself=True)
        # "no row %s" is not listed beside "no row <*>".
        filled = {percent_template(t.render()).render() for t in wording.whole if "%" not in t.render()}
        for template in wording.whole:
            text = template.render()
            if "%" not in text or percent_template(text).render() not in filled:
                yield "message", text
        message_at = 1 if call.name == "log" else 0  # a `log` with one argument is math's
        is_a_log_call = call.name in LOGGING_METHODS and len(call.arguments) > message_at
        if is_a_log_call or wording.names or call.name == "capture_exception" or wording.whole:
            of_the_exception = list(self._made(exception_given_to(call)))
            yield from of_the_exception
            if is_a_log_call and not wording.whole and not of_the_exception:
                yield "wordless", _with_holes(call, wording.names)


def _found(kind: str, scope: Scope, text: str) -> Finding:
    if kind != "wordless" or scope.code is scope.module.code:
        return Finding(kind, scope.module.name, text)
    return Finding(kind, f"{scope.module.name}.{scope.code.co_qualname.replace('.<locals>', '')}", text)


def _parameter(expression: Expression) -> Said:
    """The marker, if that is what an expression is."""
    text = literal((expression,)) or ""
    if FROM_THE_CALLER in text:
        yield "message", text


def _messages(templates: Iterable[Template]) -> Said:
    return (("message", template.render()) for template in templates)


def _names(kind: str, scope: Scope, templates: Iterable[Template]) -> Iterator[Finding]:
    """Such a name is read without its callers."""
    for template in templates:
        if template.is_text and FROM_THE_CALLER not in template.render():
            yield _found(kind, scope, template.render())


def _with_holes(call: Call, names: Iterable[Template]) -> str:
    holes = ", ".join(template.render_names() for template in names)
    return f"{name_of(call.callee)}({holes or '...'})"


def _fingerprints(scope: Scope) -> Iterator[str]:
    """The lists of a function that speaks of a fingerprint."""
    keywords = [tuple(call.keywords) for call in scope.calls()]  # which the compiler keeps as tuples
    lists = list(lists_in(scope))
    words = (scope.code.co_names, scope.code.co_consts, *keywords, *lists)
    if any("fingerprint" in each for each in words):
        for parts in lists:
            if any(parts) and parts not in keywords and "fingerprint" not in parts:
                yield ", ".join(part or HOLE for part in parts)
