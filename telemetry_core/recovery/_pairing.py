"""Give every tool call its result, in a place where the API accepts it. Takes linear time."""

from collections.abc import Callable

from . import _items as items
from ._plain import Entry
from ._results import result_entry
from ._shapes import (
    ToolCall,
    is_async,
    is_running,
    only_results,
    speaker,
    tool_calls,
    tool_results,
    unsent,
    with_parts,
)


class _Round:
    """The calls of one reply of the model, and the place at which their missing results belong."""

    def __init__(self) -> None:
        self.unanswered: dict[str, ToolCall] = {}
        self.late: list[Entry] = []


class _Pairing:
    """Reads entries in order. No two calls may have the same id."""

    def __init__(self, repaired: Callable[[str], None]) -> None:
        self.placed: list[Entry | _Round] = []
        self._repaired = repaired
        self._askers: dict[str, _Round] = {}
        self._running: set[str] = set()
        self._hosted: set[str] = set()
        self._current: _Round | None = None
        self._reply: Entry | None = None
        """The last entry of a reply that may go on in the next one, as a stream saved by block does."""
        self._has_references = False
        """Whether the provider holds items that we cannot see, among which may be calls."""

    def add(self, entry: Entry) -> None:
        if (who := speaker(entry)) is None or (who == "system" and items.kind_of(entry)):
            self._has_references |= entry.get("type") == "item_reference"
            self.placed.append(entry)
            return
        results = tool_results(entry)
        moved: dict[int, Entry | None] = {
            id(result): None for call_id, result in results if not self._stays(call_id, result)
        }
        if (rest := with_parts(entry, moved) if moved else entry) is None:
            if items.kind_of(entry):
                self.placed.append(unsent(entry))
            return
        if (items.is_hosted(rest) and not tool_calls(rest)) or any(
            found in self._hosted for found, _ in results
        ):
            self.placed.append(rest)  # the provider's own result, in the middle of its reply
            return
        if not only_results(rest) and not self._continues_reply(rest):
            self.end_round()
        for call in tool_calls(rest):
            self._current = self._askers[call.id] = self._current or _Round()
            self._current.unanswered[call.id] = call
            if items.is_hosted(call.source):
                self._hosted.add(call.id)
        self._reply = rest if who == "assistant" and not rest.get("tool_calls") else None
        self.placed.append(rest)

    def end_round(self) -> None:
        if self._current is not None:
            self.placed.append(self._current)
            self._current = None

    def _continues_reply(self, entry: Entry) -> bool:
        if self._reply is None or speaker(entry) != "assistant":
            return False
        return not (self._reply.get("stop_reason") and self._reply.get("id") != entry.get("id"))

    def _stays(self, call_id: str, result: Entry) -> bool:
        """False if the result has been dropped, or moved up to its call."""
        asker = self._askers.pop(call_id, None)
        is_item = items.kind_of(result) is not None  # that API takes a result anywhere after its call
        if asker is None and call_id not in self._running and not (is_item and self._has_references):
            self._repaired("result_without_call")
            return False
        (self._running.add if is_running(result) else self._running.discard)(call_id)
        if asker is None:
            return True
        del asker.unanswered[call_id]
        if asker is self._current or is_item:
            return True
        self._repaired("late_result")
        asker.late.append(result if "role" in result else {"role": "user", "content": [result]})
        return False


def pair_tools(
    entries: list[Entry], interrupted: str, repaired: Callable[[str], None], *, live: bool
) -> list[Entry]:
    """`live` says that the process which runs the tools still exists, so async calls may be at work."""
    pairing = _Pairing(repaired)
    for entry in _without_outdated_placeholders(entries, repaired):
        pairing.add(entry)
    pairing.end_round()
    paired: list[Entry] = []
    for placed in pairing.placed:
        if not isinstance(placed, _Round):
            paired.append(placed)
            continue
        paired += placed.late
        for call in placed.unanswered.values():
            if not (live and is_async(call)):
                repaired("call_without_result")
                paired.append(result_entry(call, interrupted, is_error=True) | {"is_meta": True})
    return paired


def running_calls(entries: list[Entry]) -> list[str]:
    """The ids of the calls that are open by design: async ones, and those whose last result is `running`."""
    is_open: dict[str, bool] = {}
    for entry in filter(speaker, entries):
        is_open |= {call.id: is_async(call) for call in tool_calls(entry)}
        is_open |= {call_id: is_running(result) for call_id, result in tool_results(entry)}
    return [call_id for call_id, still in is_open.items() if still]


def _without_outdated_placeholders(entries: list[Entry], repaired: Callable[[str], None]) -> list[Entry]:
    """Our "outcome unknown" gives way to a real result that the app has added since."""
    placeholders: dict[str, int] = {}
    outdated = set()
    for position, entry in enumerate(entries):
        results = tool_results(entry) if (placeholders or entry.get("is_meta")) and speaker(entry) else []
        for call_id, _ in results:
            if not entry.get("is_meta"):
                if call_id in placeholders:
                    repaired("placeholder_replaced")
                    outdated.add(placeholders.pop(call_id))
            elif len(results) == 1 and only_results(entry):
                placeholders[call_id] = position
    return [entry for position, entry in enumerate(entries) if position not in outdated]
