"""A conversation, and the store that keeps each one in `<directory>/<id>/` with one writer at a time."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiofiles.os
import attrs

from .. import log
from .._capture import Safe
from ..errors import InvalidOptions, LifecycleFailed, is_abort
from ..errors.messages import CALLS_REMOVED, COMPACTION_FAILED, MESSAGES_REMOVED, SUMMARY, Wording
from . import _compaction as compaction
from . import _disk as disk
from ._checkpoints import Checkpoints
from ._events import Compacted
from ._history import History, Turn
from ._repairs import make_valid
from ._request import request_form
from ._shapes import Entry, speaker
from ._tools import invoke
from ._transcript import Salvage, decode, recover_entries
from .errors import SessionNotFound, SessionStoreCorrupted, SessionStoreNotWired, TurnRunning

Failures = list[tuple[str, BaseException]]
Summarize = Callable[[list[Entry]], str | Awaitable[str]]


@attrs.frozen
class Report:
    """What `close()` and `drain()` return in place of raising."""

    error: LifecycleFailed | None = None

    @property
    def ok(self) -> bool:
        return self.error is None


class Conversation(History):
    """A transcript that saves each entry as it is appended.

    Get one from a `ConversationStore`, and close it with `async with`. `Conversation()` lives in memory.
    """

    def __init__(
        self,
        store: ConversationStore | None = None,
        file: disk.ConversationFile | None = None,
        entries: Iterable[Entry] = (),
    ) -> None:
        super().__init__(file, list(entries), store.wording if store else None)
        self._store = store
        self._closing = asyncio.Lock()
        self._cleanups: list[tuple[str, Callable[[], object]]] = []

    @property
    def checkpoints(self) -> Checkpoints:
        """Saved copies of this conversation."""
        # Not kept: the cycle would make a dropped conversation hold its lock until the next collection.
        store = self._store
        recover = store.recover if store else recover_entries
        return Checkpoints(self, self._file, recover, enabled=bool(store and store.checkpoints_enabled))

    def turn(
        self,
        on_event: Callable[[Any], object] | None = None,
        *,
        max_turns: int | None = None,
        budget: float | None = None,
    ) -> Turn:
        """The guard for one turn: `async with conversation.turn(view.apply) as turn`."""
        return Turn(self, on_event, max_turns, budget)

    async def compact(
        self, summarize: Summarize | None = None, *, keep: float = 0.5, checkpoint: bool | None = None
    ) -> Compacted | None:
        """Shorten the conversation to its newest part, which is `keep` of its size.

            @retrying(compact=conversation.compact)
            async def ask(): ...

        `summarize(messages)` gets the older part in the form to send, and returns the text that replaces it.
        Without it, a note lists the tool calls that were removed. Instructions and the last prompt stay.
        A checkpoint is saved first if there is a store that has them. `checkpoint=True` insists on one.

        Returns None if nothing was removed. A failure changes nothing. It is raised, or in a turn a notice.
        """
        self.require_open()
        if not 0 <= keep < 1:
            raise InvalidOptions("keep is the share of the conversation that stays: at least 0, and below 1")
        if checkpoint:
            self.checkpoints.require_directory()
        turn = self._turn
        saves_checkpoint = checkpoint is not False and self.checkpoints.available
        try:
            done = await self._compact(summarize, keep, saves_checkpoint)
        except Exception as error:
            if turn is None or is_abort(error):
                raise
            turn.survive("compaction", COMPACTION_FAILED, error)
            return None
        if done is not None:
            log.info("conversation compacted", removed=Safe(done.removed))
            if turn is not None:
                turn.emit(done)
        return done

    async def fork(
        self, conversation_id: str | None = None, *, checkpoint: str | None = None
    ) -> Conversation:
        """Copy the entries, or those of the checkpoint with this id or label, into a new conversation."""
        self.require_idle()
        if self._store is None:
            raise SessionStoreNotWired(
                "this conversation has no store; get one from ConversationStore.create()"
            )
        if checkpoint is None:
            return await self._store._create(conversation_id, self.messages)
        recovery = await self.checkpoints.recovered(checkpoint)
        fork = await self._store._create(conversation_id, recovery.messages)
        fork.recovery = recovery
        return fork

    def on_close(self, stage: str, cleanup: Callable[[], object]) -> None:
        """Run `cleanup`, which may be async, at `close()`. The last one added runs first."""
        self.require_open()
        self._cleanups.append((stage, cleanup))

    async def drain(self, timeout: float | None = None) -> Report:
        """Wait up to `timeout` seconds for a running turn, then save all that is unsaved. Never raises.

        Called from within the turn, as by a tool, it only saves.
        """
        failures: Failures = []
        if not self._idle.is_set() and not (self._turn and self._turn.encloses_caller):
            try:
                async with asyncio.timeout(timeout):
                    await self.idle()
            except TimeoutError:
                failures.append(("turn", TurnRunning("the turn has not ended in time")))
        failures += await self._exclusively(self._flush)
        return self._report(failures, lambda: self.drain(timeout))

    async def close(self) -> Report:
        """Save what is unsaved, and clean up. Never raises. Calling it again runs the stages that failed."""
        self._closed = True
        failures = await self._exclusively(self._flush)
        async with self._closing:
            for stage, cleanup in self._cleanups[::-1]:
                try:
                    if inspect.isawaitable(result := cleanup()):
                        await result
                    self._cleanups.remove((stage, cleanup))
                except Exception as error:
                    log.error("a clean-up failed", exc=error, stage=stage)
                    failures.append((stage, error))
        return self._report(failures, self.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.request_failed(error)
        await self.close()

    async def _compact(self, summarize: Summarize | None, keep: float, checkpoint: bool) -> Compacted | None:
        entries = self._entries
        if (plan := compaction.plan(entries, keep, keep_summaries=summarize is None)) is None:
            return None
        summary = await self._summary(plan, summarize)

        async def replace() -> Compacted | None:
            if self._entries is not entries:  # it was restored or compacted while the summary was written
                return None
            saved = await self.checkpoints.write("before compaction") if checkpoint else None
            await self.rewrite(plan.apply(entries, summary))
            return Compacted(len(plan.older) - len(plan.kept), saved.id if saved else None)

        return await self.change(replace)

    async def _summary(self, plan: compaction.Plan, summarize: Summarize | None) -> Entry:
        entry = {"role": "user", "is_summary": True}
        if summarize is None:
            calls = plan.removed_calls()
            heading = [CALLS_REMOVED.text(False, self.wording)] if calls else []
            text = "\n".join([MESSAGES_REMOVED.text(False, self.wording), *heading, *calls])
            return disk.storable(entry | {"content": text, "removed_calls": calls})
        older = make_valid(plan.older, self.wording, Counter())
        notes = [each for each in self._entries + self._notes if speaker(each) is None]  # of refused images
        said = await invoke(summarize, request_form(older + notes))
        if not isinstance(said, str) or not said.strip():
            raise InvalidOptions("summarize must return the summary as text")
        return disk.storable(entry | {"content": SUMMARY.filled(self.wording, summary=said)})

    async def _flush(self) -> Failures:
        """A closed conversation holds its lock only while it saves, so that it can always be resumed."""
        if self._file is None:
            return []
        try:
            await self._save([])
        except Exception as error:
            log.error("entries are still unsaved", exc=error, entries=Safe(len(self._unsaved)))
            return [("save", error)]
        finally:
            if self._closed:
                self._file.release()
        return []

    def _report(self, failures: Failures, retry: Callable[[], Awaitable[Report]]) -> Report:
        return Report(LifecycleFailed(failures, retry, self._result) if failures else None)


class Stored(NamedTuple):
    id: str
    modified: float
    """In seconds since the epoch."""


class ConversationStore:
    """Keeps conversations in a directory, so that an agent can carry on after a crash.

        async with await ConversationStore("conversations").resume("first") as conversation:
            reply = await ask_model(conversation.for_request())

    `turn_ending_tools` and `wording` are passed to `recover`.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        checkpoints: bool = True,
        turn_ending_tools: Collection[str] = (),
        wording: Wording | None = None,
    ) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.checkpoints_enabled = checkpoints
        self.wording = wording
        self.recover = partial(recover_entries, turn_ending_tools=turn_ending_tools, wording=wording)

    async def create(self, conversation_id: str | None = None, entries: Iterable[Entry] = ()) -> Conversation:
        """Start a conversation, under a random id unless one is given."""
        return await self._create(conversation_id, [disk.storable(entry) for entry in entries])

    async def _create(self, conversation_id: str | None, entries: list[Entry]) -> Conversation:
        file = disk.ConversationFile(self.directory, disk.checked_id(conversation_id))
        with file.released_on_failure():
            if await aiofiles.os.path.exists(file.path):
                raise InvalidOptions(f"conversation '{file.id}' exists already; resume it")
            await file.replace(entries)
            return Conversation(self, file, entries)

    async def resume(self, conversation_id: str, *, salvage: bool = False) -> Conversation:
        """Load a conversation and repair it. Damage raises, and leaves the file as it was.

        With `salvage`, damaged lines are skipped instead. `conversation.recovery.salvage` then says which,
        and where a copy of the damaged file is kept.
        """
        path = self.directory / disk.checked_id(conversation_id or "") / disk.FILE_NAME
        try:
            await aiofiles.os.stat(path)
        except FileNotFoundError:
            raise SessionNotFound(
                f"there is no conversation '{conversation_id}' in {self.directory}"
            ) from None
        except OSError as error:
            raise SessionStoreCorrupted(f"cannot reach {path}: {error.strerror}") from error
        file = disk.ConversationFile(self.directory, conversation_id)
        with file.released_on_failure():
            repairs: Counter[str] = Counter()
            try:
                data = await asyncio.to_thread(path.read_bytes)
                entries, skipped = _read(data, repairs, salvage)
            except (OSError, ValueError, SessionStoreCorrupted) as error:
                raise SessionStoreCorrupted(f"cannot load {path}: {error}") from error
            recovery = self.recover(entries, repairs)
            if skipped or repairs["damaged_header"]:
                recovery = attrs.evolve(recovery, salvage=Salvage(skipped, await file.set_aside(data)))
            file.size = len(data)
            if any(repair.kind != "unknown_entry" for repair in recovery.repairs) or not data.endswith(b"\n"):
                await file.replace(recovery.messages)
            conversation = Conversation(self, file, recovery.messages)
            conversation.recovery = recovery
            return conversation

    async def list(self) -> tuple[Stored, ...]:
        """The most recently changed first."""

        def scan() -> tuple[Stored, ...]:
            files = self.directory.glob(f"*/{disk.FILE_NAME}")
            found = [Stored(f.parent.name, f.stat().st_mtime) for f in files if disk.is_id(f.parent.name)]
            return tuple(sorted(found, key=lambda stored: (-stored.modified, stored.id)))

        return await asyncio.to_thread(scan)


def _read(data: bytes, repairs: Counter[str], salvage: bool) -> tuple[list[Entry], list[int]]:
    """The entries of a file, and the numbers of the lines that were skipped."""
    skipped: list[int] = []
    try:
        body, lines_before = disk.split_header(data, "conversation")[1], 1
    except ValueError as error:
        if not salvage or isinstance(error, disk.OtherVersion):
            raise
        body, lines_before = data, 0
        repairs["damaged_header"] += 1
    entries = decode(body.splitlines(keepends=True), repairs, skip=skipped.append if salvage else None)
    if (skipped or not lines_before) and not entries:
        raise ValueError("no entry can be salvaged")
    repairs += Counter(damaged_line=len(skipped))
    return entries, [lines_before + number for number in skipped]
