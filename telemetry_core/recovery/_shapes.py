"""Reads entries in the three shapes: Anthropic Messages, OpenAI chat and OpenAI Responses."""

from typing import Any, Literal, NamedTuple

from . import _items as items
from ._plain import Entry, without

THINKING = ("thinking", "redacted_thinking")
OUR_KEYS = (
    "entry_id",
    "uuid",
    "is_meta",
    "is_summary",
    "is_sentinel",
    "is_api_error",
    "is_unsent",
    "follow_up",
)
"""What we add to an entry, or let an app add. None of it is sent."""

_ROLES = ("user", "assistant", "tool", "system", "developer")
_NOTES = ("system", "progress", "attachment")
_CONTENT_KEYS = ("tool_calls", "refusal", "audio", "output_config")
_BOOKKEEPING = ("type", "id", "call_id", "status", "caller", "created_by", "execution", "environment")


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any
    """A mapping, or JSON text."""
    shape: Literal["block", "chat", "item"]
    source: Entry
    """The block, the member of `tool_calls` or the item."""


def id_of(entry: Entry) -> str | None:
    """Not the provider's message `id`, which repeats when a stream is saved by block."""
    found = entry.get("entry_id", entry.get("uuid"))
    return None if found is None else str(found)


def speaker(entry: Entry) -> str | None:
    """`user`, `assistant`, `tool` or `system`. None for what is never sent, such as a note."""
    if entry.get("is_sentinel") or entry.get("is_api_error") or entry.get("is_unsent"):
        return None
    if kind := items.kind_of(entry):
        return kind.speaker
    role = entry.get("role")
    return "system" if role == "developer" else role if role in _ROLES else None


def is_said(entry: Entry) -> bool:
    """Whether it comes from the user, the model or a tool, unlike an instruction or a note."""
    return speaker(entry) not in (None, "system")


def unsent(item: Entry) -> Entry:
    """An item that the API would refuse is kept, since version 1 of the store has always kept every item."""
    return item | {"is_unsent": True}


def why_damaged(entry: object) -> str | None:
    """Checks what the rest of this package relies on, and no more. All that was ever stored passes."""
    if not isinstance(entry, dict):
        return "is not an object"
    if items.kind_of(entry):
        return None
    if entry.get("role") not in (*_ROLES, *_NOTES) and (
        "role" in entry or not isinstance(entry.get("type"), str)
    ):
        return "has no known role or type"
    if speaker(entry) is None:
        return None
    content, calls = entry.get("content"), entry.get("tool_calls") or []
    if not isinstance(content, str | list | None) or not isinstance(calls, list):
        return "has content of an unknown shape"
    if not all(isinstance(item, dict) for item in (*blocks(entry), *calls)):
        return "has a block that is not an object"
    ids = [call.id for call in tool_calls(entry)] + [call_id for call_id, _ in tool_results(entry)]
    if not all(isinstance(call_id, str) for call_id in ids):
        return "has a tool call or result without an id"
    return None


def why_unknown(entry: Entry) -> str | None:
    """For an undamaged entry that would not reach the model whole."""
    if items.kind_of(entry):
        return None
    if "role" not in entry:
        known = entry["type"] in _NOTES
        return None if known else "is of an unknown type, or incomplete; give a note the type 'progress'"
    if speaker(entry) is None:
        return None
    if entry.get("function_call"):
        return "has a function_call, which is not supported; use tool_calls"
    if not all("type" in block for block in blocks(entry)):
        return "has a block without a type"
    if "content" not in entry and not is_usable(entry) and any(without(entry, "role", *OUR_KEYS).values()):
        return "has no content"
    return None


def blocks(entry: Entry) -> list[Entry]:
    content = entry.get("content")
    return content if isinstance(content, list) and "role" in entry else []


def tool_calls(entry: Entry) -> list[ToolCall]:
    if kind := items.kind_of(entry):
        call_id = entry.get(items.link_key(entry))
        return [_call_in_item(call_id, entry)] if kind.answer and isinstance(call_id, str) else []
    if entry.get("role") != "assistant":
        return []
    uses: list[Any] = [block for block in blocks(entry) if block.get("type") == "tool_use"]
    calls = [ToolCall(use.get("id"), str(use.get("name")), use.get("input"), "block", use) for use in uses]
    for call in entry.get("tool_calls") or ():
        function = next((f for f in (call.get("function"), call.get("custom")) if isinstance(f, dict)), {})
        calls.append(ToolCall(call.get("id"), str(function.get("name")), _arguments(function), "chat", call))
    return calls


def tool_results(entry: Entry) -> list[tuple[Any, Entry]]:
    """Each call's id, with the block or the whole entry that answers it."""
    if kind := items.kind_of(entry):
        call_id = entry.get(items.link_key(entry))
        return [(call_id, entry)] if kind.speaker == "tool" and isinstance(call_id, str) else []
    if entry.get("role") == "tool":
        return [(entry.get("tool_call_id"), entry)]
    found = blocks(entry) if entry.get("role") == "user" else ()
    return [(block.get("tool_use_id"), block) for block in found if block.get("type") == "tool_result"]


def is_running(result: Entry) -> bool:
    """Whether more results may follow for the same call."""
    return result.get("status") == "running"


def is_async(call: ToolCall) -> bool:
    """Whether the model goes on without waiting for the result."""
    return bool(call.source.get("async") or call.source.get("async_"))


def only_results(entry: Entry) -> bool:
    return speaker(entry) == "tool" or 0 < len(tool_results(entry)) == len(blocks(entry))


def is_prompt(entry: Entry) -> bool:
    """Whether the user says something here, unlike in a tool result or our request to continue."""
    return speaker(entry) == "user" and not entry.get("is_meta") and not only_results(entry)


def is_usable(entry: Entry) -> bool:
    """False for a message that is blank or holds only thinking."""
    if entry.get("role") == "tool" or items.kind_of(entry) or any(map(entry.get, _CONTENT_KEYS)):
        return True
    if isinstance(content := entry.get("content"), str):
        return bool(content.strip())
    return any(block.get("type") not in THINKING and not is_blank(block) for block in blocks(entry))


def is_blank(block: Entry) -> bool:
    return block.get("type") == "text" and not str(block.get("text") or "").strip()


def with_parts(entry: Entry, changes: dict[int, Entry | None]) -> Entry | None:
    """A copy in which calls or results, given by `id()`, are replaced. None removes one.

    Returns None if that leaves nothing usable.
    """
    if id(entry) in changes:
        return changes[id(entry)]
    changed = entry.copy()
    for key in ("content", "tool_calls"):
        if isinstance(parts := entry.get(key), list):
            changed[key] = [new for part in parts if (new := changes.get(id(part), part)) is not None]
    return changed if is_usable(changed) else None


def relinked(part: Entry, call_id: str) -> Entry:
    """A call or a result under another id."""
    if items.kind_of(part):
        return part | {items.link_key(part): call_id}
    return part | {next(key for key in ("tool_use_id", "tool_call_id", "id") if key in part): call_id}


def _call_in_item(call_id: str, item: Entry) -> ToolCall:
    if "name" in item:
        return ToolCall(call_id, str(item["name"]), _arguments(item), "item", item)
    fields = without(item, *_BOOKKEEPING, *OUR_KEYS, "pending_safety_checks")
    arguments = {key: value for key, value in fields.items() if value is not None}
    return ToolCall(call_id, item["type"].removesuffix("_call"), arguments, "item", item)


def _arguments(function: Entry) -> Any:
    """A custom tool has one argument, which is free text."""
    return {"input": function["input"]} if "input" in function else function.get("arguments")
