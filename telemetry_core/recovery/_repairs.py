"""The repairs that make a transcript valid for a model's API.

A crash leaves entries that were saved twice, calls without results and replies that stop halfway. An API
refuses all of these, in every later request. `make_valid` has the repairs in their order. Each takes linear
time, edits copies of the entries in place, and counts what it did in `repairs`.
"""

from collections import Counter, deque
from collections.abc import Collection, Mapping

from .. import log
from .._capture import Safe
from ..errors import messages as texts
from ..errors._classification import was_refused
from ..errors._requests import sent_body
from ._results import result_entry
from ._shapes import (
    OUR_KEYS,
    SERVER_CALLS,
    THINKING,
    Entry,
    ToolCall,
    blocks,
    editable,
    id_of,
    is_async,
    is_blank,
    is_hosted,
    is_output_message,
    is_prompt,
    is_running,
    is_usable,
    item_kind,
    model_blocks,
    only_results,
    open_server_calls,
    relink,
    remove_parts,
    speaker,
    tool_calls,
    tool_results,
    why_unknown,
    without,
)


def make_valid(
    entries: list[Entry],
    wording: texts.Wording | None,
    repairs: Counter[str],
    *,
    live: bool = False,
    unsent_approvals: Collection[str | None] = (),
) -> list[Entry]:
    """Make every repair. Repeats go first, or a repeated call would be taken for an unanswered one."""
    interrupted = texts.TOOL_INTERRUPTED.text(False, wording)
    entries = _drop_repeated_entries(list(map(editable, entries)), repairs)
    entries = _make_calls_distinct(entries, repairs)
    entries = _drop_empty_messages(entries, repairs)
    _drop_blank_text_in_results(entries, texts.NO_OUTPUT.text(False, wording), repairs)
    entries = _pair_calls_with_results(entries, interrupted, repairs, live=live)
    _withdraw_spent_approvals(entries, unsent_approvals, interrupted, repairs)
    _hold_back_dangling_reasoning(entries, repairs)
    _close_abandoned_server_calls(entries, interrupted, repairs)
    return entries


def log_repairs(repairs: Mapping[str, int]) -> None:
    for kind, times in repairs.items():
        log.warning("transcript repaired", repair=Safe(kind), times=Safe(times))


def _drop_empty_messages(entries: list[Entry], repairs: Counter[str]) -> list[Entry]:
    """A stream that was saved by block has its thinking in an entry of its own, which the API needs back."""
    provider_ids = {
        str(entry["id"]) for entry in entries if entry.get("id") and speaker(entry) and is_usable(entry)
    }

    def is_needed(entry: Entry) -> bool:
        if not speaker(entry) or is_usable(entry) or why_unknown(entry):
            return True
        return str(entry.get("id")) in provider_ids and any(b.get("type") in THINKING for b in blocks(entry))

    kept = list(filter(is_needed, entries))
    repairs += Counter(empty_message=len(entries) - len(kept))
    return kept


def _drop_blank_text_in_results(entries: list[Entry], no_output: str, repairs: Counter[str]) -> None:
    """The APIs refuse a blank text block at any depth, and an error result that says nothing."""
    for entry in filter(speaker, entries):
        results = [result for _, result in tool_results(entry)]
        results += [block for block in model_blocks(entry) if block.get("type") == "mcp_tool_result"]
        for result in results:
            key = "output" if item_kind(result) else "content"
            rest = _without_blank_text(result.get(key))
            if result.get("is_error") and key == "content" and not str(rest or "").strip():
                rest = no_output
            if rest != result.get(key):
                repairs["blank_text"] += 1
                result[key] = rest or ""


def _without_blank_text(content: object) -> object:
    """A block that held nothing else, such as a search result, goes too."""
    if not isinstance(content, list):
        return content
    kept = []
    for block in content:
        if isinstance(block, dict) and isinstance(block.get("content"), list) and block["content"]:
            block = block | {"content": _without_blank_text(block["content"])}
            if block["content"]:
                kept.append(block)
        elif not isinstance(block, dict) or not is_blank(block):
            kept.append(block)
    return kept


