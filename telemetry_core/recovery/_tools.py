"""The tool runner: every call gets a result, saved as soon as it is there."""

import asyncio
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from subprocess import CalledProcessError
from typing import Any, NamedTuple

from .. import log
from .._capture import Safe
from ..errors import (
    InvalidOptions,
    ShellError,
    code_of,
    format_error,
    format_validation_error,
    is_abort,
    message_of,
    messages,
)
from ._shapes import ToolCall, as_plain, result_entry, tool_calls
from ._turns import PermissionDecided, ToolCompleted, ToolFailed, Turn


class ErrorResult(NamedTuple):
    """Return this from a tool that ran, and whose answer is an error."""

    message: str
    code: str | None = None


class _Failed(Exception):
    def __init__(self, error_type: str, message: str) -> None:
        self.error_type, self.message = error_type, message


class ToolRunner:
    """Runs a model's tool calls, and saves a result for each one even if the tool fails.

        await ToolRunner({"add": lambda a, b: a + b}).run(turn, reply)

    Tools are functions, sync or async, that take the call's arguments as keywords.
    A tool's entry in `validators`, such as a pydantic `model_validate`, sees them first and may raise.
    A mapping that it returns replaces the arguments. A model converts those that were given.
    A tool in `needs_permission` runs only if `ask(name, arguments)` returns True. Without `ask` it is denied.
    A sync tool runs in a thread, which a timeout cannot stop.
    """

    def __init__(
        self,
        tools: Mapping[str, Callable[..., Any]],
        *,
        validators: Mapping[str, Callable[[dict[str, Any]], object]] | None = None,
        timeout: float | None = 120,
        needs_permission: Collection[str] = (),
        ask: Callable[[str, dict[str, Any]], Any] | None = None,
    ) -> None:
        if unknown := sorted({*needs_permission, *(validators or ())} - {*tools}):
            raise InvalidOptions(
                f"'{unknown[0]}' is not a tool, so the one that was meant would go unguarded"
            )
        self._tools = dict(tools)
        self._validators = validators or {}
        self._timeout = timeout
        self._needs_permission = needs_permission
        self._ask = ask
        self._asking = asyncio.Lock()

    async def run(self, turn: Turn, message: Any) -> int:
        """Run the calls of a saved assistant message in parallel. Returns how many there were."""
        turn.raise_if_aborted()
        calls = tool_calls(as_plain(message))
        try:
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    group.create_task(self._answer(turn, call))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from failures.exceptions[0].__cause__
        return len(calls)

    async def _answer(self, turn: Turn, call: ToolCall) -> None:
        event: ToolCompleted | ToolFailed
        try:
            content, event = _completed(call, await self._call(turn, call))
        except _Failed as failure:
            event = ToolFailed(call.id, call.name, failure.error_type, failure.message)
            content = json.dumps(
                {"error": {"type": event.error_type, "message": event.message}}, ensure_ascii=False
            )
            # What a model gets wrong is no fault of the program, and a name that it made up is data.
            write = log.error if event.error_type in ("exception", "timeout") else log.warning
            name = Safe(call.name) if call.name in self._tools else call.name
            write("a tool failed", exc=failure.__cause__, tool=name, error_type=Safe(event.error_type))
        is_error = isinstance(event, ToolFailed) or event.is_error
        await turn.conversation.append(result_entry(call, content, is_error=is_error))
        turn.emit(event)

    async def _call(self, turn: Turn, call: ToolCall) -> Any:
        wording = turn.conversation.wording
        if (tool := self._tools.get(call.name)) is None:
            raise _Failed("unknown_tool", f"There is no such tool. Use one of: {', '.join(self._tools)}.")
        arguments = _arguments(call, tool, self._validators.get(call.name))
        if call.name in self._needs_permission and not await self._is_allowed(turn, call, arguments):
            raise _Failed("permission_denied", messages.TOOL_DENIED.text(False, wording))
        try:
            async with asyncio.timeout(self._timeout) as limit:
                return await _invoke(tool, **arguments)
        except (ShellError, CalledProcessError) as error:
            return ErrorResult(format_error(error, wording))
        except Exception as error:
            if is_abort(error):
                raise
            if limit.expired():
                raise _Failed("timeout", messages.TOOL_TIMED_OUT.text(False, wording)) from error
            raise _Failed("exception", f"{type(error).__name__}: {format_error(error, wording)}") from error

    async def _is_allowed(self, turn: Turn, call: ToolCall, arguments: dict[str, Any]) -> bool:
        async with self._asking:  # one question at a time
            allow = self._ask is not None and await _invoke(self._ask, call.name, arguments) is True
        turn.emit(PermissionDecided(call.id, call.name, allow, "policy" if self._ask is None else "user"))
        return allow


async def _invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A tool's own exit or cancellation is a failure of that tool, and not the end of the agent."""

    def in_a_thread() -> Any:
        try:
            return function(*args, **kwargs)
        except (SystemExit, StopIteration) as error:  # a future cannot carry these
            raise RuntimeError(f"the tool raised {error!r}") from error

    try:
        is_async = inspect.iscoroutinefunction(function)
        result = function(*args, **kwargs) if is_async else await asyncio.to_thread(in_a_thread)
        return await result if inspect.isawaitable(result) else result
    except (SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) is not None and task.cancelling():
            raise
        raise RuntimeError(f"the tool raised {error!r}") from error


def _arguments(
    call: ToolCall, tool: Callable[..., Any], validate: Callable[..., object] | None
) -> dict[str, Any]:
    try:
        arguments = (
            json.loads(call.arguments or "{}") if isinstance(call.arguments, str) else call.arguments or {}
        )
        if validate is not None:
            arguments = _converted(arguments, validate(arguments))
        inspect.signature(tool).bind(**arguments)
    except Exception as error:
        raise _Failed("invalid_arguments", format_validation_error(call.name, error)) from error
    return dict(arguments)


def _converted(arguments: Mapping[str, Any], validated: Any) -> Mapping[str, Any]:
    """Or "false" would pass as a boolean, and reach the tool as a string that is true."""
    if not hasattr(validated, "model_dump"):
        return validated if isinstance(validated, Mapping) else arguments
    values = validated.model_dump(exclude_unset=True)
    values |= validated.model_dump(exclude_unset=True, by_alias=True)
    return {name: values.get(name, given) for name, given in arguments.items()}


def _completed(call: ToolCall, result: Any) -> tuple[str, ToolCompleted]:
    if isinstance(result, ErrorResult):
        content = json.dumps({"error": result._asdict()}, ensure_ascii=False)
        return content, ToolCompleted(call.id, call.name, True, result.code)
    code = code_of({"data": result.get("data")}) if isinstance(result, Mapping) else None
    try:
        content = (
            result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=message_of)
        )
    except (TypeError, ValueError):  # keys that JSON cannot hold, or a cycle
        content = message_of(result)
    return content, ToolCompleted(call.id, call.name, code is not None, code)
