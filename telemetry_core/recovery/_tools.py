"""The tool runner: every call in a reply gets a result, saved as soon as it is there.

A tool is the app's code, sync or async. It is called so that it can neither hold up nor end the agent.
"""

import asyncio
import contextvars
import inspect
import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from copy import deepcopy
from functools import partial
from subprocess import CalledProcessError
from typing import Any, Literal, NamedTuple, TypeVar

from .. import log
from .._base import peek
from .._capture import Event, Safe
from .._capture.sites import definition_site
from ..errors import (
    InvalidOptions,
    ShellError,
    code_of,
    format_error,
    format_validation_error,
    is_abort,
    messages,
)
from ..errors._formatting import cut_the_middle
from ._events import PermissionDecided, ToolCompleted, ToolFailed
from ._history import Turn
from ._repairs import drop_repeated_calls
from ._results import answer_type, answering_item, as_json, content_of, result_entry
from ._shapes import (
    Entry,
    ToolCall,
    as_plain,
    blocks,
    editable,
    is_hosted,
    speaker,
    tool_calls,
    tool_results,
    why_damaged,
    why_unknown,
)

_DISCARDED = ("refusal", "schema_enforcement_failed")
_UNFINISHED = ("max_tokens", "model_context_window_exceeded", None)
"""The stop reason is still null if the stream ended early, which the SDK does not take for an error."""
_INDEPENDENT_ITEMS = ("function_call", "custom_tool_call", "mcp_approval_request")
_Name = TypeVar("_Name", bound=str | Safe)
_ErrorType = Literal[
    "exception", "invalid_arguments", "not_saved", "permission_denied", "skipped", "timeout", "unknown_tool"
]
_MAX_WRAPPERS = 20


class _Failed(Exception):
    def __init__(self, error_type: _ErrorType, message: str) -> None:
        self.error_type, self.message = error_type, message


class _Reply:
    """The calls in a reply that are ours to answer, and what they share.

    It is made from a message, an item, a list of items, or a response that has them as its `output`.
    """

    def __init__(self, turn: Turn, reply: Any) -> None:
        self.turn = turn
        self.asking = asyncio.Lock()
        parts = getattr(reply, "output", reply) if getattr(reply, "object", None) == "response" else reply
        entries = [as_plain(part) for part in (parts if isinstance(parts, list | tuple) else [parts])]
        for entry in entries:
            if problem := why_damaged(entry) or why_unknown(entry):
                raise InvalidOptions(f"the reply {problem}")
        answered = {call_id for entry in entries for call_id, _ in tool_results(entry)}
        distinct = drop_repeated_calls(list(map(editable, entries)), Counter())
        self.calls = [
            call
            for entry in distinct
            for call in tool_calls(entry)
            if call.id not in answered and not is_hosted(call.source)
        ]
        self.cut_off = {id(part) for entry in distinct for part in _cut_off_parts(entry)}

    def failure(self, error_type: _ErrorType, text: messages.Message) -> _Failed:
        return _Failed(error_type, text.text(False, self.turn.conversation.wording))

    def still_to_run(self) -> list[ToolCall]:
        """The calls that have no result yet. Our "outcome unknown" is none."""
        sought, answered = {call.id for call in self.calls}, set()
        for entry in filter(speaker, reversed(self.turn.conversation.messages)):
            if not sought:
                break
            sought -= {call.id for call in tool_calls(entry)}
            if not entry.get("is_meta"):
                answered |= sought & {call_id for call_id, _ in tool_results(entry)}
        if sought:
            raise InvalidOptions("save the reply before its tools run, or their results would be dropped")
        return [call for call in self.calls if call.id not in answered]


def _sequence_of(call: ToolCall) -> str | None:
    """Calls that build on one another share this: those of one toolset, or those of built-in tools."""
    is_built_in = call.shape == "item" and call.source["type"] not in _INDEPENDENT_ITEMS
    return "built-in" if is_built_in else call.source.get("toolset_name")


def _cut_off_parts(entry: Entry) -> list[Entry]:
    """A stream's SDK makes arguments of however much it has received, so they can look whole."""
    is_announcement = entry.get("status") == "in_progress" and not entry.get("arguments")
    if entry.get("status") == "incomplete" or (is_announcement and entry.get("type") in _INDEPENDENT_ITEMS):
        return [entry]
    stop = entry.get("stop_reason", "")
    if stop in _DISCARDED:
        return blocks(entry)
    return blocks(entry)[-1:] if stop in _UNFINISHED else []


class ErrorResult(NamedTuple):
    """Return this from a tool that ran, and whose answer is an error."""

    message: str
    code: str | None = None


