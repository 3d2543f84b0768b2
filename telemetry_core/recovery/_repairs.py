"""The repairs that make a transcript valid, in the order in which they are made."""

from collections.abc import Collection, Mapping

from .. import log
from .._capture import Safe
from ..errors import messages as texts
from . import _items as items
from ._approvals import withdraw_spent
from ._pairing import pair_tools
from ._plain import Entry
from ._repeats import Repaired, drop_repeated_entries, with_distinct_calls
from ._server_tools import close_abandoned
from ._shapes import THINKING, blocks, is_usable, speaker, unsent, why_unknown


def make_valid(
    entries: list[Entry],
    wording: texts.Wording | None,
    repaired: Repaired,
    *,
    live: bool = False,
    unsent_approvals: Collection[str | None] = (),
) -> list[Entry]:
    """Repeats go first, because a repeated call would otherwise be taken for an unanswered one."""
    interrupted = texts.TOOL_INTERRUPTED.text(False, wording)
    entries = with_distinct_calls(drop_repeated_entries(entries, repaired), repaired)
    entries = pair_tools(_drop_empty_messages(entries, repaired), interrupted, repaired, live=live)
    entries = withdraw_spent(entries, unsent_approvals, interrupted, repaired)
    return close_abandoned(_drop_dangling_reasoning(entries, repaired), interrupted, repaired)


def log_repairs(repairs: Mapping[str, int]) -> None:
    for kind, times in repairs.items():
        log.warning("transcript repaired", repair=Safe(kind), times=Safe(times))


def _drop_empty_messages(entries: list[Entry], repaired: Repaired) -> list[Entry]:
    """A stream that was saved by block has its thinking in an entry of its own, which the API needs back."""
    provider_ids = {
        str(entry["id"]) for entry in entries if entry.get("id") and speaker(entry) and is_usable(entry)
    }

    def is_needed(entry: Entry) -> bool:
        if not speaker(entry) or is_usable(entry) or why_unknown(entry):
            return True
        return str(entry.get("id")) in provider_ids and any(b.get("type") in THINKING for b in blocks(entry))

    kept = list(filter(is_needed, entries))
    for _ in range(len(entries) - len(kept)):
        repaired("empty_message")
    return kept


def _drop_dangling_reasoning(entries: list[Entry], repaired: Repaired) -> list[Entry]:
    """The Responses API refuses a reasoning item without the output that it led to."""
    kept, output_follows = [], False
    for entry in reversed(entries):
        who, is_item = speaker(entry), items.kind_of(entry) is not None
        if who and is_item and entry["type"] == "reasoning":
            if not output_follows:
                repaired("empty_message")
                entry = unsent(entry)
        elif who and not (who == "system" and is_item and entry["type"] != "item_reference"):
            output_follows = who == "assistant" or entry.get("type") == "item_reference"
        kept.append(entry)
    return kept[::-1]
