"""Read entries in the three shapes: Anthropic Messages, OpenAI chat and OpenAI Responses.

In the first, calls and results are blocks inside messages. In the second, calls are a message's `tool_calls`
and each result is a message. In the third, calls, results and reasoning are items beside the messages.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

Entry = dict[str, Any]
THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
"""The blocks in which the Anthropic shape calls a tool that the provider runs."""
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


def as_plain(entry: Any) -> Any:
    """The SDKs' messages, blocks and calls are pydantic models. An entry that has none is returned itself."""
    if hasattr(entry, "model_dump"):
        options = {"mode": "json", "by_alias": True}
        filled = entry.model_dump(**options, exclude_none=True)
        return _joined(filled, entry.model_dump(**options, exclude_unset=True))
    for key in ("content", "tool_calls") if isinstance(entry, dict) else ():
        if isinstance(items := entry.get(key), list) and not all(isinstance(item, dict) for item in items):
            entry = entry | {key: list(map(as_plain, items))}
    return entry


def without(entry: Entry, *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key not in keys}


def _joined(filled: Any, given: Any) -> Any:
    """Defaults that are not null, and the nulls that were given: the APIs require some, such as a title."""
    if isinstance(filled, dict) and isinstance(given, dict):
        return given | {key: _joined(value, given.get(key)) for key, value in filled.items()}
    if isinstance(filled, list) and isinstance(given, list) and len(filled) == len(given):
        return list(map(_joined, filled, given))
    return filled


class _Kind(NamedTuple):
    speaker: str
    """`assistant` for what the model makes, `tool` for an answer to a call, `system` for the rest."""
    mark: str
    """A key that the item always has. It tells the item from an app's stored note of the same type."""
    answer: str | None = None
    """The type of the item that must answer it."""


_KINDS = {
    "function_call": _Kind("assistant", "call_id", "function_call_output"),
    "custom_tool_call": _Kind("assistant", "call_id", "custom_tool_call_output"),
    "computer_call": _Kind("assistant", "call_id", "computer_call_output"),
    "local_shell_call": _Kind("assistant", "call_id", "local_shell_call_output"),
    "shell_call": _Kind("assistant", "call_id", "shell_call_output"),
    "apply_patch_call": _Kind("assistant", "call_id", "apply_patch_call_output"),
    "tool_search_call": _Kind("assistant", "arguments", "tool_search_output"),
    "video_metadata_call": _Kind("assistant", "call_id", "video_metadata_call_output"),
    "video_read_call": _Kind("assistant", "call_id", "video_read_call_output"),
    "mcp_approval_request": _Kind("assistant", "id", "mcp_approval_response"),
    "function_call_output": _Kind("tool", "output"),
    "custom_tool_call_output": _Kind("tool", "call_id"),
    "computer_call_output": _Kind("tool", "call_id"),
    "local_shell_call_output": _Kind("tool", "output"),
    "shell_call_output": _Kind("tool", "call_id"),
    "apply_patch_call_output": _Kind("tool", "call_id"),
    "tool_search_output": _Kind("tool", "tools"),
    "video_metadata_call_output": _Kind("tool", "call_id"),
    "video_read_call_output": _Kind("tool", "call_id"),
    "mcp_approval_response": _Kind("tool", "approval_request_id"),
    "reasoning": _Kind("assistant", "summary"),
    "file_search_call": _Kind("assistant", "id"),
    "web_search_call": _Kind("assistant", "id"),
    "image_generation_call": _Kind("assistant", "id"),
    "code_interpreter_call": _Kind("assistant", "id"),
    "mcp_call": _Kind("assistant", "id"),
    "program": _Kind("assistant", "call_id"),
    "program_output": _Kind("assistant", "call_id"),
    "clock_call": _Kind("assistant", "call_id"),
    "clock_call_output": _Kind("assistant", "call_id"),
    "additional_tools": _Kind("system", "tools"),
    "mcp_list_tools": _Kind("system", "tools"),
    "configuration_update": _Kind("system", "type"),
    "reasoning_deadline": _Kind("system", "deadline"),
    "current_time_reminder": _Kind("system", "current_time"),
    "compaction": _Kind("system", "encrypted_content"),
    "compaction_trigger": _Kind("system", "type"),
    "item_reference": _Kind("system", "id"),
}


def item_kind(entry: Entry) -> _Kind | None:
    """None for a message, which has a role as in the other shapes, and for what is not of this shape."""
    if "type" not in entry:
        return None
    name = entry["type"]
    kind = _KINDS.get(name) if isinstance(name, str) else None
    is_message = "role" in entry and name != "additional_tools"
    if kind is None or is_message or (mark := entry.get(kind.mark)) is None:
        return None
    return kind if name != "reasoning" or isinstance(mark, list) else None


