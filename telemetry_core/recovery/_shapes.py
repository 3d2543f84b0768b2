"""The Anthropic Messages and OpenAI chat shapes. No other module knows how they differ."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

Entry = dict[str, Any]

_THINKING = ("thinking", "redacted_thinking")
_REQUEST_KEYS = ("name", "tool_calls", "tool_call_id", "refusal", "audio", "reasoning_content")
_KINDS = ("user", "assistant", "tool", "system", "developer", "progress", "attachment")


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any
    """A mapping in a block, and JSON text otherwise."""
    in_block: bool


def as_plain(entry: Any) -> Any:
    """The SDKs' messages, blocks and calls are pydantic models. An entry that has none is returned itself."""
    if hasattr(entry, "model_dump"):
        return entry.model_dump(mode="json", exclude_none=True)
    for key in ("content", "tool_calls") if isinstance(entry, dict) else ():
        if isinstance(items := entry.get(key), list) and not all(isinstance(item, dict) for item in items):
            entry = entry | {key: list(map(as_plain, items))}
    return entry


def id_of(entry: Entry) -> str | None:
    """Not the provider's message `id`, which repeats when a stream is saved by block."""
    found = entry.get("entry_id", entry.get("uuid"))
    return None if found is None else str(found)


def why_invalid(entry: object) -> str | None:
    """Checks what the rest of this package relies on, and no more."""
    if not isinstance(entry, dict):
        return "is not an object"
    if entry.get("role") not in _KINDS and ("role" in entry or not isinstance(entry.get("type"), str)):
        return "has no known role or type"
    if not is_message(entry):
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


def is_message(entry: Entry) -> bool:
    """Whether it is for the model, unlike a progress note, our sentinel or the record of an API error."""
    return entry.get("role") in _KINDS[:5] and not entry.get("is_sentinel") and not entry.get("is_api_error")


def blocks(entry: Mapping[str, Any]) -> list[Entry]:
    content = entry.get("content")
    return content if isinstance(content, list) else []


def tool_calls(entry: Mapping[str, Any]) -> list[ToolCall]:
    if entry.get("role") != "assistant":
        return []
    uses: list[Any] = [block for block in blocks(entry) if block.get("type") == "tool_use"]
    calls = [ToolCall(use.get("id"), str(use.get("name")), use.get("input"), True) for use in uses]
    for call in entry.get("tool_calls") or ():
        function = next((f for f in (call.get("function"), call.get("custom")) if isinstance(f, dict)), {})
        calls.append(ToolCall(call.get("id"), str(function.get("name")), function.get("arguments"), False))
    return calls


def tool_results(entry: Entry) -> list[tuple[Any, Entry]]:
    """Each call's id, with the block or the whole entry that answers it."""
    if entry.get("role") == "tool":
        return [(entry.get("tool_call_id"), entry)]
    found = blocks(entry) if entry.get("role") == "user" else ()
    return [(block.get("tool_use_id"), block) for block in found if block.get("type") == "tool_result"]


def only_results(entry: Entry) -> bool:
    return entry["role"] == "tool" or 0 < len(tool_results(entry)) == len(blocks(entry))


def result_entry(call: ToolCall, content: str, *, is_error: bool) -> Entry:
    if not call.in_block:
        return {"role": "tool", "tool_call_id": call.id, "content": content}
    block = {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error}
    return {"role": "user", "content": [block]}


def as_entry(result: Entry) -> Entry:
    """A result that has been taken out of its place."""
    return result if result.get("role") == "tool" else {"role": "user", "content": [result]}


def is_usable(entry: Entry) -> bool:
    """False for a message that is blank or holds only thinking."""
    if entry["role"] == "tool" or entry.get("tool_calls") or entry.get("refusal") or entry.get("audio"):
        return True
    if isinstance(content := entry.get("content"), str):
        return bool(content.strip())
    return any(block.get("type") not in _THINKING and not _is_blank(block) for block in blocks(entry))


def has_thinking(entry: Entry) -> bool:
    return any(block.get("type") in _THINKING for block in blocks(entry))


def request_form(entries: Iterable[Entry]) -> list[Entry]:
    """Only what the APIs take. Entries that one message was stored in are put together again."""
    messages: list[Entry] = []
    for entry in filter(is_message, entries):
        message = {"role": entry["role"], "content": entry.get("content")}
        message = _encodable(message | {key: entry[key] for key in _REQUEST_KEYS if entry.get(key)})
        if isinstance(message["content"], list):
            message["content"] = [block for block in blocks(message) if not _is_blank(block)]
        if messages and messages[-1]["role"] == message["role"] and _is_unfinished(messages[-1]):
            text = message["content"]
            messages[-1]["content"] += (
                [{"type": "text", "text": text}] if isinstance(text, str) else text or []
            )
        else:
            messages.append(message)
    for message in messages:
        if message["role"] == "user":
            blocks(message).sort(key=lambda block: block.get("type") != "tool_result")  # results must lead
        while blocks(message)[1:] and blocks(message)[-1].get("type") in _THINKING:  # thinking may not trail
            blocks(message).pop()
    kinds = (block.get("type") for message in messages for block in blocks(message))
    if any(kind in ("tool_use", *_THINKING) for kind in kinds):
        return [message for message in messages if message["role"] != "system"]  # that API takes it apart
    return messages


def _encodable(value: Any) -> Any:
    """A copy without lone surrogates, as an odd file name has them. The SDKs could never send one."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list) else value


def _is_unfinished(message: Entry) -> bool:
    content = blocks(message)
    return bool(content) and any(
        b.get("type") in ("tool_use", "tool_result", *_THINKING) for b in (content[0], content[-1])
    )


def _is_blank(block: Entry) -> bool:
    return block.get("type") == "text" and not str(block.get("text") or "").strip()
