"""Asking the user before anything is sent."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from .._base import InvalidOptions
from .._capture import forget_sightings
from .._config.answer import State, mounted_commands, store_answer
from .._config.schema import Config
from .._privacy.installation import forget_installation
from .._privacy.safe_event import SafeEvent
from .._remote.directories import discard_others
from .._remote.sender import Sender


class Consent:
    """The user's say in sending, as `telemetry.consent`. Set `remote = "ask"` to give them one.

    Until they answer, safe events wait on disk. The answer is remembered, and may be changed at any time:

        if telemetry.consent.state == "undecided" and (events := telemetry.consent.waiting()):
            if my_dialog(events):
                telemetry.consent.grant_once(events)
    """

    def __init__(self, config: Config, senders: list[Sender]) -> None:
        self._config = config
        self._senders = senders

    @property
    def state(self) -> State:
        """`"undecided"`, `"granted"` or `"denied"`. With `DO_NOT_TRACK` it is always `"denied"`."""
        return self._config.consent_state

    def waiting(self) -> list[SafeEvent]:
        """What would be sent, the oldest first, apart from what the user has already let go once."""
        events: dict[str, SafeEvent] = {}
        for sender in self._senders:
            agreed = sender.outbox.agreed()
            events |= {event.id: event for event in sender.waiting() if event.id not in agreed}
        return sorted(events.values(), key=lambda event: event.timestamp)

    def grant_once(self, events: Iterable[SafeEvent]) -> None:
        """Send these events of `waiting()` and no others, now or in a later run. The question stays open."""
        self._require_a_choice()
        ids = {event.id for event in events}
        for sender in self._senders:
            sender.outbox.agree_to(ids)
            sender.resume()

    def grant(self) -> None:
        """Send what waits, and all that follows."""
        if self.state == "denied":
            self._discard()  # what another process queued just as the user said no
        self._require_a_choice()
        store_answer(self._config.directory, self._config.app, granted=True)
        for sender in self._senders:
            sender.resume()

    def deny(self) -> None:
        """Delete what waits, and keep nothing more for sending. The local log goes on."""
        self._require_a_choice()
        store_answer(self._config.directory, self._config.app, granted=False)
        self._discard()
        forget_installation(self._config.directory)
        forget_sightings()

    def ask(self) -> State:
        """Sum up what waits in the terminal, and ask whether to send it. Returns the state after that.

        It does nothing without a terminal, with nothing waiting, once the user has answered, when they have
        typed ahead, or when the program was started for a command that `mount()` has added.
        Ctrl-C raises `KeyboardInterrupt`, as anywhere else, and leaves the question open.
        """
        if not _runs_a_mounted_command():
            self._ask()
        return self.state

    def _ask(self) -> None:
        if self.state != "undecided" or not _has_terminal():
            return
        shown = Consent(self._config, list(self._senders))  # a server that joins meanwhile is not named
        events = shown.waiting()
        if not events:
            return
        from .question import Question

        choice = Question(self._config, shown._senders, events, sys.stderr).ask()
        if choice == "once":
            shown.grant_once(events)
        elif choice == "always":
            self.grant()
        elif choice == "never":
            self.deny()

    def _require_a_choice(self) -> None:
        if self._config.remote != "ask":
            raise InvalidOptions(f'{self._config.source}: the user can answer only with remote = "ask"')

    def _discard(self) -> None:
        for sender in self._senders:
            sender.discard()
        discard_others(self._config, [sender.directory for sender in self._senders])


def _runs_a_mounted_command() -> bool:
    """Judged by the arguments, which may not be parsed yet. A wrong yes only puts the question off.

    A mounted name is the first word, or has a command after it. As the last of several, it is an operand.
    """
    words = sys.argv[1:]
    first = [word for word in words if not word.startswith("-")][:1]
    return not mounted_commands.isdisjoint(first + words[:-1])


def _has_terminal() -> bool:
    """A job in the background has none: reading would stop it."""
    try:
        is_attached = sys.stdin.isatty() and sys.stderr.isatty()
        return is_attached and (sys.platform == "win32" or os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp())
    except (AttributeError, OSError, ValueError):  # a windowed app has no streams, and others close them
        return False
