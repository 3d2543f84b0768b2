"""Give every tool call exactly one result, right after it. Takes linear time."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .shapes import (
    Entry,
    ToolCall,
    as_entry,
    blocks,
    is_message,
    is_usable,
    only_results,
    result_entry,
    tool_calls,
    tool_results,
)


class _Turn:
    """The calls of one assistant message, and the place at which their missing results belong."""

    def __init__(self) -> None:
        self.unanswered: dict[str, ToolCall] = {}
        self.late: list[Entry] = []


def pair_tools(entries: Iterable[Entry], interrupted: str, repaired: Callable[[str], None]) -> list[Entry]:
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
        if (
            current is not None
            and not only_results(entry)
            and not (continues and entry["role"] == "assistant")
        ):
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
