"""Keep an image that the API has refused as too large out of later requests.

The limits differ by provider and model, so none is assumed: we learn from the refusal. The image stays where
it is in the transcript. A note beside it has the image's digest, and the text that is sent in its place.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from .. import log
from .._base.http_errors import error_body, json_object
from .._capture import Safe
from ..errors import Failure, classify
from ..errors._classification import is_image_too_large
from ..errors._requests import objects_in, sent_body
from ..errors.messages import IMAGE_LEFT_OUT, Wording
from ._results import BLANK_SCREEN
from ._shapes import Entry, speaker

_TEXT_FOR = {"image": "text", "image_url": "text", "input_image": "input_text"}
_SCREENSHOT = "computer_screenshot"
_PATH = re.compile(r"\b(?:messages|input)((?:\.\w+|\.?\[\d+\])+)")
_MEGABYTES = re.compile(r"\b(\d{1,4}(?:\.\d{1,3})?) ?Mi?B\b")


def is_refused_for_size(failure: Failure) -> bool:
    return failure.status == 413 or is_image_too_large(failure)


def note_refusal(
    request: list[Entry], error: BaseException, entries: list[Entry], wording: Wording | None
) -> Entry | None:
    """The note to store, if `error` refuses images of the request that `entries` have no note of yet."""
    if not request or not is_refused_for_size(classify(error)):
        return None
    body = json_object(sent_body(error) or b"")  # the app may have added messages, which shifts the paths
    sent = objects_in(body.get("messages") or body.get("input")) if body else request
    digests = set(map(_digest, _refused(sent, error))) - _replacements(entries).keys()
    if not digests:
        return None
    log.warning("images are left out of requests", images=Safe(len(digests)))
    text = IMAGE_LEFT_OUT.text(False, wording)
    return {"type": "system", "content": text, "refused_images": sorted(digests)}


def refusal_notes(entries: list[Entry]) -> list[Entry]:
    return [e for e in entries if isinstance(e.get("refused_images"), list) and speaker(e) is None]


def without_refused_images(request: list[Entry], entries: list[Entry]) -> list[Entry]:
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
    notes = refusal_notes(entries)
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
