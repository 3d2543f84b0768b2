"""Asking the user before anything is sent."""

from __future__ import annotations

import os
import sys

from .._base import InvalidOptions
from .._capture import forget_sightings
from .._config.answer import State, store_answer
from .._config.schema import Config
from .._privacy.safe_event import SafeEvent
from .._privacy.users import forget_installation
from .._remote.directories import discard_others
from .._remote.sender import Sender


class Consent:
    """The user's say in sending, as `telemetry.consent`. Set `remote = "ask"` to give them one.

    Until they answer, safe events wait on disk. The answer is remembered, and may be changed at any time:

        if telemetry.consent.state == "undecided" and (events := telemetry.consent.waiting()):
            telemetry.consent.grant() if my_dialog(events) else telemetry.consent.deny()
    """

    def __init__(self, config: Config, senders: list[Sender]) -> None:
        self._config = config
        self._senders = senders

    @property
    def state(self) -> State:
        """`"undecided"`, `"granted"` or `"denied"`. With `DO_NOT_TRACK` it is always `"denied"`."""
        return self._config.consent_state

    def waiting(self) -> list[SafeEvent]:
        """What would be sent, the oldest first."""
        events = {event.id: event for sender in self._senders for event in sender.waiting()}
        return sorted(events.values(), key=lambda event: event.timestamp)

    def grant(self) -> None:
        """Send what waits, and all that follows."""
        if self.state == "denied":
            self._discard()  # what another process queued just as the user said no
        self._store(granted=True)
        for sender in self._senders:
            sender.resume()

    def deny(self) -> None:
        """Delete what waits, and keep nothing more for sending. The local log goes on."""
        self._store(granted=False)
        self._discard()
        forget_installation(self._config.directory)
        forget_sightings()

    def ask(self) -> State:
        """Show what waits in the terminal, and ask whether to send it. Returns the state after that.

        It does nothing without a terminal, with nothing waiting, or once the user has answered.
        Ctrl-C raises `KeyboardInterrupt`, as anywhere else, and leaves the question open.
        """
        if self.state == "undecided" and _has_terminal() and (events := self.waiting()):
            print(describe(self._config.app, events), file=sys.stderr)
            print(
                "Send these, and such reports from now on? [y]es, [n]o, or Enter to decide later: ",
                end="",
                file=sys.stderr,
                flush=True,
            )
            answer = _read_line()
            if answer in ("y", "yes"):
                self.grant()
            elif answer in ("n", "no"):
                self.deny()
        return self.state

    def _store(self, *, granted: bool) -> None:
        if self._config.remote != "ask":
            raise InvalidOptions(f'{self._config.source}: the user can answer only with remote = "ask"')
        store_answer(self._config.directory, self._config.app, granted=granted)

    def _discard(self) -> None:
        for sender in self._senders:
            sender.discard()
        discard_others(self._config, [sender.directory for sender in self._senders])


def describe(app: str, events: list[SafeEvent]) -> str:
    """Every value of every event. `pformat` escapes whatever a terminal would act on."""
    from pprint import pformat

    filled = ({k: v for k, v in event.to_dict().items() if v not in (None, {}, [])} for event in events)
    reports = "\n\n".join(pformat(event, width=100, sort_dicts=False) for event in filled)
    count = "1 error report" if len(events) == 1 else f"{len(events)} error reports"
    return f"{reports}\n\n{app} has {count} for its maintainers. Above is all that would be sent."


def _has_terminal() -> bool:
    """A job in the background has none: reading would stop it."""
    try:
        is_attached = sys.stdin.isatty() and sys.stderr.isatty()
        return is_attached and (sys.platform == "win32" or os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp())
    except (AttributeError, OSError, ValueError):  # a windowed app has no streams, and others close them
        return False


def _read_line() -> str:
    try:
        return sys.stdin.readline().strip().lower()
    except KeyboardInterrupt:
        print(file=sys.stderr)
        raise
    except UnicodeError:
        print(file=sys.stderr)
        return ""
