"""An approval makes the provider run an MCP tool, and again in each request that lacks the call's record."""

from collections.abc import Callable, Collection

from ._plain import Entry
from ._shapes import id_of


class Approvals:
    """Tells which of a live conversation's approvals no request can have carried yet."""

    def __init__(self, inherited: list[Entry]) -> None:
        """What a conversation starts with may have been sent by the one that it came from."""
        spent = map(id_of, filter(_is_approval, inherited))
        self._first_asked: dict[str | None, object] = dict.fromkeys(spent)
        """By entry id, the occasion on which a request with it was first built. None once it is spent."""

    def unsent(self, entries: list[Entry], occasion: object) -> set[str | None]:
        """The entry ids of those that have been in no request of another occasion."""
        found = set()
        for entry_id in map(id_of, filter(_is_approval, entries)):
            if self._first_asked.setdefault(entry_id, occasion) == occasion:
                found.add(entry_id)
            else:
                self._first_asked[entry_id] = None
        return found


def withdraw_spent(
    entries: list[Entry], unsent: Collection[str | None], interrupted: str, repaired: Callable[[str], None]
) -> list[Entry]:
    """Make a denial of each approval that may have been sent, if what came of it is not on record."""
    if not any(map(_is_approval, entries)):
        return entries
    kept, on_record, may_be_hidden = [], set(), False
    for entry in reversed(entries):
        on_record.update(approval_used(entry))
        may_be_hidden |= entry.get("type") == "item_reference"
        is_open = _is_approval(entry) and str(entry["approval_request_id"]) not in on_record
        if is_open and not may_be_hidden and id_of(entry) not in unsent:
            repaired("approval_withdrawn")
            entry = entry | {"approve": False, "reason": interrupted, "is_meta": True}
        kept.append(entry)
    return kept[::-1]


def approval_used(entry: Entry) -> list[str]:
    """The id of the request for approval, if the entry is the record of an approved call."""
    found = entry.get("approval_request_id") if entry.get("type") == "mcp_call" else None
    return [found] if isinstance(found, str) else []


def _is_approval(entry: Entry) -> bool:
    return (
        entry.get("type") == "mcp_approval_response"
        and "approval_request_id" in entry
        and bool(entry.get("approve"))
    )
