"""Tools that the provider runs, in the Anthropic shape. While one is open, the user may only send results."""

from collections.abc import Callable, Iterable

from ._plain import Entry, without
from ._shapes import blocks, is_prompt, speaker

_USES = ("server_tool_use", "mcp_tool_use")


def opened(entry: Entry) -> list[str]:
    return [str(block.get("id")) for block in _model_blocks(entry) if block.get("type") in _USES]


def answered(entry: Entry) -> list[str]:
    results = (block for block in _model_blocks(entry) if str(block.get("type")).endswith("_tool_result"))
    return [str(block.get("tool_use_id")) for block in results]


def unanswered(entries: Iterable[Entry]) -> set[str]:
    found: set[str] = set()
    for entry in entries:
        found.update(opened(entry))
        found.difference_update(answered(entry))
    return found


def close_abandoned(entries: list[Entry], interrupted: str, repaired: Callable[[str], None]) -> list[Entry]:
    """Give an error result to each open call after which the user has said something."""
    end = next((n for n in reversed(range(len(entries))) if is_prompt(entries[n])), 0)
    abandoned = unanswered(entries[:end])
    if not abandoned or not (abandoned := abandoned & unanswered(entries)):
        return entries
    for _ in abandoned:
        repaired("server_call_without_result")

    def closed(block: Entry) -> list[Entry]:
        if isinstance(caller := block.get("caller"), dict) and str(caller.get("tool_id")) in abandoned:
            block = without(block, "caller")  # the code that made this call is no longer waiting for it
        is_abandoned = block.get("type") in _USES and str(block.get("id")) in abandoned
        return [block, _error_result(block, interrupted)] if is_abandoned else [block]

    return [
        entry | {"content": [new for block in found for new in closed(block)]}
        if (found := _model_blocks(entry))
        else entry
        for entry in entries
    ]


def _error_result(use: Entry, interrupted: str) -> Entry:
    link = {"tool_use_id": use.get("id")}
    if use["type"] == "mcp_tool_use":
        return {"type": "mcp_tool_result", **link, "is_error": True, "content": interrupted}
    kind = str(use.get("name")).partition("_tool_")[0] + "_tool_result"
    return {"type": kind, **link, "content": {"type": f"{kind}_error", "error_code": "unavailable"}}


def _model_blocks(entry: Entry) -> list[Entry]:
    return found if (found := blocks(entry)) and speaker(entry) == "assistant" else []
