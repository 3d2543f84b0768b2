"""The app's packages: those of the config, and those that plugins find later."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from .._config.schema import Config
from .._local.reports import Faults
from .plugins import Implementation, Plugins


class AppPackages:
    def __init__(self, config: Config, plugins: Plugins, faults: Faults) -> None:
        self.config = config
        """The settings, with the packages that have been found so far."""
        self.unanswered = plugins.implementations("telemetry_packages")
        self._faults = faults

    def ask(self, on_more: Callable[[], None]) -> None:
        """Takes no lock. A hook stays unanswered until its answer is in force, so threads may both ask."""
        for hook in self.unanswered:
            if (names := self._answer(hook)) is None:
                continue
            if new := [name for name in names if name not in self.config.packages]:
                self.config = replace(self.config, packages=(*self.config.packages, *new))
                on_more()
            self.unanswered = [other for other in self.unanswered if other is not hook]

    def _answer(self, hook: Implementation) -> list[str] | None:
        try:
            if (answer := hook.call(self.config)) is None:
                return None
            names = list(dict.fromkeys(answer))
            if isinstance(answer, str) or not all(p.isidentifier() for n in names for p in n.split(".")):
                raise TypeError("telemetry_packages must return a list of the names of packages")
        except BaseException as error:
            self._faults.hook_failed(hook.plugin, error)
            return []
        return names
