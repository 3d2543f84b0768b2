"""The form to send: a valid transcript with only what the APIs take, in the order that they ask for."""

from collections.abc import Iterable, Iterator
from typing import Any

from ._images import without_refused_images
from ._shapes import (
    OUR_KEYS,
    THINKING,
    Entry,
    blocks,
    is_blank,
    is_output_message,
    item_kind,
    only_results,
    server_calls,
    server_results,
    speaker,
    tool_results,
    without,
)

_MESSAGE_KEYS = (
    *("name", "tool_calls", "tool_call_id", "refusal", "audio", "reasoning_content"),  # chat
    *("clear_at", "output_config"),  # Messages
    "phase",  # Responses
)
_NOT_FOR_THE_API = ("created_by", "parsed", "parsed_output", "parsed_arguments")
_PYTHON_SPELLINGS = {"from_": "from", "async_": "async"}
_REQUIRED_EVEN_IF_NULL = ("result", "code", "outputs")
_TOOL_AND_THINKING = ("tool_use", "tool_result", *THINKING)


def request_form(entries: list[Entry]) -> list[Entry]:
    sent = list(_to_send(entries))
    if any(map(_is_in_block_shape, sent)):
        sent = _with_system_after_user(sent)
    messages: list[Entry] = []
    for message in map(_encodable, map(_wire_form, _with_follow_ups(sent))):
        if messages and _belong_together(messages[-1], message):
            messages[-1]["content"] = _as_blocks(messages[-1]["content"])
            messages[-1]["content"] += _as_blocks(message.get("content"))
        else:
            messages.append(message)
    toolsets: dict[str, str] = {}
    for message in filter(blocks, messages):
        toolsets |= {str(b.get("id")): b["toolset_name"] for b in blocks(message) if b.get("toolset_name")}
        if message["role"] == "user":
            message["content"] = _with_results_first(message, toolsets)
        while len(blocks(message)) > 1 and blocks(message)[-1].get("type") in THINKING:  # it may not trail
            blocks(message).pop()
    return without_refused_images(messages, entries)


def _to_send(entries: Iterable[Entry]) -> Iterator[Entry]:
    spoken = list(filter(speaker, entries))
    open_calls: set[str] = set()
    for position, entry in enumerate(spoken, 1):
        open_calls.update(server_calls(entry))
        open_calls.difference_update(server_results(entry))
        if open_calls and entry.get("is_meta") and not only_results(entry):
            continue  # the provider goes on by itself, and would refuse our request to continue
        if entry.get("type") == "compaction_trigger" and position < len(spoken):
            continue  # it is a command for one request
        if item_kind(entry) or entry.get("content") or any(map(entry.get, _MESSAGE_KEYS)):
            yield entry


def _is_in_block_shape(entry: Entry) -> bool:
    return "stop_reason" in entry or any(block.get("type") in _TOOL_AND_THINKING for block in blocks(entry))


def _with_system_after_user(entries: list[Entry]) -> list[Entry]:
    """Within a conversation, the Messages API takes a system message only after the user's turn."""
    ordered: list[Entry] = []
    held: list[Entry] = []
    for entry in entries:
        if speaker(entry) == "system" and ordered and speaker(ordered[-1]) != "system":
            held.append(entry)
            continue
        if speaker(entry) == "assistant" and held and speaker(ordered[-1]) == "user":
            ordered += held
            held = []
        ordered.append(entry)
    return ordered + held


def _with_follow_ups(entries: list[Entry]) -> Iterator[Entry]:
    """What results had no room for, such as images in the chat shape, comes after the last of them."""
    waiting: list[Entry] = []
    for entry in entries:
        if waiting and speaker(entry) != "tool":
            yield {"role": "user", "content": waiting}
            waiting = []
        yield entry
        if speaker(entry) == "tool" and isinstance(entry.get("follow_up"), list):
            waiting += entry["follow_up"]
    if waiting:
        yield {"role": "user", "content": waiting}


def _wire_form(entry: Entry) -> Entry:
    if item_kind(entry):
        item = _respelled(without(entry, *OUR_KEYS))
        return {
            key: value for key, value in item.items() if value is not None or key in _REQUIRED_EVEN_IF_NULL
        }
    keys = (*_MESSAGE_KEYS, "type", "id", "status") if is_output_message(entry) else _MESSAGE_KEYS
    message = {"role": entry["role"], "content": entry.get("content")}
    message |= {key: entry[key] for key in keys if entry.get(key)}
    if isinstance(message["content"], list):
        message["content"] = [_respelled(block) for block in blocks(message) if not is_blank(block)]
    if message["role"] == "assistant" and "tool_calls" in message:
        message["tool_calls"] = list(map(_chat_call, message["tool_calls"]))
    return without(message, "content") if message["role"] == "system" and not message["content"] else message


def _chat_call(call: Entry) -> Entry:
    """The SDK's stream helper leaves the `index` of its chunks on a call."""
    function = call.get("function")
    return without(call, "index") | ({"function": _respelled(function)} if isinstance(function, dict) else {})


def _respelled(part: Entry) -> Entry:
    """Without what the SDKs add to a block or an item for Python's sake."""
    return {
        _PYTHON_SPELLINGS.get(key, key): value for key, value in part.items() if key not in _NOT_FOR_THE_API
    }


def _encodable(value: Any) -> Any:
    """A copy without lone surrogates, as an odd file name has them. The SDKs could never send one."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list) else value


def _belong_together(first: Entry, second: Entry) -> bool:
    """Whether they are one message that was stored in several entries."""
    if first.get("role") != second.get("role") or first.get("role") not in ("user", "assistant"):
        return False
    ends = blocks(first)[:1] + blocks(first)[-1:]
    return any(block.get("type") in _TOOL_AND_THINKING for block in ends) or bool(tool_results(second))


def _with_results_first(message: Entry, toolsets: dict[str, str]) -> list[Entry]:
    """A message has one result for a call, so what a running tool said joins its next result."""
    results: dict[str, Entry] = {}
    said: dict[str, list[Entry]] = {}
    for call_id, result in tool_results(message):
        said.setdefault(call_id, []).extend(_as_blocks(result.get("content")))
        if call_id in results:
            result["content"] = said[call_id]
        if call_id in toolsets:
            result["toolset_name"] = toolsets[call_id]
        results[call_id] = result
    return [*results.values(), *(block for block in blocks(message) if block.get("type") != "tool_result")]


def _as_blocks(content: Any) -> list[Entry]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content.strip() else []
    return content if isinstance(content, list) else []
