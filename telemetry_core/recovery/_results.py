"""Writes a tool's result in the shape of the call that it answers."""

from collections.abc import Callable

from . import _items as items
from ._blocks import TEXT_TYPES, Content, fitted
from ._plain import Entry
from ._shapes import ToolCall

_BLANK_SCREEN = {  # one transparent pixel
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII="
}


def answer_type(call: ToolCall) -> str | None:
    """The type of the item that answers the call, if that is an item."""
    kind = items.kind_of(call.source)
    return kind.answer if kind else None


def result_entry(
    call: ToolCall, content: Content, *, is_error: bool, shorten: Callable[[str], str] = str
) -> Entry:
    """What the shape has no room for goes under `follow_up`, and is sent as a message after the results."""
    content = (
        shorten(content) if isinstance(content, str) else [fitted(b, call.shape, shorten) for b in content]
    )
    if call.shape == "block":
        block = {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error}
        return {"role": "user", "content": [block | _copied(call, "toolset_name")]}
    if call.shape == "item":
        return answering_item(call, _item_fields(call, content, is_error))
    text, others = _split(content)
    return {"role": "tool", "tool_call_id": call.id, "content": text} | _follow_up(others)


def answering_item(call: ToolCall, fields: Entry) -> Entry:
    kind = answer_type(call)
    link = {"approval_request_id" if kind == "mcp_approval_response" else "call_id": call.id}
    if kind == "local_shell_call_output":
        link["id"] = call.id
    return {"type": kind, **_copied(call, "caller", "execution"), **fields, **link}


def _item_fields(call: ToolCall, content: Content, is_error: bool) -> Entry:
    kind = answer_type(call)
    if kind in ("function_call_output", "custom_tool_call_output"):
        return {"output": content}
    text, others = _split(content)
    said = [{"type": "input_text", "text": text}] if text else []
    fields: Entry
    match kind:
        case "computer_call_output":
            shot = next((block for block in others[::-1] if block["type"] == "input_image"), _BLANK_SCREEN)
            source = {key: shot[key] for key in ("image_url", "file_id") if key in shot}
            fields = {"output": {"type": "computer_screenshot", **source}}
            if not is_error and (checks := call.source.get("pending_safety_checks")):
                fields["acknowledged_safety_checks"] = checks  # the runner has asked for permission
            others = said + [block for block in others if block is not shot]
        case "shell_call_output":
            streams = {"stdout": "", "stderr": "", "stderr" if is_error else "stdout": text}
            fields = {"output": [streams | {"outcome": {"type": "exit", "exit_code": int(is_error)}}]}
        case "apply_patch_call_output":
            fields = {"output": text, "status": "failed" if is_error else "completed"}
        case "tool_search_output":
            fields, others = {"tools": []}, said + others
        case "mcp_approval_response":
            fields = {"approve": False, "reason": text} if is_error else {"approve": True}
        case "video_read_call_output":
            fields = {"output": text, "status": "completed"}
        case _:
            fields = {"output": text}
    return fields | _follow_up(others)


def _split(content: Content) -> tuple[str, list[Entry]]:
    """The text, and the other blocks."""
    if isinstance(content, str):
        return content, []
    text = "\n".join(block["text"] for block in content if block["type"] in TEXT_TYPES)
    return text, [block for block in content if block["type"] not in TEXT_TYPES]


def _follow_up(content: list[Entry]) -> Entry:
    return {"follow_up": content} if content else {}


def _copied(call: ToolCall, *keys: str) -> Entry:
    return {key: call.source[key] for key in keys if call.source.get(key)}
