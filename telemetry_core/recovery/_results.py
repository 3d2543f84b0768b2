"""Writes a tool's result in the shape of the call that it answers."""

import json
from collections.abc import Callable
from typing import Any

from ..errors import message_of
from . import _items as items
from ._plain import Entry, as_plain
from ._shapes import ToolCall

Content = str | list[Entry]

_NATIVE_BLOCKS = {
    "block": ("text", "image", "document", "search_result", "tool_reference", "browser_state"),
    "chat": ("text", "image_url", "file"),
    "item": ("input_text", "input_image", "input_file", "input_audio"),
}
_BLOCK_KEYS = {
    "text": ("text",),
    "input_text": ("text",),
    "image": ("source", "mimeType"),
    "image_url": ("image_url",),
    "input_image": ("image_url", "file_id"),
    "document": ("source",),
    "search_result": ("source",),
    "tool_reference": ("tool_name",),
    "browser_state": ("tabs",),
    "file": ("file",),
    "input_file": ("file_id", "file_data", "file_url"),
    "input_audio": ("file_id", "audio_url"),
}
"""A block has one of its type's keys. That tells it from data that happens to have such a `type`."""
_BLANK_SCREEN = {  # one transparent pixel
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII="
}


def content_of(result: Any) -> Content:
    """What a tool returned, as text or as blocks. Other data becomes JSON."""
    if isinstance(result, str):
        return result
    try:
        parts = [as_plain(part) for part in (result if isinstance(result, list | tuple) else [result])]
        if (
            parts
            and all(isinstance(part, str) or _is_block(part) for part in parts)
            and any(map(_is_block, parts))
        ):
            found = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
            return list(json.loads(json.dumps(found, default=message_of)))
        return json.dumps(result, ensure_ascii=False, default=message_of)
    except (TypeError, ValueError):  # keys that JSON cannot hold, or a cycle
        return message_of(result)


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    if kind == "image" and "mimeType" not in value:
        return isinstance(value.get("source"), dict)
    return any(key in value for key in _BLOCK_KEYS.get(kind, ()))


def answer_type(call: ToolCall) -> str | None:
    """The type of the item that answers the call, if that is an item."""
    kind = items.kind_of(call.source)
    return kind.answer if kind else None


def result_entry(
    call: ToolCall, content: Content, *, is_error: bool, shorten: Callable[[str], str] = str
) -> Entry:
    """What the shape has no room for goes under `follow_up`, and is sent as a message after the results."""
    content = (
        shorten(content) if isinstance(content, str) else [_fitted(b, call.shape, shorten) for b in content]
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


def _fitted(block: Entry, shape: str, shorten: Callable[[str], str]) -> Entry:
    """Text and images are translated, so that one tool serves every provider."""
    text_type = "input_text" if shape == "item" else "text"
    if block["type"] in ("text", "input_text"):
        more = block if block["type"] == text_type else {}
        return more | {"type": text_type, "text": shorten(str(block["text"]))}
    if block["type"] in _NATIVE_BLOCKS[shape] and "mimeType" not in block:
        return block
    if (url := _image_url(block)) is None:
        return {"type": text_type, "text": shorten(json.dumps(block, ensure_ascii=False))}
    if shape == "item":
        return {"type": "input_image", "image_url": url}
    if shape == "chat":
        return {"type": "image_url", "image_url": {"url": url}}
    media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
    source = (
        {"type": "base64", "media_type": media_type, "data": data}
        if is_inline
        else {"type": "url", "url": url}
    )
    return {"type": "image", "source": source}


def _image_url(block: Entry) -> str | None:
    match block:
        case {"type": "image", "source": {"media_type": media_type, "data": data}} | {
            "type": "image",
            "mimeType": media_type,
            "data": data,
        }:
            return f"data:{media_type};base64,{data}"
        case {"type": "image", "source": {"url": url}} | {"image_url": {"url": url} | str(url)}:
            return str(url)
    return None


def _split(content: Content) -> tuple[str, list[Entry]]:
    """The text, and the other blocks."""
    if isinstance(content, str):
        return content, []
    is_text = ("text", "input_text")
    text = "\n".join(block["text"] for block in content if block["type"] in is_text)
    return text, [block for block in content if block["type"] not in is_text]


def _follow_up(content: list[Entry]) -> Entry:
    return {"follow_up": content} if content else {}


def _copied(call: ToolCall, *keys: str) -> Entry:
    return {key: call.source[key] for key in keys if call.source.get(key)}
