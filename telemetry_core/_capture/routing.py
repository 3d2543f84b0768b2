"""Hand each event to the attached pipeline, or hold it until there is one."""

from __future__ import annotations

from .backlog import Backlog, describe
from .event import LEVELS
from .notices import say
from .process import after_exit_handlers, after_fork, at_worker_exit, in_worker, notice_fork, release
from .unpatched import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .trail import LogCall

_REPLAY_PATIENCE = 5.0


class Router:
    def __init__(self) -> None:
        self.deliver: Callable[[LogCall], None] = self.hold
        self.write_plain: Callable[..., bool] | None = None
        """Set while the log is all that reads routine messages. False means: use `deliver`."""
        self.is_remote = True
        """Whether the pipeline behind `write_plain` may send anything."""
        self.threshold = 0
        """Calls below this rank return at once."""
        self.at_exit: Callable[[], None] | None = None
        self._exited = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Also runs in a forked child, where what is queued still belongs to the parent."""
        self.backlog = Backlog()
        self.gate = threads.RLock()
        """Held while pipelines change. Other threads wait at it, which keeps their events in order."""
        self.lost = 0
        """Events that reached no pipeline, because the backlog was full or the log call failed."""
        self._watching_worker = False

    def hold(self, call: LogCall) -> None:
        gate = self.gate
        try:
            gate.acquire(timeout=_REPLAY_PATIENCE)  # a log call must not hang on a stuck replay
            attached = self.deliver != self.hold
            if not attached:
                self.backlog.add(call)
        finally:
            release(gate)
        if attached:
            self.deliver(call)
        elif self._exited:
            self._print_errors()
        elif not self._watching_worker and in_worker():
            self._watching_worker = True
            at_worker_exit(self._print_errors)

    def attach(
        self, deliver: Callable[[LogCall], None], replay: Callable[[LogCall], None], threshold: int
    ) -> None:
        """Empty the backlog into `replay`, and route to `deliver` from then on."""
        with self.gate:
            self.threshold = threshold
            self._replay(replay)
            self.deliver = deliver
            self._replay(replay)  # whatever a signal handler queued just now
            self.lost += self.backlog.take_dropped(threshold)

    def detach(self) -> None:
        self.deliver, self.write_plain, self.threshold = self.hold, None, 0

    def _replay(self, deliver: Callable[[LogCall], None]) -> None:
        while call := self.backlog.pop():
            if call.rank >= self.threshold:
                deliver(call)
            else:
                call.trail = ()

    def _exit(self) -> None:
        notice_fork()
        self._exited = True
        if self.at_exit is not None:
            self.at_exit()
        self._print_errors()

    def _print_errors(self) -> None:
        while call := self.backlog.pop():
            if call.rank >= LEVELS["error"]:
                say(f"no sink was configured for this {describe(call.event)}")
        if dropped := self.backlog.take_dropped(LEVELS["error"]):
            say(f"{dropped} earlier errors did not fit in the queue")


router = Router()
after_exit_handlers(router._exit)
after_fork(router._start_afresh)
