"""Turn whatever a crash left of a transcript into one that the model's API accepts."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import takewhile
from typing import Any, NamedTuple

import attrs

from .. import log
from .._capture import Safe
from ..errors import messages as texts
from ._shapes import (
    Entry,
    ToolCall,
    as_entry,
    as_plain,
    blocks,
    has_thinking,
    id_of,
    is_message,
    is_usable,
    only_results,
    request_form,
    result_entry,
    tool_calls,
    tool_results,
    why_invalid,
)
from .errors import SessionStoreCorrupted


class Skill(NamedTuple):
    name: str
    path: str
    content: str


class Repair(NamedTuple):
    kind: str
    times: int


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

    def for_request(self) -> list[Entry]:
        """The form to send: without our sentinel, our flags and the entries that are not messages."""
        return request_form(self.messages)


def recover(
    messages: Iterable[Any],
    *,
    turn_ending_tools: Collection[str] = (),
    wording: texts.Wording | None = None,
) -> Recovery:
    """Repair the transcript of an agent that was killed, so that the model's API accepts it again.

        reply = ask_model(recover(saved_lines).for_request())

    Takes entries, SDK messages or JSON lines, and alters none. Recovering the result changes nothing.
    After the result of a tool in `turn_ending_tools`, the model is not asked to continue.
    """
    repairs: Counter[str] = Counter()

    def repaired(kind: str) -> None:
        repairs[kind] += 1

    entries = decode(list(messages), repaired)
    attachments = [found for entry in entries if (found := _attachment(entry))]
    entries = make_valid(entries, wording, repaired)

    dialogue = [
        entry for entry in entries if is_message(entry) and entry["role"] not in ("system", "developer")
    ]
    pending = None
    if dialogue and dialogue[-1]["role"] != "assistant":
        if not only_results(dialogue[-1]):
            pending = dialogue[-1]
        elif not _ends_the_turn(dialogue, turn_ending_tools):
            pending = {"role": "user", "content": texts.CONTINUE.text(False, wording), "is_meta": True}
            entries.append(pending)
            repaired("interrupted_turn")
        last = next(entry for entry in reversed(entries) if is_message(entry) or entry.get("is_sentinel"))
        if not last.get("is_sentinel"):
            no_response = texts.NO_RESPONSE.text(False, wording)
            entries.append({"role": "assistant", "content": no_response, "is_sentinel": True})
            repaired("sentinel_added")

    for kind, times in repairs.items():
        log.warning("transcript repaired", repair=Safe(kind), times=Safe(times))
    return Recovery(
        entries,
        pending,
        {skill.name: skill for attachment in attachments for skill in _skills(attachment)},
        any(attachment.get("type") == "skill_listing" for attachment in attachments),
        [Repair(*pair) for pair in repairs.items()],
    )


def decode(items: list[Any], repaired: Callable[[str], None]) -> list[Entry]:
    """Only a torn last line is forgiven. One that has its newline was written whole, and damaged later."""
    entries = []
    for number, item in enumerate(items, 1):
        if isinstance(item, str | bytes):
            if not item.strip():
                continue
            try:
                item = json.loads(item)
            except (ValueError, RecursionError):
                if number < len(items) or item[-1:] in ("\n", b"\n"):
                    raise SessionStoreCorrupted(f"entry {number} of {len(items)} is not JSON") from None
                repaired("torn_last_line")
                continue
        if problem := why_invalid(item := as_plain(item)):
            raise SessionStoreCorrupted(f"entry {number} of {len(items)} {problem}")
        entries.append(item)
    return entries


def make_valid(
    entries: list[Entry], wording: texts.Wording | None, repaired: Callable[[str], None] = lambda kind: None
) -> list[Entry]:
    """Repeats go first, because a repeated call would otherwise be taken for an unanswered one."""
    # A stream that was saved by block has its thinking in an entry of its own, which the API needs back.
    provider_ids = {
        str(entry["id"]) for entry in entries if is_message(entry) and entry.get("id") and is_usable(entry)
    }
    kept, seen = [], set()
    for entry in entries:
        if (entry_id := id_of(entry)) is not None and entry_id in seen:
            repaired("repeated_entry")
        elif is_message(entry) and not is_usable(entry) and not _leads_into(entry, provider_ids):
            repaired("empty_message")
        else:
            kept.append(entry)
            seen.add(entry_id)
    return _pair_tools(kept, texts.TOOL_INTERRUPTED.text(False, wording), repaired)


class _Turn:
    """The calls of one assistant message, and the place at which their missing results belong."""

    def __init__(self) -> None:
        self.unanswered: dict[str, ToolCall] = {}
        self.late: list[Entry] = []


def _pair_tools(entries: Iterable[Entry], interrupted: str, repaired: Callable[[str], None]) -> list[Entry]:
    """Give every tool call exactly one result, right after it. Takes linear time."""
    placed: list[Entry | _Turn] = []
    askers: dict[str, _Turn] = {}
    current: _Turn | None = None
    continues = False
    """Whether another assistant entry would belong to the same message, as in a stream saved by block."""

    for entry in entries:
        if not is_message(entry):
            placed.append(entry)
            continue
        misplaced = set()
        for call_id, result in tool_results(entry):
            asker = askers.pop(call_id, None)
            if asker is not None:
                del asker.unanswered[call_id]
            if asker is None or asker is not current:
                misplaced.add(id(result))
                repaired("result_without_call" if asker is None else "late_result")
                if asker is not None:
                    asker.late.append(as_entry(result))
        if misplaced:
            entry = {**entry, "content": [block for block in blocks(entry) if id(block) not in misplaced]}
            if entry["role"] == "tool" or not is_usable(entry):
                continue

        calls = tool_calls(entry)
        is_same_turn = only_results(entry) or (continues and entry["role"] == "assistant")
        if current is not None and not is_same_turn:
            placed.append(current)
            current = None
        for call in calls:
            current = askers[call.id] = current or _Turn()
            current.unanswered[call.id] = call
        continues = entry["role"] == "assistant" and not entry.get("tool_calls")
        placed.append(entry)

    paired: list[Entry] = []
    for item in (*placed, current or _Turn()):
        if not isinstance(item, _Turn):
            paired.append(item)
            continue
        paired += item.late
        for call in item.unanswered.values():
            repaired("call_without_result")
            paired.append(result_entry(call, interrupted, is_error=True) | {"is_meta": True})
    return paired


def _leads_into(entry: Entry, provider_ids: set[str]) -> bool:
    return str(entry.get("id")) in provider_ids and has_thinking(entry)


def _ends_the_turn(dialogue: list[Entry], turn_ending_tools: Collection[str]) -> bool:
    """Parallel calls finish in any order, so any of the last results counts."""
    last = list(takewhile(only_results, reversed(dialogue)))
    if any(entry.get("is_meta") for entry in last):  # that result is ours, so a tool never finished
        return False
    ids = {call_id for entry in last for call_id, _ in tool_results(entry)}
    asking = takewhile(lambda entry: entry["role"] == "assistant", reversed(dialogue[: -len(last)]))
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