def _hold_back_dangling_reasoning(entries: list[Entry], repairs: Counter[str]) -> None:
    """The Responses API refuses a reasoning item without the output that it led to."""
    output_follows = False
    for entry in reversed(entries):
        who, is_item = speaker(entry), item_kind(entry) is not None
        if who and is_item and entry["type"] == "reasoning":
            if not output_follows:
                repairs["empty_message"] += 1
                entry["is_unsent"] = True
        elif who and not (who == "system" and is_item and entry["type"] != "item_reference"):
            output_follows = who == "assistant" or entry.get("type") == "item_reference"


def _drop_repeated_entries(entries: list[Entry], repairs: Counter[str]) -> list[Entry]:
    """An entry repeats by its own id. An item also repeats by the provider's id, if it says the same."""
    kept, seen = [], set()
    by_item_id: dict[str, Entry] = {}
    for entry in entries:
        is_repeat = (entry_id := id_of(entry)) is not None and entry_id in seen
        if speaker(entry) and entry.get("id") and (item_kind(entry) or is_output_message(entry)):
            said = without(entry, *OUR_KEYS)
            is_repeat |= speaker(entry) != "tool" and by_item_id.get(str(entry["id"])) == said
            by_item_id[str(entry["id"])] = said
        if is_repeat:
            repairs["repeated_entry"] += 1
        else:
            kept.append(entry)
            seen.add(entry_id)
    return kept


def _make_calls_distinct(entries: list[Entry], repairs: Counter[str]) -> list[Entry]:
    """Keep once a call that was saved twice, and give different calls that share an id one each."""
    ids = [call.id for entry in entries if speaker(entry) for call in tool_calls(entry)]
    if len(taken := set(ids)) == len(ids):
        return entries
    entries = drop_repeated_calls(entries, repairs)
    _rename_reused_ids(entries, taken, repairs)
    return entries


def drop_repeated_calls(entries: list[Entry], repairs: Counter[str]) -> list[Entry]:
    """Of a call that is made again before anyone has answered, the later copy stays: it may be more whole."""
    kept: list[Entry] = []
    later: dict[str, tuple[ToolCall, Entry]] = {}
    for entry in reversed(entries):
        if speaker(entry) in ("user", "tool"):
            later.clear()
        repeats, as_saved = [], entry.copy()
        for call in reversed(tool_calls(entry) if speaker(entry) else []):
            twin, found_in = later.get(call.id, (None, as_saved))
            if twin is None or not _is_same_call(call, twin):
                later[call.id] = call, as_saved
                continue
            repairs["repeated_call"] += 1
            says_the_same = (found_in.get(key) == entry.get(key) for key in ("content", "tool_calls"))
            is_saved_twice = found_in is not as_saved and all(says_the_same)
            repeats.append(entry if is_saved_twice else call.source)
        if remove_parts(entry, repeats):
            kept.append(entry)
    return kept[::-1]


def _is_same_call(one: ToolCall, other: ToolCall) -> bool:
    """A streamed item is announced without its arguments, under the id that it has when it is done."""
    is_same_item = one.source.get("id") == other.source.get("id")
    is_announcement = is_same_item and one.source.get("status") == "in_progress"
    is_alike = (one.id, one.name) == (other.id, other.name)
    return is_alike and (is_announcement or one.arguments == other.arguments)


def _rename_reused_ids(entries: list[Entry], taken: set[str], repairs: Counter[str]) -> None:
    """A result belongs to the latest message that used its id, and there to the first call still open."""
    uses: Counter[str] = Counter()
    waiting: dict[str, deque[str]] = {}
    in_this_message: set[str] = set()
    for entry in entries:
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
                repairs["reused_call_id"] += 1
                relink(call.source, new_id)
        for call_id, result in tool_results(entry) if speaker(entry) else ():
            if ids := waiting.get(call_id):
                new_id = ids[0] if is_running(result) or len(ids) == 1 else ids.popleft()
                relink(result, new_id)
        if speaker(entry) in ("user", "tool") or entry.get("tool_calls") or entry.get("stop_reason"):
            in_this_message.clear()


