"""The hooks of the `splitter` plugin. They load the splitter itself only at the first error."""

from __future__ import annotations

import sys
from collections.abc import Callable

from msgspec import Struct

from telemetry_core import Safe
from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl
from telemetry_core.sinks import Splitter
from telemetry_plugins._support import holds_a_secret, in_starting_worker, keep_originals


class Options(Struct, frozen=True):
    source: bool = True
    """Whether the app's failing statements leave."""


class Redaction:
    def __init__(self) -> None:
        # Noted now, because runpy can later put somebody else's script in its place.
        # While a spawned worker imports the script, only `__mp_main__` names it.
        module = sys.modules.get("__mp_main__" if in_starting_worker() else "__main__")
        main = getattr(module, "__dict__", {})
        self._main = {name: main.get(name) for name in ("__spec__", "__file__", "__loader__")}
        self._safe_facts: Callable[[BaseException], dict[str, Safe] | None] | None = None

    @hookimpl
    def telemetry_start(self, config: Config) -> None:
        config.options("splitter", Options)  # a wrong option is refused now, not at the first error
        for name in config.safe_fields:
            if holds_a_secret(name, 0):
                config.warn(
                    f"'{name}' is in safe_fields, but is a secret's name, so its value does not leave"
                )
        keep_originals((*config.packages, *config.trusted_packages), script=config.program.script)

    @hookimpl
    def telemetry_splitter(self, config: Config) -> Splitter:
        from .splitter import Judge

        judge = Judge(config, self._main, source=config.options("splitter", Options).source)
        self._safe_facts = judge.facts.of
        return judge

    @hookimpl
    def telemetry_facts(self, exception: BaseException) -> dict[str, Safe] | None:
        return self._safe_facts(exception) if self._safe_facts else None
