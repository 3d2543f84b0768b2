"""The calls in a reply of the model that are ours to answer."""

from typing import Any

from ..errors import InvalidOptions
from . import _items as items
from ._plain import Entry, as_plain
from ._repeats import drop_repeated_calls
from ._shapes import ToolCall, blocks, speaker, tool_calls, tool_results, why_damaged, why_unknown

_DISCARDED = ("refusal", "schema_enforcement_failed")
_UNFINISHED = ("max_tokens", "model_context_window_exceeded", None)
"""The stop reason is still null if the stream ended early, which the SDK does not take for an error."""
_INDEPENDENT_ITEMS = ("function_call", "custom_tool_call", "mcp_approval_request")


class Reply:
    """Made from a message, an item, a list of items, or a response that has them as its `output`."""

    def __init__(self, reply: Any) -> None:
        parts = getattr(reply, "output", reply) if getattr(reply, "object", None) == "response" else reply
        entries = [as_plain(part) for part in (parts if isinstance(parts, list | tuple) else [parts])]
        for entry in entries:
            if problem := why_damaged(entry) or why_unknown(entry):
                raise InvalidOptions(f"the reply {problem}")
        answered = {call_id for entry in entries for call_id, _ in tool_results(entry)}
        distinct = drop_repeated_calls(entries, lambda kind: None)
        self.calls = [
            call
            for entry in distinct
            for call in tool_calls(entry)
            if call.id not in answered and not items.is_hosted(call.source)
        ]
        self._cut_off = {id(part) for entry in distinct for part in _cut_off_parts(entry)}

    def is_cut_off(self, call: ToolCall) -> bool:
        """A stream's SDK makes arguments of however much it has received, so they can look whole."""
        return id(call.source) in self._cut_off

    def may_run_at_once(self) -> bool:
        """Clicks, commands and patches build on one another. Calls that share an id have only their order."""
        are_distinct = len({call.id for call in self.calls}) == len(self.calls)
        return are_distinct and not any(map(sequence_of, self.calls))

    def still_to_run(self, conversation: list[Entry]) -> list[ToolCall]:
        """The calls that have no result yet. Our "outcome unknown" is none."""
        sought, answered = {call.id for call in self.calls}, set()
        for entry in filter(speaker, reversed(conversation)):
            if not sought:
                break
            sought -= {call.id for call in tool_calls(entry)}
            if not entry.get("is_meta"):
                answered |= sought & {call_id for call_id, _ in tool_results(entry)}
        if sought:
            raise InvalidOptions("save the reply before its tools run, or their results would be dropped")
        return [call for call in self.calls if call.id not in answered]


def sequence_of(call: ToolCall) -> str | None:
    """Calls that build on one another share this: those of one toolset, or those of built-in tools."""
    is_built_in = call.shape == "item" and call.source["type"] not in _INDEPENDENT_ITEMS
    return "built-in" if is_built_in else call.source.get("toolset_name")


def _cut_off_parts(entry: Entry) -> list[Entry]:
    is_announcement = entry.get("status") == "in_progress" and not entry.get("arguments")
    if entry.get("status") == "incomplete" or (is_announcement and entry.get("type") in _INDEPENDENT_ITEMS):
        return [entry]
    stop = entry.get("stop_reason", "")
    return blocks(entry) if stop in _DISCARDED else blocks(entry)[-1:] if stop in _UNFINISHED else []
