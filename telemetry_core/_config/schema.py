"""Every setting, with its default."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs
from attrs.validators import ge, gt, in_

from .. import log
from .._capture import LEVELS, InvalidOptions, clean, do_not_track, notice
from .validation import build

T = TypeVar("T")


def _plain_name(_: object, field: attrs.Attribute[str], name: str | None) -> None:
    if name is not None and (not name.strip(". ") or not name.isprintable() or "/" in name or "\\" in name):
        raise ValueError(f"'{field.name}' must be a name without slashes or control characters")


def _module_names(_: object, field: attrs.Attribute[Any], names: tuple[str, ...]) -> None:
    if not all(part.replace("-", "_").isidentifier() for name in names for part in name.split(".")):
        raise ValueError(f"'{field.name}' must list the names of packages, such as \"myapp\"")


@attrs.frozen(kw_only=True)
class OutboxLimits:
    max_events: int = attrs.field(default=10_000, validator=ge(1))
    max_megabytes: float = attrs.field(default=50.0, validator=gt(0))
    max_days: float = attrs.field(default=7.0, validator=gt(0))


@attrs.frozen(kw_only=True)
class Settings:
    """The keys of a config file."""

    app: str = attrs.field(validator=_plain_name)
    packages: tuple[str, ...] = attrs.field(validator=_module_names)
    directory: Path = Path()
    trusted_packages: tuple[str, ...] = attrs.field(default=(), validator=_module_names)
    version: str | None = attrs.field(default=None, converter=attrs.converters.optional(clean))
    environment: str = attrs.field(default="production", validator=_plain_name)
    level: str = attrs.field(default="info", validator=in_(tuple(LEVELS)))
    remote_level: str = attrs.field(default="error", validator=in_(tuple(LEVELS)))
    remote: bool = True
    safe_fields: tuple[str, ...] = ()
    max_repeats_per_minute: int = attrs.field(default=10, validator=ge(0))
    enable: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    outbox: OutboxLimits = OutboxLimits()
    plugins: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict, repr=False)

    def __attrs_post_init__(self) -> None:
        if LEVELS[self.remote_level] < LEVELS[self.level]:
            raise ValueError("'remote_level' is below 'level', so those events would never be logged")
        if both := sorted({*self.enable} & {*self.disable}):
            raise ValueError(f"plugin '{both[0]}' is in both 'enable' and 'disable'")


@attrs.frozen(kw_only=True)
class Config(Settings):
    """The settings in force, as hooks receive them."""

    source: str
    """The config file's path, or "config" for a mapping."""
    session_id: str = attrs.field(factory=lambda: os.urandom(16).hex())

    @property
    def consent(self) -> bool:
        """Whether anything may be sent, or kept for sending."""
        return self.remote and not do_not_track()

    def options(self, plugin: str, cls: type[T]) -> T:
        """The table `[plugins.<plugin>]`, validated against an attrs class."""
        return build(cls, self.plugins.get(plugin, {}), self.source, f"plugins.{plugin}.")

    def variable(self, name: str) -> str:
        """An environment variable without the spaces and quotes that env files leave. Empty if unset."""
        value = os.environ.get(name, "").strip()
        return value[1:-1].strip() if value.startswith(("'", '"')) and value[1:].endswith(value[0]) else value

    def warn(self, text: str) -> None:
        """Tell of a fault of the machine that must not stop the app: once on stderr, and in the log.

        Name what is wrong, such as a variable, but never its value, which may be a secret.
        """
        notice(text, text)
        log.warning(text)

    def invalid(self, key: str, problem: str) -> InvalidOptions:
        """The error to raise for a value that only its plugin can judge."""
        return InvalidOptions(f"{self.source}: '{key}' {problem}")
