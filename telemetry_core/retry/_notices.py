"""What a retried call tells its user interface."""

import math
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import attrs

from ..errors import Failure, classify, messages
from ..errors._formatting import problem_of
from ..errors.messages import Wording

T = TypeVar("T")


class _ForEndUsers(ABC):
    __slots__ = ()

    @abstractmethod
    def text(self, wording: Wording | None = None) -> str:
        """Like `str(notice)`, with texts of `errors.messages` replaced by name."""

    def __str__(self) -> str:
        return self.text()


@attrs.frozen
class Waiting(_ForEndUsers):
    """Attempt number `attempt` has failed, and the next one follows in `seconds`.

    `str(notice)` is for an end user: "The service is overloaded. Trying again in 1.2 s (attempt 3 of 5)."
    """

    attempt: int
    seconds: float
    failure: Failure
    error: Exception
    upcoming: int = attrs.field(
        kw_only=True, default=attrs.Factory(lambda it: it.attempt + 1, takes_self=True)
    )
    """Which of the target's attempts comes next. A new token or a compaction does not advance it."""
    limit: int | None = attrs.field(kw_only=True, default=None)
    """How many attempts the target gets, or None if only time limits them."""

    def text(self, wording: Wording | None = None) -> str:
        message = messages.RETRYING_WITHOUT_LIMIT if self.limit is None else messages.RETRYING
        plan = message.filled(
            wording, seconds=_rounded(self.seconds), attempt=self.upcoming, limit=self.limit
        )
        return f"{problem_of(self.failure, wording)} {plan}"


@attrs.frozen
class Heartbeat(_ForEndUsers):
    """An unattended call is still waiting. One comes every 30 seconds. `str(notice)` is for an end user."""

    seconds_left: float

    def text(self, wording: Wording | None = None) -> str:
        return messages.STILL_WAITING.filled(wording, seconds=_rounded(self.seconds_left))


@attrs.frozen
class Switched(_ForEndUsers):
    """The call has given up on `source`, and goes on with `target`.

    `str(notice)` is for an end user. It names neither, since a target may hold a key.
    """

    source: Any
    target: Any
    reason: str
    error: Exception = attrs.field(eq=False)

    def text(self, wording: Wording | None = None) -> str:
        return f"{problem_of(classify(self.error), wording)} {messages.SWITCHING.filled(wording)}"


@attrs.frozen
class Done(Generic[T]):
    """The last item of `with_retry`, with what the operation returned."""

    value: T


Notice = Waiting | Heartbeat | Switched


def _rounded(seconds: float) -> str:
    return f"{round(seconds, 1):g}" if seconds < 10 else str(math.ceil(seconds))
