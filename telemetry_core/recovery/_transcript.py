"""Turn whatever a crash left of a transcript into one that the model's API accepts."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakMethod

import attrs

from ..errors import classify
from ..errors import messages as texts
from ..retry._steps import on_failure
from ._repairs import log_repairs, make_valid, running_calls
from ._request import is_refused_for_size, note_refusal, request_form
from ._shapes import (
    Entry,
    as_plain,
    is_said,
    item_kind,
    only_results,
    open_server_calls,
    speaker,
    tool_calls,
    tool_results,
    why_damaged,
    why_unknown,
)
from .errors import SessionStoreCorrupted


class Skill(NamedTuple):
    name: str
    path: str
    content: str


class Repair(NamedTuple):
    kind: str
    times: int


class Salvage(NamedTuple):
    lines: list[int]
    """The lines of `original` that were skipped, counted from 1."""
    original: Path
    """A copy of the file as it was."""


@attrs.frozen
class Recovery:
    """A repaired transcript, and what an agent needs to carry on from it."""

    messages: list[Entry]
    """The form to store."""
    pending_prompt: Entry | None
    """The user message that is still to be answered."""
    skills: dict[str, Skill]
    suppress_skill_listing: bool
    repairs: list[Repair] = attrs.field(eq=False)
    running_calls: list[str] = attrs.Factory(list)
    """The ids of the calls whose last result says `running`. The model waits for you to finish them."""
    salvage: Salvage | None = attrs.field(default=None, eq=False)
    """Set if `resume(id, salvage=True)` skipped something."""
    _wording: texts.Wording | None = attrs.field(default=None, eq=False, repr=False)

    def for_request(self) -> list[Entry]:
        """The form to send: without our sentinel, our flags and the entries that are not for the model."""
        on_failure.set(WeakMethod(self._request_failed))
        return request_form(self.messages)

    def _request_failed(self, error: Exception, next_attempt: int | None) -> None:
        if is_refused_for_size(classify(error)):
            request = request_form(self.messages)
            self.messages.extend(note_refusal(request, error, self.messages, self._wording))


def recover(
    messages: Iterable[Any],
    *,
    turn_ending_tools: Collection[str] = (),
    wording: texts.Wording | None = None,
) -> Recovery:
    """Repair the transcript of an agent that was killed, so that the model's API accepts it again.

        reply = ask_model(recover(saved_lines).for_request())

    Takes entries, SDK objects or JSON lines, and alters none. Recovering the result changes nothing.
    Damage, or an entry of an unknown shape, raises `SessionStoreCorrupted`.
    After the result of a tool in `turn_ending_tools`, the model is not asked to continue.
    """
    repairs: Counter[str] = Counter()
    entries = decode(list(messages), repairs, refuse_unknown=True)
    return recover_entries(entries, repairs, turn_ending_tools=turn_ending_tools, wording=wording)


def recover_entries(
    entries: list[Entry],
    repairs: Counter[str] | None = None,
    *,
    turn_ending_tools: Collection[str] = (),
    wording: texts.Wording | None = None,
) -> Recovery:
    """`recover`, for entries that are decoded. `repairs` are those that decoding made."""
    counts = Counter(repairs)
    attachments = [found for entry in entries if (found := _attachment(entry))]
    entries = make_valid(entries, wording, counts)

    dialogue = list(filter(is_said, entries))
    pending = None
    if dialogue and not _is_finished(dialogue):
        if speaker(dialogue[-1]) == "user" and not only_results(dialogue[-1]):
            pending = dialogue[-1]
        elif not _ends_the_turn(dialogue, turn_ending_tools):
            pending = {"role": "user", "content": texts.CONTINUE.text(False, wording), "is_meta": True}
            entries.append(pending)
            counts["interrupted_turn"] += 1
        last = next(entry for entry in reversed(entries) if speaker(entry) or entry.get("is_sentinel"))
        if not last.get("is_sentinel"):
            no_response = texts.NO_RESPONSE.text(False, wording)
            entries.append({"role": "assistant", "content": no_response, "is_sentinel": True})
            counts["sentinel_added"] += 1

    log_repairs(counts)
    return Recovery(
        entries,
        pending,
        {skill.name: skill for attachment in attachments for skill in _skills(attachment)},
        any(attachment.get("type") == "skill_listing" for attachment in attachments),
        [Repair(*pair) for pair in counts.items()],
        running_calls(entries),
        wording=wording,
    )


def decode(
    lines: list[Any],
    repairs: Counter[str],
    *,
    refuse_unknown: bool = False,
    skip: Callable[[int], None] | None = None,
) -> list[Entry]:
    """Only a torn last line is forgiven. One that has its newline was written whole, and damaged later.

    With `skip`, the number of a damaged line is passed to it and nothing is raised.
    An unknown shape in a store was accepted when it was written, so it is only counted.
    """
    entries = []
    for number, line in enumerate(lines, 1):
        is_text = isinstance(line, str | bytes)
        if is_text and not line.strip():
            continue
        try:
            entry = json.loads(line) if is_text else as_plain(line)
        except (ValueError, RecursionError):
            if is_text and number == len(lines) and line[-1:] not in ("\n", b"\n"):
                repairs["torn_last_line"] += 1
                continue
            problem: str | None = "is not JSON"
        else:
            problem = why_damaged(entry)
        if problem is None and (unknown := why_unknown(entry)):
            repairs["unknown_entry"] += 1
            problem = unknown if refuse_unknown else None
        if problem is None:
            entries.append(entry)
        elif skip is None:
            raise SessionStoreCorrupted(f"entry {number} of {len(lines)} {problem}")
        else:
            skip(number)
    return entries


def _is_finished(dialogue: list[Entry]) -> bool:
    """Whether the model has had the last word, and was not in the middle of its work."""
    last = dialogue[-1]
    is_paused = last.get("stop_reason") == "pause_turn" or last.get("phase") == "commentary"
    if speaker(last) != "assistant" or is_paused:
        return False
    if item_kind(last):
        return bool(last["type"] == "image_generation_call")
    return not open_server_calls([last])


def _ends_the_turn(dialogue: list[Entry], turn_ending_tools: Collection[str]) -> bool:
    """Parallel calls finish in any order, so any of the last results counts."""
    last = list(takewhile(only_results, reversed(dialogue)))
    if any(entry.get("is_meta") for entry in last):  # that result is ours, so a tool never finished
        return False
    ids = {call_id for entry in last for call_id, _ in tool_results(entry)}
    asking = takewhile(lambda entry: speaker(entry) == "assistant", reversed(dialogue[: -len(last)]))
    return any(c.id in ids and c.name in turn_ending_tools for entry in asking for c in tool_calls(entry))


def _attachment(entry: Entry) -> Entry | None:
    if "attachment" not in (entry.get("role"), entry.get("type")):
        return None
    places = entry.get("attachment"), entry.get("content")
    return next((found for found in places if isinstance(found, dict)), None)


def _skills(attachment: Entry) -> list[Skill]:
    listed = attachment.get("skills") if attachment.get("type") == "invoked_skills" else None
    return [
        Skill(skill["name"], skill["path"], skill["content"])
        for skill in (listed if isinstance(listed, list) else ())
        if isinstance(skill, dict) and all(isinstance(skill.get(key), str) for key in Skill._fields)
    ]