class _Round:
    """The calls of one reply of the model, and the place at which their missing results belong."""

    def __init__(self) -> None:
        self.unanswered: dict[str, ToolCall] = {}
        self.late: list[Entry] = []


class _Pairing:
    """Reads entries in order. No two calls may have the same id."""

    def __init__(self, repairs: Counter[str]) -> None:
        self.placed: list[Entry | _Round] = []
        self._repairs = repairs
        self._askers: dict[str, _Round] = {}
        self._running: set[str] = set()
        self._hosted: set[str] = set()
        self._current: _Round | None = None
        self._reply: Entry | None = None
        """The last entry of a reply that may go on in the next one, as a stream saved by block does."""
        self._has_references = False
        """Whether the provider holds items that we cannot see, among which may be calls."""

    def add(self, entry: Entry) -> None:
        if (who := speaker(entry)) is None or (who == "system" and item_kind(entry)):
            self._has_references |= entry.get("type") == "item_reference"
            self.placed.append(entry)
            return
        results = tool_results(entry)
        moved = [result for call_id, result in results if not self._stays(call_id, result)]
        if not remove_parts(entry, moved):
            if item_kind(entry):  # version 1 of the store has always kept every item
                self.placed.append(entry | {"is_unsent": True})
            return
        answers_hosted_call = any(call_id in self._hosted for call_id, _ in results)
        if answers_hosted_call or (is_hosted(entry) and not tool_calls(entry)):
            self.placed.append(entry)  # the provider's own result, in the middle of its reply
            return
        if not only_results(entry) and not self._continues_reply(entry):
            self.end_round()
        for call in tool_calls(entry):
            self._current = self._askers[call.id] = self._current or _Round()
            self._current.unanswered[call.id] = call
            if is_hosted(call.source):
                self._hosted.add(call.id)
        self._reply = entry if who == "assistant" and not entry.get("tool_calls") else None
        self.placed.append(entry)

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
        is_item = item_kind(result) is not None  # that API takes a result anywhere after its call
        if asker is None and call_id not in self._running and not (is_item and self._has_references):
            self._repairs["result_without_call"] += 1
            return False
        self._running.discard(call_id)
        if is_running(result):
            self._running.add(call_id)
        if asker is None:
            return True
        del asker.unanswered[call_id]
        if asker is self._current or is_item:
            return True
        self._repairs["late_result"] += 1
        asker.late.append(result if "role" in result else {"role": "user", "content": [result]})
        return False


def _pair_calls_with_results(
    entries: list[Entry], interrupted: str, repairs: Counter[str], *, live: bool
) -> list[Entry]:
    """`live` says that the process which runs the tools still exists, so async calls may be at work."""
    pairing = _Pairing(repairs)
    for entry in _without_outdated_placeholders(entries, repairs):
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
                repairs["call_without_result"] += 1
                paired.append(result_entry(call, interrupted, is_error=True) | {"is_meta": True})
    return paired


def running_calls(entries: list[Entry]) -> list[str]:
    """The ids of the calls that are open by design: async ones, and those whose last result is `running`."""
    is_open: dict[str, bool] = {}
    for entry in filter(speaker, entries):
        is_open |= {call.id: is_async(call) for call in tool_calls(entry)}
        is_open |= {call_id: is_running(result) for call_id, result in tool_results(entry)}
    return [call_id for call_id, still in is_open.items() if still]


def _without_outdated_placeholders(entries: list[Entry], repairs: Counter[str]) -> list[Entry]:
    """Our "outcome unknown" gives way to a real result that the app has added since."""
    placeholders: dict[str, int] = {}
    outdated = set()
    for position, entry in enumerate(entries):
        results = tool_results(entry) if (placeholders or entry.get("is_meta")) and speaker(entry) else []
        for call_id, _ in results:
            if not entry.get("is_meta"):
                if call_id in placeholders:
                    repairs["placeholder_replaced"] += 1
                    outdated.add(placeholders.pop(call_id))
            elif len(results) == 1 and only_results(entry):
                placeholders[call_id] = position
    return [entry for position, entry in enumerate(entries) if position not in outdated]


