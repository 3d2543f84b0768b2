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
from ..errors._formatting import shorten as cut_the_middle
from ..errors.messages import CALL_CUT_OFF
from ._events import PermissionDecided, ToolCompleted, ToolFailed
from ._invoke import invoke
from ._plain import Entry
from ._reply import Reply
from ._results import answer_type, answering_item, content_of, result_entry
from ._shapes import ToolCall
from ._turns import Turn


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
    A tool returns text, content blocks such as images, or data, which becomes JSON.
    `shorten` cuts the middle out of a text past 10,000 characters. Pass a function of your own, or None.
    With `parallel=False`, calls run in the order in which the model made them.
    A sync tool runs in a thread of its own. A timeout cannot stop it, but nothing waits for it.
    """

    def __init__(
        self,
        tools: Mapping[str, Callable[..., Any]],
        *,
        validators: Mapping[str, Callable[[dict[str, Any]], object]] | None = None,
        timeout: float | None = 120,
        needs_permission: Collection[str] = (),
        ask: Callable[[str, dict[str, Any]], Any] | None = None,
        parallel: bool = True,
        shorten: Callable[[str], str] | None = cut_the_middle,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise InvalidOptions("timeout is a number of seconds above 0, or None for no limit")
        if unknown := sorted({*needs_permission, *(validators or ())} - {*tools}):
            raise InvalidOptions(
                f"'{unknown[0]}' is not a tool, so the one that was meant would go unguarded"
            )
        self._tools = dict(tools)
        self._validators = validators or {}
        self._timeout = timeout
        self._needs_permission = needs_permission
        self._ask = ask
        self._parallel = parallel
        self._shorten = shorten or str
        self._asking = asyncio.Lock()

    async def run(self, turn: Turn, message: Any) -> int:
        """Run the calls of a saved reply: a message, an item or a list of items. Returns their number."""
        turn.raise_if_aborted()
        reply = Reply(message)

        async def in_order(some: list[ToolCall]) -> None:
            for call in some:
                turn.raise_if_aborted()
                await self._answer(turn, call, reply.is_cut_off(call))

        is_parallel = self._parallel and reply.may_run_at_once()
        try:
            async with asyncio.TaskGroup() as group:
                for some in [[call] for call in reply.calls] if is_parallel else [reply.calls]:
                    group.create_task(in_order(some))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from failures.exceptions[0].__cause__
        return len(reply.calls)

    async def _answer(self, turn: Turn, call: ToolCall, is_cut_off: bool) -> None:
        event: ToolCompleted | ToolFailed
        try:
            if is_cut_off:
                raise _Failed("invalid_arguments", CALL_CUT_OFF.text(False, turn.conversation.wording))
            entry, event = self._completed(call, await self._call(turn, call))
        except _Failed as failure:
            event = ToolFailed(call.id, call.name, failure.error_type, failure.message)
            entry = _error_entry(call, {"type": event.error_type, "message": self._shorten(event.message)})
            # What a model gets wrong is no fault of the program, and a name that it made up is data.
            write = log.error if event.error_type in ("exception", "timeout") else log.warning
            name = Safe(known) if (known := self._name_of(call)) in self._tools else call.name
            write("a tool failed", exc=failure.__cause__, tool=name, error_type=Safe(event.error_type))
        await turn.conversation.append(entry)
        turn.emit(event)

    def _name_of(self, call: ToolCall) -> str:
        """A member of a toolset or a namespace is looked up as `family.name` first."""
        family = call.source.get("toolset_name") or call.source.get("namespace")
        return full if family and (full := f"{family}.{call.name}") in self._tools else call.name

    async def _call(self, turn: Turn, call: ToolCall) -> Any:
        wording, name = turn.conversation.wording, self._name_of(call)
        if answer_type(call) == "mcp_approval_response":  # the provider runs this tool, if we let it
            remote_name = f"{call.source.get('server_label')}.{call.name}"
            await self._require_permission(
                turn, call, remote_name, _arguments(call, lambda **given: None, None)
            )
            return ""
        if (tool := self._tools.get(name)) is None:
            raise _Failed("unknown_tool", f"There is no such tool. Use one of: {', '.join(self._tools)}.")
        arguments = _arguments(call, tool, self._validators.get(name))
        if checks := call.source.get("pending_safety_checks"):
            await self._require_permission(turn, call, name, arguments | {"pending_safety_checks": checks})
        elif name in self._needs_permission:
            await self._require_permission(turn, call, name, arguments)
        try:
            async with asyncio.timeout(self._timeout) as limit:
                return await invoke(tool, **arguments)
        except (ShellError, CalledProcessError) as error:
            return ErrorResult(format_error(error, wording))
        except Exception as error:
            if is_abort(error):
                raise
            if limit.expired():
                raise _Failed("timeout", messages.TOOL_TIMED_OUT.text(False, wording)) from error
            raise _Failed("exception", f"{type(error).__name__}: {format_error(error, wording)}") from error

    async def _require_permission(
        self, turn: Turn, call: ToolCall, name: str, arguments: dict[str, Any]
    ) -> None:
        async with self._asking:  # one question at a time
            allow = self._ask is not None and await invoke(self._ask, name, arguments) is True
        turn.emit(PermissionDecided(call.id, call.name, allow, "policy" if self._ask is None else "user"))
        if not allow:
            raise _Failed("permission_denied", messages.TOOL_DENIED.text(False, turn.conversation.wording))

    def _completed(self, call: ToolCall, result: Any) -> tuple[Entry, ToolCompleted]:
        if isinstance(result, ErrorResult):
            entry = _error_entry(call, {"message": self._shorten(str(result.message)), "code": result.code})
            return entry, ToolCompleted(call.id, call.name, True, result.code)
        code = code_of({"data": result.get("data")}) if isinstance(result, Mapping) else None
        if call.shape == "item" and isinstance(result, dict) and result.get("type") == answer_type(call):
            entry = answering_item(call, json.loads(json.dumps(result, default=message_of)))
        else:
            entry = result_entry(call, content_of(result), is_error=code is not None, shorten=self._shorten)
        return entry, ToolCompleted(call.id, call.name, code is not None, code)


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


def _error_entry(call: ToolCall, error: dict[str, Any]) -> Entry:
    return result_entry(call, json.dumps({"error": error}, ensure_ascii=False), is_error=True)