class ToolRunner:
    """Runs a model's tool calls, and saves a result for each one even if the tool fails.

        await ToolRunner({"add": lambda a, b: a + b}).run(turn, reply)

    Tools are functions, sync or async, that take the call's arguments as keywords.
    A tool's name stays on the machine, unless you attest it: `{Safe("add"): add}`.
    A tool's entry in `validators`, such as a pydantic `model_validate`, sees them first and may raise.
    A mapping that it returns replaces the arguments. A model converts those that were given.
    A tool in `needs_permission` runs only if `ask(name, arguments)` returns True. Without `ask` it is denied.
    A tool returns text, content blocks such as images, or data, which becomes JSON.
    `shorten` cuts the middle out of a text past 10,000 characters. Pass a function of your own, or None.
    With `parallel=False`, calls run in the order in which the model made them, until one fails.
    No tool runs while the conversation cannot be saved.
    A sync tool runs in a thread of its own. A timeout cannot stop it, but nothing waits for it.
    """

    def __init__(
        self,
        tools: Mapping[_Name, Callable[..., Any]],
        *,
        validators: Mapping[str, Callable[[dict[str, Any]], object]] | None = None,
        timeout: float | None = 120,
        needs_permission: Collection[str | Safe] = (),
        ask: Callable[[str, dict[str, Any]], Any] | None = None,
        parallel: bool = True,
        shorten: Callable[[str], str] | None = cut_the_middle,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise InvalidOptions("timeout is a number of seconds above 0, or None for no limit")
        self._tools = {_plain(name): tool for name, tool in tools.items()}
        self._attested = {_plain(name): name for name in tools if isinstance(name, Safe)}
        self._validators = {_plain(name): validate for name, validate in (validators or {}).items()}
        self._needs_permission = needs_permission
        if unknown := sorted({*map(_plain, needs_permission), *self._validators} - {*self._tools}):
            raise InvalidOptions(
                f"'{unknown[0]}' is not a tool, so the one that was meant would go unguarded"
            )
        self._timeout = timeout
        self._ask = ask
        self._parallel = parallel
        self._shorten = shorten or str

    async def run(self, turn: Turn, message: Any) -> int:
        """Run the calls of a saved reply: a message, an item or a list of items. Returns their number."""
        turn.raise_if_aborted()
        reply = _Reply(turn, message)
        calls = reply.still_to_run()

        async def in_order(some: list[ToolCall]) -> None:
            broken = set()
            for call in some:
                sequence = _sequence_of(call) if self._parallel else "all"
                if not await self._answer(reply, call, skip=sequence in broken) and sequence:
                    broken.add(sequence)

        # Clicks, commands and patches build on one another. Calls that share an id have only their order.
        are_distinct = len({call.id for call in reply.calls}) == len(reply.calls)
        is_parallel = self._parallel and are_distinct and not any(map(_sequence_of, reply.calls))
        try:
            async with asyncio.TaskGroup() as group:
                for some in [[call] for call in calls] if is_parallel else [calls]:
                    group.create_task(in_order(some))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from failures.exceptions[0].__cause__
        return len(reply.calls)

    async def _answer(self, reply: _Reply, call: ToolCall, *, skip: bool) -> bool:
        """Returns whether the call succeeded."""
        turn = reply.turn
        turn.raise_if_aborted()
        event: ToolCompleted | ToolFailed
        try:
            if id(call.source) in reply.cut_off:
                raise reply.failure("invalid_arguments", messages.CALL_CUT_OFF)
            if skip:
                raise reply.failure("skipped", messages.CALL_SKIPPED)
            if not await turn.conversation.catch_up():  # after a crash, the model would make the call again
                raise reply.failure("not_saved", messages.CALL_NOT_SAVED)
            entry, event = self._completed(call, await self._call(reply, call))
        except _Failed as failure:
            event = ToolFailed(call.id, call.name, failure.error_type, failure.message)
            entry = _error_entry(call, {"type": event.error_type, "message": self._shorten(event.message)})
            self._log(self._name_of(call), failure)
        await turn.conversation.append(entry)
        turn.emit(event)
        return isinstance(event, ToolCompleted) and not event.is_error

    def _log(self, name: str, failure: _Failed) -> None:
        """Even a registered name may be data, as when an MCP server lists it. So we never attest one."""
        # What a model gets wrong is no fault of the program.
        level = "error" if failure.error_type in ("exception", "timeout") else "warning"
        annotate = None
        if failure.error_type == "timeout":
            # Its stack need not show the tool. Without this, all tools that hang would be one bug.
            annotate = partial(_report_at_definition, self._tools[name])
        with log.context(tool=self._attested.get(name, name), error_type=Safe(failure.error_type)):
            log.emit(level, Safe("a tool failed"), failure.__cause__, {}, sys._getframe(), annotate)

    def _name_of(self, call: ToolCall) -> str:
        """A member of a toolset or a namespace is looked up as `family.name` first."""
        family = call.source.get("toolset_name") or call.source.get("namespace")
        return full if family and (full := f"{family}.{call.name}") in self._tools else call.name

    async def _call(self, reply: _Reply, call: ToolCall) -> Any:
        wording, name = reply.turn.conversation.wording, self._name_of(call)
        if answer_type(call) == "mcp_approval_response":  # the provider runs this tool, if we let it
            remote_name = f"{call.source.get('server_label')}.{call.name}"
            arguments = _arguments(call, lambda **given: None, None)
            await self._require_permission(reply, call, remote_name, arguments)
            return ""
        if (tool := self._tools.get(name)) is None:
            raise _Failed("unknown_tool", f"There is no such tool. Use one of: {', '.join(self._tools)}.")
        arguments = _arguments(call, tool, self._validators.get(name))
        if checks := call.source.get("pending_safety_checks"):
            await self._require_permission(reply, call, name, arguments | {"pending_safety_checks": checks})
        elif name in map(_plain, self._needs_permission):
            await self._require_permission(reply, call, name, arguments)
        try:
            async with asyncio.timeout(self._timeout) as limit:
                return await invoke(tool, **arguments)
        except (ShellError, CalledProcessError) as error:
            return ErrorResult(format_error(error, wording))
        except Exception as error:
            if is_abort(error):
                raise
            if limit.expired():
                raise reply.failure("timeout", messages.TOOL_TIMED_OUT) from error
            raise _Failed("exception", f"{type(error).__name__}: {format_error(error, wording)}") from error

    async def _require_permission(
        self, reply: _Reply, call: ToolCall, name: str, arguments: dict[str, Any]
    ) -> None:
        async with reply.asking:  # one question at a time
            allow = self._ask is not None and await invoke(self._ask, name, arguments) is True
        source = "policy" if self._ask is None else "user"
        reply.turn.emit(PermissionDecided(call.id, call.name, allow, source))
        reply.turn.raise_if_aborted()
        if not allow:
            raise reply.failure("permission_denied", messages.TOOL_DENIED)

    def _completed(self, call: ToolCall, result: Any) -> tuple[Entry, ToolCompleted]:
        if isinstance(result, ErrorResult):
            entry = _error_entry(call, {"message": self._shorten(str(result.message)), "code": result.code})
            return entry, ToolCompleted(call.id, call.name, True, result.code)
        code = code_of({"data": result.get("data")}) if isinstance(result, Mapping) else None
        if call.shape == "item" and isinstance(result, dict) and result.get("type") == answer_type(call):
            entry = answering_item(call, json.loads(as_json(result)))
        else:
            entry = result_entry(call, content_of(result), is_error=code is not None, shorten=self._shorten)
        return entry, ToolCompleted(call.id, call.name, code is not None, code)


def _plain(name: str | Safe) -> str:
    return str(name) if isinstance(name, Safe) else name


def _arguments(
    call: ToolCall, tool: Callable[..., Any], validate: Callable[..., object] | None
) -> dict[str, Any]:
    try:
        given = call.arguments or {}
        arguments = json.loads(given) if isinstance(given, str) else deepcopy(given)
        if validate is not None:
            arguments = _converted(arguments, validate(arguments))
        inspect.signature(tool).bind(**arguments)
    except Exception as error:
        raise _Failed("invalid_arguments", format_validation_error(call.name, error)) from error
    return dict(arguments)


def _converted(arguments: Mapping[str, Any], validated: Any) -> Mapping[str, Any]:
    """The arguments as the validator converted them. Otherwise "false" would reach the tool as a string."""
    if not hasattr(validated, "model_dump"):
        return validated if isinstance(validated, Mapping) else arguments
    values = validated.model_dump(exclude_unset=True)
    values |= validated.model_dump(exclude_unset=True, by_alias=True)
    return {name: values.get(name, given) for name, given in arguments.items()}


def _error_entry(call: ToolCall, error: dict[str, Any]) -> Entry:
    return result_entry(call, as_json({"error": error}), is_error=True)


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The function's own exit or cancellation is a failure of that function."""
    call = partial(function, *args, **kwargs)
    try:
        result = call() if inspect.iscoroutinefunction(function) else await _in_a_thread(call)
        return await result if inspect.isawaitable(result) else result
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) is not None and task.cancelling():
            raise
        raise RuntimeError(f"the function raised {error!r}") from error


def _report_at_definition(function: object, event: Event) -> None:
    """Place the event where the code behind a callable begins, beneath any decorators and partials."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(function, partial):
            function = function.func
        elif (wrapped := peek(function, "__wrapped__")) is not None:
            function = wrapped
        elif inspect.ismethod(function):
            function = function.__func__
        elif inspect.isfunction(function):
            event.reported_site = definition_site(function)
            return
        else:
            function = peek(type(function), "__call__")


def _in_a_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
    """A daemon thread of its own. Hung calls would fill a pool, and Python waits for a pool at exit."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(call())
        except (SystemExit, StopIteration) as error:  # a future cannot carry these
            failure = RuntimeError(f"the function raised {error!r}")
            failure.__cause__ = error
            outcome.set_exception(failure)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="tool", daemon=True).start()
    return asyncio.wrap_future(outcome)
