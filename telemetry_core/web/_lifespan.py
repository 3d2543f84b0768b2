"""Record an ASGI app's failure to start or to shut down."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from .. import log
from .._capture import Event, Safe
from .._capture.duplicates import left_out
from ..errors import is_abort

_LAST_WORDS = ("Application startup failed. Exiting.", "Application shutdown failed. Exiting.")


class Lifespan:
    """One run of the lifespan protocol."""

    def __init__(self, receive: Any, send: Any) -> None:
        self._receive, self._send = receive, send
        self._stage: str | None = None
        self._event_id: str | None = None

    async def run(self, app: Callable[..., Awaitable[None]], scope: Mapping[str, Any]) -> None:
        try:
            await app(scope, self.receive, self.send)
        except Exception as error:
            self._record(error)
            raise

    async def receive(self) -> Any:
        message = await self._receive()
        self._stage = "shut down" if message.get("type") == "lifespan.shutdown" else "start"
        return message

    async def send(self, message: Mapping[str, Any]) -> None:
        if message.get("type") not in ("lifespan.startup.failed", "lifespan.shutdown.failed"):
            await self._send(message)
            return
        self._record(sys.exception())  # now, because the server may exit as soon as it is told
        if self._event_id and _is_uvicorn_giving_up not in left_out:
            left_out.append(_is_uvicorn_giving_up)
        with log.unit_of_work(self._mark_as_repeat):  # the server logs the message, a traceback as text
            await self._send(message)

    def _record(self, error: BaseException | None) -> None:
        # To raise before receiving anything is how an app says that it has no lifespan.
        if self._stage and not self._event_id and isinstance(error, Exception) and not is_abort(error):
            message = Safe(f"the app failed to {self._stage}")
            self._event_id = log.emit("error", message, error, {}, None, log.unhandled)

    def _mark_as_repeat(self, event: Event) -> None:
        event.same_as = self._event_id


def _is_uvicorn_giving_up(record: Any) -> bool:
    """It says so in another task, at the level of an error, after the failure has been recorded."""
    return record.name == "uvicorn.error" and type(record.msg) is str and record.msg in _LAST_WORDS
