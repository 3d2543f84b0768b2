"""What was saved twice is kept once, and different calls that share an id get one each."""

from collections import Counter, deque
from collections.abc import Callable
from copy import copy

from . import _items as items
from ._plain import Entry, without
from ._shapes import (
    OUR_KEYS,
    ToolCall,
    id_of,
    is_running,
    relinked,
    speaker,
    tool_calls,
    tool_results,
    with_parts,
)

Repaired = Callable[[str], None]


def drop_repeated_entries(entries: list[Entry], repaired: Repaired) -> list[Entry]:
    """An entry repeats by its own id. An item also repeats by the provider's id, if it says the same."""
    kept, seen = [], set()
    by_item_id: dict[str, Entry] = {}
    for entry in entries:
        is_repeat = (entry_id := id_of(entry)) is not None and entry_id in seen
        if speaker(entry) and entry.get("id") and (items.kind_of(entry) or items.is_output_message(entry)):
            said = without(entry, *OUR_KEYS)
            is_repeat |= speaker(entry) != "tool" and by_item_id.get(str(entry["id"])) == said
            by_item_id[str(entry["id"])] = said
        if is_repeat:
            repaired("repeated_entry")
        else:
            kept.append(entry)
            seen.add(entry_id)
    return kept


def with_distinct_calls(entries: list[Entry], repaired: Repaired) -> list[Entry]:
    ids = [call.id for entry in entries if speaker(entry) for call in tool_calls(entry)]
    if len(taken := set(ids)) == len(ids):
        return entries
    return _rename_reused_ids(drop_repeated_calls(entries, repaired), taken, repaired)


def drop_repeated_calls(entries: list[Entry], repaired: Repaired) -> list[Entry]:
    """Of a call that is made again before anyone has answered, the later copy stays: it may be more whole."""
    kept: list[Entry] = []
    later: dict[str, tuple[ToolCall, int]] = {}
    for position in reversed(range(len(entries))):
        entry = _unshared(entries[position])
        if speaker(entry) in ("user", "tool"):
            later.clear()
        repeats: dict[int, Entry | None] = {}
        for call in reversed(tool_calls(entry) if speaker(entry) else []):
            twin, found_at = later.get(call.id, (None, position))
            if twin is None or not _is_same_call(call, twin):
                later[call.id] = call, position
                continue
            repaired("repeated_call")
            repeats[id(call.source)] = None
            if found_at != position and id(entry) not in repeats and _said(entry) == _said(entries[found_at]):
                repeats[id(entry)] = None
        if rest := with_parts(entry, repeats) if repeats else entry:
            kept.append(rest)
    return kept[::-1]


def _is_same_call(one: ToolCall, other: ToolCall) -> bool:
    """A streamed item is announced without its arguments, under the id that it has when it is done."""
    is_announcement = one.source.get("status") == "in_progress" and one.source.get("id") == other.source.get(
        "id"
    )
    return (one.id, one.name) == (other.id, other.name) and (
        is_announcement or one.arguments == other.arguments
    )


def _rename_reused_ids(entries: list[Entry], taken: set[str], repaired: Repaired) -> list[Entry]:
    """A result belongs to the latest message that used its id, and there to the first call still open."""
    uses: Counter[str] = Counter()
    waiting: dict[str, deque[str]] = {}
    in_this_message: set[str] = set()
    renamed = []
    for entry in entries:
        changes: dict[int, Entry | None] = {}
        for call in tool_calls(entry) if speaker(entry) else ():
            new_id = call.id
            while uses[call.id] and new_id in taken:
                uses[call.id] += 1
                new_id = f"{call.id}_{uses[call.id]}"
            uses[call.id] = uses[call.id] or 1
            taken.add(new_id)
            if call.id not in in_this_message:
                in_this_message.add(call.id)
                waiting[call.id] = deque()
            waiting[call.id].append(new_id)
            if new_id != call.id:
                repaired("reused_call_id")
                changes[id(call.source)] = relinked(call.source, new_id)
        for call_id, result in tool_results(entry) if speaker(entry) else ():
            if ids := waiting.get(call_id):
                new_id = ids[0] if is_running(result) or len(ids) == 1 else ids.popleft()
                changes[id(result)] = relinked(result, new_id)
        if speaker(entry) in ("user", "tool") or entry.get("tool_calls") or entry.get("stop_reason"):
            in_this_message.clear()
        renamed.append((changes and with_parts(entry, changes)) or entry)
    return renamed


def _said(entry: Entry) -> tuple[object, object]:
    return entry.get("content"), entry.get("tool_calls")


def _unshared(entry: Entry) -> Entry:
    """Parts are told apart by `id()`, so a list may not hold one object twice."""
    for key in ("content", "tool_calls"):
        if isinstance(parts := entry.get(key), list) and len(set(map(id, parts))) < len(parts):
            entry = entry | {key: list(map(copy, parts))}
    return entry
