"""Write what a tool returned as a result, in the shape of the call that it answers."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import message_of
from ._shapes import Entry, ToolCall, as_plain, is_blank, item_kind, without

Content = str | list[Entry]

_TEXT_TYPES = ("text", "input_text")
_MCP_HINTS = ("annotations", "_meta")
"""These are for the client, not for the model."""
_ON_ANY_BLOCK = ("type", "cache_control", "prompt_cache_breakpoint", *_MCP_HINTS)
_IMAGE_TYPES = ("image/gif", "image/jpeg", "image/png", "image/webp")
BLANK_SCREEN = {  # one transparent pixel
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII="
}


class _Form(NamedTuple):
    shape: str
    """The one in which the API takes the block as it is."""
    marks: tuple[str, ...]
    """A block has one of these keys, with a value of the type `holding`."""
    holding: type
    others: tuple[str, ...] = ()


_FORMS = {
    "text": _Form("block", ("text",), str, ("citations",)),
    "input_text": _Form("item", ("text",), str),
    "image": _Form("block", ("source",), dict, ("transformations",)),
    "image_url": _Form("chat", ("image_url",), dict),
    "input_image": _Form("item", ("image_url", "file_id"), str, ("detail",)),
    "document": _Form("block", ("source",), dict, ("citations", "context", "title")),
    "search_result": _Form("block", ("content",), list, ("citations", "source", "title")),
    "tool_reference": _Form("block", ("tool_name",), str),
    "browser_state": _Form("block", ("tabs",), list, ("state_changes",)),
    "file": _Form("chat", ("file",), dict),
    "input_file": _Form("item", ("file_id", "file_data", "file_url"), str, ("detail", "filename")),
    "input_audio": _Form("item", ("file_id", "audio_url"), str, ("format",)),
}
"""These tell a block from data that happens to have such a `type`, which an API would refuse for ever."""
_MCP_IMAGE = _Form("mcp", ("data",), str, ("mimeType",))


def content_of(result: Any) -> Content:
    """Data becomes JSON. In a list that has blocks, each other member becomes a text block."""
    if isinstance(result, str):
        return result
    try:
        parts = [as_plain(part) for part in (result if isinstance(result, list | tuple) else [result])]
        if not any(map(_is_block, parts)):
            return as_json(result)
        found = [block for block in map(_as_block, parts) if not is_blank(block)]
        return list(json.loads(as_json(found))) or ""
    except (TypeError, ValueError):  # keys that JSON cannot hold, or a cycle
        return message_of(result)


def as_json(data: Any) -> str:
    def plain(value: Any) -> Any:
        return as_plain(value) if hasattr(value, "model_dump") else message_of(value)

    return json.dumps(data, ensure_ascii=False, default=plain)


def _in_shape(block: Entry, shape: str, shorten: Callable[[str], str]) -> Entry:
    """Text and images are translated, so that one tool serves every provider."""
    text_type = "input_text" if shape == "item" else "text"
    if block["type"] in _TEXT_TYPES:
        more = block if block["type"] == text_type else {}
        return more | {"type": text_type, "text": shorten(block["text"])}
    if _FORMS[block["type"]].shape == shape and "mimeType" not in block:
        return block
    if (url := _image_url(block)) is None:
        return {"type": text_type, "text": shorten(as_json(block))}
    if shape == "item":
        return {"type": "input_image", "image_url": url}
    if shape == "chat":
        return {"type": "image_url", "image_url": {"url": url}}
    media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
    if is_inline:
        return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_mcp_image = value.get("type") == "image" and value.get("mimeType") in _IMAGE_TYPES
    form = _MCP_IMAGE if is_mcp_image else _FORMS.get(str(value.get("type")))
    if form is None:
        return False
    strangers = without(value, *form.marks, *form.others, *_ON_ANY_BLOCK)
    return not strangers and any(isinstance(value.get(key), form.holding) for key in form.marks)


def _as_block(part: Any) -> Entry:
    if _is_block(part):
        return without(part, *_MCP_HINTS)
    return {"type": "text", "text": part if isinstance(part, str) else as_json(part)}


def _image_url(block: Entry) -> str | None:
    match block:
        case {"type": "image", "source": {"media_type": media_type, "data": data}}:
            return f"data:{media_type};base64,{data}"
        case {"type": "image", "mimeType": media_type, "data": data}:
            return f"data:{media_type};base64,{data}"
        case {"type": "image", "source": {"url": url}} | {"image_url": {"url": url} | str(url)}:
            return str(url)
    return None


def answer_type(call: ToolCall) -> str | None:
    """The type of the item that answers the call, if that is an item."""
    kind = item_kind(call.source)
    return kind.answer if kind else None


def result_entry(
    call: ToolCall, content: Content, *, is_error: bool, shorten: Callable[[str], str] = str
) -> Entry:
    """What the shape has no room for goes under `follow_up`, and is sent as a message after the results."""
    if isinstance(content, str):
        content = shorten(content)
    else:
        content = [_in_shape(block, call.shape, shorten) for block in content]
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
            shot = next((block for block in others[::-1] if block["type"] == "input_image"), BLANK_SCREEN)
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
    text = "\n".join(block["text"] for block in content if block["type"] in _TEXT_TYPES)
    return text, [block for block in content if block["type"] not in _TEXT_TYPES]


def _follow_up(content: list[Entry]) -> Entry:
    return {"follow_up": content} if content else {}


def _copied(call: ToolCall, *keys: str) -> Entry:
    return {key: call.source[key] for key in keys if call.source.get(key)}
