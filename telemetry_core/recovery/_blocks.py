"""What a tool returned, as text or as the content blocks that an API takes."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import message_of
from ._plain import Entry, as_plain, without
from ._shapes import is_blank

Content = str | list[Entry]

TEXT_TYPES = ("text", "input_text")


class _Form(NamedTuple):
    marks: tuple[str, ...]
    """A block has one of these keys, with a value of the type `holding`."""
    holding: type
    others: tuple[str, ...] = ()


_FORMS = {
    "text": _Form(("text",), str, ("citations",)),
    "input_text": _Form(("text",), str),
    "image": _Form(("source",), dict, ("transformations",)),
    "image_url": _Form(("image_url",), dict),
    "input_image": _Form(("image_url", "file_id"), str, ("detail",)),
    "document": _Form(("source",), dict, ("citations", "context", "title")),
    "search_result": _Form(("content",), list, ("citations", "source", "title")),
    "tool_reference": _Form(("tool_name",), str),
    "browser_state": _Form(("tabs",), list, ("state_changes",)),
    "file": _Form(("file",), dict),
    "input_file": _Form(("file_id", "file_data", "file_url"), str, ("detail", "filename")),
    "input_audio": _Form(("file_id", "audio_url"), str, ("format",)),
}
"""These tell a block from data that happens to have such a `type`, which an API would refuse for ever."""
_MCP_IMAGE = _Form(("data",), str, ("mimeType",))
_MCP_HINTS = ("annotations", "_meta")
"""These are for the client, not for the model."""
_ON_ANY_BLOCK = ("type", "cache_control", "prompt_cache_breakpoint", *_MCP_HINTS)
_NATIVE = {
    "block": ("image", "document", "search_result", "tool_reference", "browser_state"),
    "chat": ("image_url", "file"),
    "item": ("input_image", "input_file", "input_audio"),
}
_IMAGE_TYPES = ("image/gif", "image/jpeg", "image/png", "image/webp")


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


def fitted(block: Entry, shape: str, shorten: Callable[[str], str]) -> Entry:
    """Text and images are translated, so that one tool serves every provider."""
    text_type = "input_text" if shape == "item" else "text"
    if block["type"] in TEXT_TYPES:
        more = block if block["type"] == text_type else {}
        return more | {"type": text_type, "text": shorten(block["text"])}
    if block["type"] in _NATIVE[shape] and "mimeType" not in block:
        return block
    if (url := _image_url(block)) is None:
        return {"type": text_type, "text": shorten(as_json(block))}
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


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_mcp_image = value.get("type") == "image" and value.get("mimeType") in _IMAGE_TYPES
    if (form := _MCP_IMAGE if is_mcp_image else _FORMS.get(str(value.get("type")))) is None:
        return False
    strangers = without(value, *form.marks, *form.others, *_ON_ANY_BLOCK)
    return not strangers and any(isinstance(value.get(key), form.holding) for key in form.marks)


def _as_block(part: Any) -> Entry:
    if _is_block(part):
        return without(part, *_MCP_HINTS)
    return {"type": "text", "text": part if isinstance(part, str) else as_json(part)}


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
