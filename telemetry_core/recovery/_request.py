"""The form to send: a valid transcript with only what the APIs take, in the order that they ask for.

An image that the API has refused as too large is left out. The limits differ by provider and model, so none
is assumed: we learn from the refusal. The image stays where it is in the transcript. A note beside it has the
image's digest, and the text that is sent in its place.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from .. import log
from .._base.http_errors import error_body, json_object
from .._capture import Safe
from ..errors import Failure, classify
from ..errors._classification import is_image_too_large
from ..errors._requests import objects_in, sent_body
from ..errors.messages import IMAGE_LEFT_OUT, Wording
from ._results import BLANK_SCREEN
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
_TEXT_FOR = {"image": "text", "image_url": "text", "input_image": "input_text"}
_SCREENSHOT = "computer_screenshot"
_PATH = re.compile(r"\b(?:messages|input)((?:\.\w+|\.?\[\d+\])+)")
_MEGABYTES = re.compile(r"\b(\d{1,4}(?:\.\d{1,3})?) ?Mi?B\b")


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
    return _without_refused_images(messages, entries)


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


def is_refused_for_size(failure: Failure) -> bool:
    return failure.status == 413 or is_image_too_large(failure)


def note_refusal(
    request: list[Entry], error: BaseException, entries: list[Entry], wording: Wording | None
) -> list[Entry]:
    """One note to store, if `error` refuses images of the request that `entries` have no note of yet."""
    if not request or not is_refused_for_size(classify(error)):
        return []
    body = json_object(sent_body(error) or b"")  # the app may have added messages, which shifts the paths
    sent = objects_in(body.get("messages") or body.get("input")) if body else request
    digests = set(map(_digest, _refused(sent, error))) - _replacements(entries).keys()
    if not digests:
        return []
    log.warning("images are left out of requests", images=Safe(len(digests)))
    text = IMAGE_LEFT_OUT.text(False, wording)
    return [{"type": "system", "content": text, "refused_images": sorted(digests)}]


def _without_refused_images(request: list[Entry], entries: list[Entry]) -> list[Entry]:
    """Alters the request, which is a copy."""
    replacements = _replacements(entries)
    if not replacements:
        return request
    result: list[Entry] = []
    waiting: list[Entry] = []
    for message in request:
        if speaker(message) != "tool":
            result += waiting
            waiting = []
        result.append(message)
        for image in list(_images_in(message)):
            text, kind = replacements.get(_digest(image)), image["type"]
            if text is None:
                continue
            image.clear()
            if kind == _SCREENSHOT:  # only an image may stand here, so the text follows the results
                image.update(BLANK_SCREEN, type=kind)
                waiting.append({"role": "user", "content": text})
            else:
                image.update(type=_TEXT_FOR[kind], text=text)
    return result + waiting


def _replacements(entries: list[Entry]) -> dict[str, str]:
    """By an image's digest, the text to send."""
    notes = [e for e in entries if isinstance(e.get("refused_images"), list) and speaker(e) is None]
    return {str(digest): str(note.get("content")) for note in notes for digest in note["refused_images"]}


def _refused(request: list[Entry], error: BaseException) -> list[Entry]:
    """The images that the error names, and those over the size that it states. Failing that, the largest."""
    images = list(_images_in(request))
    if not images:
        return []
    failure = classify(error)
    largest = max(reversed(images), key=lambda image: len(_source(image)))
    if not is_image_too_large(failure):  # the whole request is too large, and one image may be most of it
        return [largest] if 2 * len(_source(largest)) > len(json.dumps(request)) else []
    paths = _PATH.findall(f"{failure.text} {error_body(error)}")
    found = [image for path in paths for image in _image_at(path, request)]
    sizes = [float(number) * 2**20 for number in _MEGABYTES.findall(failure.text)]
    if sizes:
        found += [image for image in images if len(_source(image)) * 3 / 4 > min(sizes)]
    return found or [largest]


def _image_at(path: str, request: list[Entry]) -> list[Entry]:
    """A path may name the type of a block among its steps, as in `0.content.1.tool_result.content.0`."""
    place: Any = request
    for step in re.findall(r"\w+", path):
        if isinstance(place, list):
            if not step.isdecimal() or int(step[:9]) >= len(place):
                return []
            place = place[int(step[:9])]
        elif isinstance(place, dict) and not _is_image(place):
            place = place.get(step, place)
    return [place] if _is_image(place) else []


def _images_in(part: object) -> Iterator[Entry]:
    """Not in a call's arguments, which only look like blocks."""
    if isinstance(part, list):
        for member in part:
            yield from _images_in(member)
    elif isinstance(part, dict) and _is_image(part):
        yield part
    elif isinstance(part, dict):
        for key in ("content", "output", "source"):
            yield from _images_in(part.get(key))


def _is_image(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in (*_TEXT_FOR, _SCREENSHOT)


def _source(image: Entry) -> str:
    """The image's data, or else its address or id."""
    holder = image.get("source") or image.get("image_url") or image
    if isinstance(holder, dict):
        return str(holder.get("data") or holder.get("url") or holder.get("file_id"))
    return str(holder)


def _digest(image: Entry) -> str:
    return hashlib.sha256(_source(image).encode(errors="replace")).hexdigest()
