"""Decide which entries a shorter conversation keeps."""

import json
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from ._repairs import approval_used, running_calls
from ._shapes import (
    Entry,
    is_prompt,
    is_running,
    is_said,
    server_calls,
    server_results,
    speaker,
    tool_calls,
    tool_results,
)

_MAX_LISTED_CALLS = 40
_MAX_QUOTED = 80


class Plan(NamedTuple):
    older: list[Entry]
    """All entries before the recent part."""
    kept: list[Entry]
    """Those of `older` that stay."""

    def apply(self, entries: list[Entry], summary: Entry) -> list[Entry]:
        """`entries` may have grown since the plan was made.

        The summary follows a prompt that is kept, or the model would take the prompt for a new one.
        """
        opening = list(takewhile(lambda entry: speaker(entry) != "assistant", self.kept))
        # The Messages API refuses a system message at the start, so none may move there.
        was_leading = set(map(id, takewhile(lambda entry: not is_said(entry), self.older)))
        strays = {id(e): e for e in opening if e.get("role") == "system" and id(e) not in was_leading}
        start = [*(entry for entry in opening if id(entry) not in strays), summary, *strays.values()]
        return [*start, *self.kept[len(opening) :], *entries[len(self.older) :]]

    def removed_calls(self) -> list[str]:
        """A line for each of the last calls that this or an earlier compaction has removed."""
        kept = set(map(id, self.kept))
        lines: list[str] = []
        line_of: dict[str, int] = {}
        for entry in (entry for entry in self.older if speaker(entry) and id(entry) not in kept):
            lines += entry.get("removed_calls", ())
            for call in tool_calls(entry):
                line_of[call.id] = len(lines)
                lines.append(f"{call.name} {_start_of(call.arguments)}")
            for call_id, result in tool_results(entry):
                if not is_running(result) and call_id in line_of:
                    answer = result.get("content", result.get("output"))
                    lines[line_of.pop(call_id)] += f" -> {_start_of(answer)}"
        return lines[-_MAX_LISTED_CALLS:]


def plan(entries: list[Entry], keep: float, *, keep_summaries: bool) -> Plan | None:
    """The recent part is at most `keep` of the whole by size, but never less than the last round.

    Of the rest there stay: instructions, the app's notes, the last prompt, and calls that are still running.
    None if that leaves nothing to remove.
    """
    starts = _round_starts(entries)
    sizes = [0, *accumulate(len(json.dumps(entry)) if speaker(entry) else 0 for entry in entries)]
    cut = next((start for start in starts if sizes[-1] - sizes[start] <= keep * sizes[-1]), starts[-1])
    prompt = next((e for e in reversed(entries) if is_prompt(e) and not e.get("is_summary")), None)
    running = set(running_calls(entries))

    def is_needed(entry: Entry) -> bool:
        return entry is prompt or any(call.id in running for call in tool_calls(entry))

    def always_stays(entry: Entry) -> bool:
        if entry.get("is_summary"):
            return keep_summaries and "removed_calls" not in entry  # such a note is written anew
        return not is_said(entry) and entry.get("role") != "assistant"

    kept: list[Entry] = []
    for start, end in pairwise(start for start in starts if start <= cut):
        found = entries[start:end]
        kept += found if any(map(is_needed, filter(speaker, found))) else filter(always_stays, found)
    is_shorter = sum(map(_is_dialogue, kept)) < sum(map(_is_dialogue, entries[:cut]))
    return Plan(entries[:cut], kept) if is_shorter else None


def _start_of(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return " ".join(text[:_MAX_QUOTED].split()) + "..." * (len(text) > _MAX_QUOTED)


def _is_dialogue(entry: Entry) -> bool:
    return speaker(entry) is not None and not entry.get("is_summary")


def _round_starts(entries: list[Entry]) -> list[int]:
    """The positions at which a prompt or a reply begins, and no call is parted from a result."""
    asked_at: dict[str, int] = {}
    starts, previous = [0], None
    for position, entry in enumerate(entries):
        if (who := speaker(entry)) in (None, "system"):
            continue
        answers = [call_id for call_id, _ in tool_results(entry)] + server_results(entry)
        answers += approval_used(entry)
        is_new_reply = who == "assistant" and previous != "assistant"
        if position and (is_new_reply or (is_prompt(entry) and not answers)):
            starts.append(position)
        calls = [call.id for call in tool_calls(entry)] + server_calls(entry)
        asked_at |= dict.fromkeys(calls, position)
        first_call = min((asked_at[call_id] for call_id in answers if call_id in asked_at), default=position)
        while starts[-1] > first_call:
            starts.pop()
        previous = who
    return starts
