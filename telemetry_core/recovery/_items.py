"""The OpenAI Responses shape, in which calls, results and reasoning are items beside the messages."""

from typing import NamedTuple

from ._plain import Entry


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


def kind_of(entry: Entry) -> _Kind | None:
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