def link_key(item: Entry) -> str:
    """The key under which a call, or its answer, has the id that joins the two."""
    if item["type"] == "mcp_approval_response":
        return "approval_request_id"
    by_id = item["type"] in ("mcp_approval_request", "local_shell_call_output")
    return "id" if by_id and not item.get("call_id") else "call_id"


def is_hosted(item: Entry) -> bool:
    """Whether the provider runs this call itself."""
    environment = item.get("environment")
    if isinstance(environment, dict):
        return environment.get("type") != "local"
    return item.get("execution") == "server"


def is_output_message(entry: Entry) -> bool:
    """The model's text. It goes back with its id, which the reasoning before it refers to."""
    content = entry.get("content")
    if entry.get("type") != "message" or not isinstance(content, list):
        return False
    return any(part.get("type") in ("output_text", "refusal") for part in content)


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
    if kind := item_kind(entry):
        return kind.speaker
    role = entry.get("role")
    if role == "developer":
        return "system"
    return role if role in _ROLES else None


def is_said(entry: Entry) -> bool:
    """Whether it comes from the user, the model or a tool, unlike an instruction or a note."""
    return speaker(entry) not in (None, "system")


def why_damaged(entry: object) -> str | None:
    """Checks what the rest of this package relies on, and no more. All that was ever stored passes."""
    if not isinstance(entry, dict):
        return "is not an object"
    if item_kind(entry):
        return None
    is_note = "role" not in entry and isinstance(entry.get("type"), str)
    if entry.get("role") not in (*_ROLES, *_NOTES) and not is_note:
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
    if item_kind(entry):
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
    if kind := item_kind(entry):
        call_id = entry.get(link_key(entry))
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
    if kind := item_kind(entry):
        call_id = entry.get(link_key(entry))
        return [(call_id, entry)] if kind.speaker == "tool" and isinstance(call_id, str) else []
    if entry.get("role") == "tool":
        return [(entry.get("tool_call_id"), entry)]
    found = blocks(entry) if entry.get("role") == "user" else ()
    return [(block.get("tool_use_id"), block) for block in found if block.get("type") == "tool_result"]


def server_calls(entry: Entry) -> list[str]:
    return [str(block.get("id")) for block in model_blocks(entry) if block.get("type") in SERVER_CALLS]


def server_results(entry: Entry) -> list[str]:
    results = (block for block in model_blocks(entry) if str(block.get("type")).endswith("_tool_result"))
    return [str(block.get("tool_use_id")) for block in results]


def open_server_calls(entries: Iterable[Entry]) -> set[str]:
    found: set[str] = set()
    for entry in entries:
        found.update(server_calls(entry))
        found.difference_update(server_results(entry))
    return found


def model_blocks(entry: Entry) -> list[Entry]:
    return found if (found := blocks(entry)) and speaker(entry) == "assistant" else []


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
    if entry.get("role") == "tool" or item_kind(entry) or any(map(entry.get, _CONTENT_KEYS)):
        return True
    if isinstance(content := entry.get("content"), str):
        return bool(content.strip())
    return any(block.get("type") not in THINKING and not is_blank(block) for block in blocks(entry))


def is_blank(block: Entry) -> bool:
    return block.get("type") in ("text", "input_text") and not str(block.get("text") or "").strip()


def editable(entry: Entry) -> Entry:
    """A copy that shares no call, result or other block with the entry, and holds none twice."""
    entry = entry.copy()
    for key in ("content", "tool_calls"):
        if isinstance(entry.get(key), list):
            entry[key] = [part.copy() if isinstance(part, dict) else part for part in entry[key]]
    return entry


def remove_parts(entry: Entry, parts: list[Entry]) -> bool:
    """Take these very calls or results out of the entry. Returns False if that leaves nothing usable."""
    if not parts:
        return True
    removed = set(map(id, parts))
    if id(entry) in removed:
        return False
    for key in ("content", "tool_calls"):
        if isinstance(entry.get(key), list):
            entry[key] = [part for part in entry[key] if id(part) not in removed]
    return is_usable(entry)


def relink(part: Entry, call_id: str) -> None:
    """Give a call or a result another id."""
    keys = (key for key in ("tool_use_id", "tool_call_id", "id") if key in part)
    part[link_key(part) if item_kind(part) else next(keys)] = call_id


def _call_in_item(call_id: str, item: Entry) -> ToolCall:
    if "name" in item:
        return ToolCall(call_id, str(item["name"]), _arguments(item), "item", item)
    fields = without(item, *_BOOKKEEPING, *OUR_KEYS, "pending_safety_checks")
    arguments = {key: value for key, value in fields.items() if value is not None}
    return ToolCall(call_id, item["type"].removesuffix("_call"), arguments, "item", item)


def _arguments(function: Entry) -> Any:
    """A custom tool has one argument, which is free text."""
    return {"input": function["input"]} if "input" in function else function.get("arguments")
