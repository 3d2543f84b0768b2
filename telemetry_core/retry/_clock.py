"""Time, sleep and chance, in one place that tests can replace."""

import time
from contextvars import ContextVar

from .._base.backoff import fraction


class Clock:
    def now(self) -> float:
        return time.time()

    def chance(self) -> float:
        return fraction()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def sleep_async(self, seconds: float) -> None:
        import asyncio  # already loaded, since it is running this

        await asyncio.sleep(seconds)


clock = ContextVar("telemetry_clock", default=Clock())  # noqa: B039  (it has no state)
