"""The calls in a reply of the model that are ours to answer."""

from typing import Any

from ..errors import InvalidOptions
from . import _items as items
from ._plain import Entry, as_plain
from ._repeats import drop_repeated_calls
from ._shapes import ToolCall, blocks, tool_calls, tool_results, why_damaged, why_unknown

_DISCARDED = ("refusal", "schema_enforcement_failed")
_OUT_OF_ROOM = ("max_tokens", "model_context_window_exceeded")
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
        return len({call.id for call in self.calls}) == len(self.calls) and not any(
            call.source.get("toolset_name")
            or (call.shape == "item" and call.source["type"] not in _INDEPENDENT_ITEMS)
            for call in self.calls
        )


def _cut_off_parts(entry: Entry) -> list[Entry]:
    if entry.get("status") == "incomplete":
        return [entry]
    stop = entry.get("stop_reason")
    return blocks(entry) if stop in _DISCARDED else blocks(entry)[-1:] if stop in _OUT_OF_ROOM else []
