"""The fields that `log.context()` adds to events: those logged in its block, and those of what escapes it.

By the time an exception is logged, the blocks that it came through have ended. So each notes its fields for
the exception on the way out.
"""

from __future__ import annotations

import sys
from contextvars import ContextVar

from .._base import TRACEBACK, ignoring
from .._system.threads import threads
from .duplicates import ExceptionTable, reporter_of
from .sites import Site, call_site
from .values import snapshot_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any

    from .event import Event

CALLERS = 3
"""How many frames of a call are kept, so that a literal can be followed through a logging helper."""
_MAX_REPORTERS = 8


class Fields:
    """Plain data by key. `attested` has the keys that were `Safe`, each with the statement that named it."""

    __slots__ = ("attested", "values")

    def __init__(self, values: dict[str, Any], attested: tuple[tuple[str, Site], ...] = ()) -> None:
        self.values = values
        self.attested = attested

    def over(self, other: Fields | None) -> Fields:
        """Both together. A key that this one has takes neither value nor attestation from `other`."""
        if other is None:
            return self
        inherited = tuple(pair for pair in other.attested if pair[0] not in self.values)
        return Fields(other.values | self.values, self.attested + inherited)

    def add_to(self, event: Event) -> None:
        whole = Fields(event.fields, event.attested).over(self)
        event.fields, event.attested = whole.values, whole.attested


class Scope:
    """One entry into a block. Its `fields` include those of the blocks around it."""

    __slots__ = ("block", "fields", "outer")

    def __init__(self, block: context, fields: Fields, outer: Scope | None) -> None:
        self.block = block
        self.fields: Fields = fields.over(outer.fields if outer else None)
        self.outer = outer

    def lies_within(self, other: Scope) -> bool:
        scope: Scope | None = self
        while scope is not None and scope is not other:
            scope = scope.outer
        return scope is other


class _Escape:
    """How an exception left a block."""

    __slots__ = ("fields", "logged_by", "scope", "step", "thread")

    def __init__(self, scope: Scope, traceback: TracebackType) -> None:
        self.scope = scope
        self.fields = scope.fields
        self.step = _step(traceback)
        self.thread = threads.get_ident()
        self.logged_by: tuple[object, ...] = ()


current_scope: ContextVar[Scope | None] = ContextVar("telemetry_scope", default=None)
_escapes = ExceptionTable()


class context:
    """Add fields to every event that is logged inside the block, and to any error that escapes it.

    Threads and tasks stay apart. For example:

        with log.context(order=order.id, plan=Safe("pro")):
            charge(order)
    """

    def __init__(self, /, **fields: object) -> None:
        keys = snapshot_fields(fields)
        site = call_site(sys._getframe(1) if keys else None, CALLERS)
        self._fields = Fields(fields, tuple((key, site) for key in keys))

    def __enter__(self) -> None:
        # Nothing is kept on self, which threads and tasks may share.
        current_scope.set(Scope(self, self._fields, current_scope.get()))

    def __exit__(self, cls: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        scope = current_scope.get()
        while scope is not None and scope.block is not self:
            scope = scope.outer
        if scope is None:
            return
        current_scope.set(scope.outer)  # reset() would raise for a generator that ends in another context
        if error is not None and traceback is not None:
            with ignoring(RecursionError, MemoryError):
                _note_escape(error, scope, traceback)


def add_context(event: Event) -> None:
    """Add the fields of the open blocks, and of the blocks that the exceptions of an event have escaped from.

    Where two differ, the block further in wins, and else the open one, or that of the earlier exception.
    """
    scope = current_scope.get()
    for info in event.all_exceptions:
        error = info.live
        if error is None or (escape := _escape_of(error)) is None:
            continue
        reporter = reporter_of(event)
        if reporter in escape.logged_by:  # the same object has been raised anew
            _escapes.set(error, None)
            continue
        escape.logged_by = (*escape.logged_by[-_MAX_REPORTERS:], reporter)
        fields = escape.fields
        if scope is not None and escape.thread == threads.get_ident() and not escape.scope.lies_within(scope):
            fields = scope.fields.over(fields)
        fields.add_to(event)
    if scope is not None:
        scope.fields.add_to(event)


def _note_escape(error: BaseException, scope: Scope, traceback: TracebackType) -> None:
    earlier, escape = _escape_of(error), _Escape(scope, traceback)
    if earlier is not None and earlier.scope.lies_within(scope):
        return
    if earlier is not None and earlier.thread != escape.thread and not earlier.logged_by:  # from a pool
        escape.fields = earlier.fields.over(scope.fields)
    _escapes.set(error, escape)


def _escape_of(error: BaseException) -> _Escape | None:
    """None if the exception has been given a new traceback since."""
    escape: _Escape | None = _escapes.get(error)
    if escape is None:
        return None
    entry = TRACEBACK(error)
    while entry is not None:
        if _step(entry) == escape.step:
            return escape
        entry = entry.tb_next
    return None


def _step(entry: TracebackType) -> tuple[int, int]:
    return id(entry.tb_frame.f_code), entry.tb_lasti