class Approvals:
    """Tells which of a live conversation's approvals no request can have carried yet.

    An approval makes the provider run an MCP tool, and again in each request that lacks the call's record.
    """

    def __init__(self, inherited: list[Entry]) -> None:
        """What a conversation starts with may have been sent by the one that it came from."""
        spent = map(id_of, filter(_is_approval, inherited))
        self._first_asked: dict[str | None, tuple[object, int] | None] = dict.fromkeys(spent)
        """By entry id, the occasion and attempt of the request that had it. None once it is spent."""
        self._in_last_request: set[str | None] = set()

    def unsent(self, entries: list[Entry], occasion: object, attempt: int) -> set[str | None]:
        """The entry ids of those that have been in no request of another occasion or attempt."""
        self._in_last_request = set()
        for entry_id in map(id_of, filter(_is_approval, entries)):
            if self._first_asked.setdefault(entry_id, (occasion, attempt)) == (occasion, attempt):
                self._in_last_request.add(entry_id)
            else:
                self._first_asked[entry_id] = None
        return self._in_last_request

    def request_failed(self, error: BaseException, next_attempt: int | None) -> None:
        """A refusal passes the approvals on to the next attempt or request. Any other failure spends them."""
        for entry_id in self._in_last_request:
            body = sent_body(error)
            is_of_another_request = body is not None and b"mcp_approval_response" not in body
            if is_of_another_request or not was_refused(error):
                self._first_asked[entry_id] = None
            elif asked := self._first_asked.get(entry_id):
                del self._first_asked[entry_id]
                if next_attempt is not None:
                    self._first_asked[entry_id] = asked[0], next_attempt


def _withdraw_spent_approvals(
    entries: list[Entry], unsent: Collection[str | None], interrupted: str, repairs: Counter[str]
) -> None:
    """Make a denial of each approval that may have been sent, if what came of it is not on record."""
    on_record = set()
    for entry in reversed(entries):
        if entry.get("type") == "item_reference":
            return  # the record of any earlier call may be behind it
        on_record.update(approval_used(entry))
        is_open = _is_approval(entry) and str(entry["approval_request_id"]) not in on_record
        if is_open and id_of(entry) not in unsent:
            repairs["approval_withdrawn"] += 1
            entry.update(approve=False, reason=interrupted, is_meta=True)


def approval_used(entry: Entry) -> list[str]:
    """The id of the request for approval, if the entry is the record of an approved call."""
    found = entry.get("approval_request_id") if entry.get("type") == "mcp_call" else None
    return [found] if isinstance(found, str) else []


def _is_approval(entry: Entry) -> bool:
    is_response = entry.get("type") == "mcp_approval_response" and "approval_request_id" in entry
    return is_response and bool(entry.get("approve"))


def _close_abandoned_server_calls(entries: list[Entry], interrupted: str, repairs: Counter[str]) -> None:
    """Give an error result to each of the provider's open calls after which the user has said something."""
    end = next((n for n in reversed(range(len(entries))) if is_prompt(entries[n])), 0)
    abandoned = open_server_calls(entries[:end])
    if not abandoned or not (abandoned := abandoned & open_server_calls(entries)):
        return
    repairs["server_call_without_result"] += len(abandoned)
    for entry in filter(model_blocks, entries):
        content, entry["content"] = entry["content"], []
        for block in content:
            if isinstance(caller := block.get("caller"), dict) and str(caller.get("tool_id")) in abandoned:
                del block["caller"]  # the code that made this call is no longer waiting for it
            entry["content"].append(block)
            if block.get("type") in SERVER_CALLS and str(block.get("id")) in abandoned:
                entry["content"].append(_server_error(block, interrupted))


def _server_error(use: Entry, interrupted: str) -> Entry:
    link = {"tool_use_id": use.get("id")}
    if use["type"] == "mcp_tool_use":
        return {"type": "mcp_tool_result", **link, "is_error": True, "content": interrupted}
    kind = str(use.get("name")).partition("_tool_")[0] + "_tool_result"
    return {"type": kind, **link, "content": {"type": f"{kind}_error", "error_code": "unavailable"}}
