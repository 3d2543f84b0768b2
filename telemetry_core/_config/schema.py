"""Every setting, with its default."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct, field

from .. import log
from .._base import InvalidOptions
from .._capture import LEVELS
from .._system.environment import do_not_track
from .._system.notices import notice
from .answer import State, read_answer
from .program import Program
from .validation import build, require_positive, variable

T = TypeVar("T")

Level = Literal["debug", "info", "warning", "error", "critical"]


class OutboxLimits(Struct, frozen=True, kw_only=True):
    max_events: int = 10_000
    max_megabytes: float = 50.0
    max_days: float = 7.0

    def __post_init__(self) -> None:
        require_positive(self, *self.__struct_fields__)


class Settings(Struct, frozen=True, kw_only=True):
    """The keys of a config file."""

    app: str
    packages: tuple[str, ...]
    directory: Path = Path()
    trusted_packages: tuple[str, ...] = ()
    version: str | None = None
    environment: str = "production"
    level: Level = "info"
    remote_level: Level = "error"
    remote: bool | Literal["ask"] = True
    safe_fields: tuple[str, ...] = ()
    variables: Literal["off", "local", "types", "shapes"] = "off"
    ignore_errors: tuple[str, ...] = ()
    tags: Mapping[str, str] = {}
    user_field: str | None = None
    installation_id: bool = False
    max_repeats_per_minute: int = 10
    enable: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    outbox: OutboxLimits = OutboxLimits()
    plugins: Mapping[str, Mapping[str, Any]] = {}

    def __post_init__(self) -> None:
        for key, name in ("app", self.app), ("environment", self.environment):
            if not name.strip(". ") or not name.isprintable() or "/" in name or "\\" in name:
                raise ValueError(f"'{key}' must be a name without slashes or control characters")
        for key, names in ("packages", self.packages), ("trusted_packages", self.trusted_packages):
            if not all(part.replace("-", "_").isidentifier() for name in names for part in name.split(".")):
                raise ValueError(f"'{key}' must list the names of packages, such as \"myapp\"")
        if not all(part.isidentifier() for name in self.ignore_errors for part in name.split(".")):
            raise ValueError("'ignore_errors' must list the names of exception classes")
        if self.max_repeats_per_minute < 0:
            raise ValueError("'max_repeats_per_minute' must be >= 0")
        if LEVELS[self.remote_level] < LEVELS[self.level]:
            raise ValueError("'remote_level' is below 'level', so those events would never be logged")
        if both := sorted({*self.enable} & {*self.disable}):
            raise ValueError(f"plugin '{both[0]}' is in both 'enable' and 'disable'")


class Config(Settings, frozen=True, kw_only=True):
    """The settings in force, as hooks receive them. Each key of the config file is an attribute."""

    source: str
    """The config file's path, or "config" for a mapping."""
    program: Program
    """The code that has called `configure()`. For the built-in plugins alone."""
    session_id: str = field(default_factory=lambda: os.urandom(16).hex())

    def __repr__(self) -> str:
        return f"<Config of {self.app}>"  # a plugin's options may hold secrets

    @property
    def consent(self) -> bool:
        """Whether anything may be sent at this moment."""
        return self.consent_state == "granted"

    @property
    def may_ever_send(self) -> bool:
        """False with `remote = false` or `DO_NOT_TRACK`. A user who has said no may yet say yes."""
        return bool(self.remote) and not do_not_track()

    @property
    def consent_state(self) -> State:
        """While it is "undecided", events are kept for sending, and none is sent."""
        if not self.may_ever_send:
            return "denied"
        return "granted" if self.remote is True else read_answer(self.directory, self.app)

    def options(self, plugin: str, cls: type[T]) -> T:
        """The table `[plugins.<plugin>]`, checked against a dataclass, attrs class or msgspec Struct."""
        return build(cls, self.plugins.get(plugin, {}), self.source, f"plugins.{plugin}.")

    def variable(self, name: str) -> str:
        """An environment variable without the spaces and quotes that env files leave. Empty if unset."""
        return variable(name)

    def warn(self, text: str) -> None:
        """Tell of a fault of the machine that must not stop the app: once on stderr, and in the log.

        Name what is wrong, such as a variable, but never its value, which may be a secret.
        """
        notice(text, text)
        log.warning(text)

    def invalid(self, key: str, problem: str) -> InvalidOptions:
        """The error to raise for a value that only its plugin can judge."""
        return InvalidOptions(f"{self.source}: '{key}' {problem}")
