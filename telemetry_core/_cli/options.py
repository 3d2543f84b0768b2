"""Options that several commands share."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from .. import store
from .._base import printable
from .._capture import LEVELS
from .._config.loading import default_directories, load_config
from .._config.program import Program
from .._config.schema import Config
from .._runtime.lifecycle import Telemetry, current
from . import OF_THE_APP

STDIN = Path("-")
UNKNOWN_PACKAGE = "_the_caller_of_configure"
"""The default of `packages` follows from the code that calls `configure()`, which a command cannot see."""

_UNNAMED = "unnamed app"
_HAS_CONFIG = "telemetry_core.has_config"
_AGO = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

config_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    envvar="TELEMETRY_CONFIG",
    show_envvar=True,
    help="The TOML config file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output_option = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.",
)


def _locating(about_dir: str, find: Callable[..., object], command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --config, --app and --dir. The command's first argument is what `find` makes of them."""
    place = click.Path(exists=True, allow_dash=True, path_type=Path)

    @config_option
    @click.option("--app", help="The app's name, if it keeps its logs in the default place.")
    @click.option("--dir", "directory", type=place, multiple=True, help=about_dir)
    @wraps(command)
    def located(
        config_file: str | None = None,
        app: str | None = None,
        directory: tuple[Path, ...] = (),
        **others: Any,
    ) -> Any:
        return command(find(config_file, app, list(dict.fromkeys(directory))), **others)

    return located


def _config_of_one(config_file: str | None, app: str | None, given: list[Path]) -> Config:
    if len(given) > 1 or STDIN in given:
        raise click.UsageError("this command works on one directory")
    return _config(config_file, app, given)


def _config(config_file: str | None, app: str | None, given: list[Path]) -> Config:
    context = click.get_current_context()
    if (running := _mounting_app()) is not None:
        context.meta[_HAS_CONFIG] = True
        return running.config
    source = context.get_parameter_source("config_file")
    if source is click.core.ParameterSource.ENVIRONMENT and (app or given):
        config_file = None  # what was typed outranks what was inherited
    context.meta[_HAS_CONFIG] = config_file is not None
    config = load_config(config_file, Program(app or _UNNAMED, UNKNOWN_PACKAGE), quiet=True)
    if given:
        return replace(config, directory=given[0].absolute())
    if config.app == _UNNAMED and config.directory.name == _UNNAMED:
        if config_file:
            raise click.UsageError("the config names no app, so give --app")
        example = ", such as --config telemetry.toml" if os.path.isfile("telemetry.toml") else ""
        raise click.UsageError(f"give --config, --app or --dir{example}")
    if not os.path.isdir(config.directory):
        return replace(config, directory=_places_in_use(config)[0])
    return config


def _places(config_file: str | None, app: str | None, given: list[Path]) -> list[Path]:
    config = _config(config_file, app, given)  # even with --dir, so that a wrong --config is reported
    if given:
        return given
    places = _places_in_use(config)
    # A slip in the name must not pass for "nothing is held".
    if not (os.path.isdir(places[0]) or has_config()):
        raise click.ClickException(printable(f"there is no directory {places[0]}"))
    return places


def _logs(config_file: str | None, app: str | None, given: list[Path]) -> list[Path]:
    config = _config(config_file, app, given)
    if given:
        return given
    places = _places_in_use(config)
    return [place for place in places if store.LogReader(place).files()] or places


def _places_in_use(config: Config) -> list[Path]:
    """The app may have run without a home directory while this command has one, or the other way round."""
    defaults = default_directories(config.app)
    existing = list(filter(os.path.isdir, defaults))
    return existing if existing and config.directory in defaults else [config.directory]


# A command gets the config, all places that may hold something, or those that have logs.
locating = partial(_locating, "Its directory, or log files.", _config_of_one)
locating_all = partial(
    _locating, "Its directory, a parent of several, or log files. May be repeated.", _places
)
locating_logs = partial(
    _locating,
    "Its directory, a parent of several, log files, or - for standard input. May be repeated.",
    _logs,
)


def plugin_objects() -> tuple[object, ...]:
    """What the app that has mounted the command gave to `configure()`."""
    running = _mounting_app()
    return running._pipeline.plugins.objects if running else ()


def program_name() -> str:
    """What is typed in front of a command. Only the last part of a path, which may hold a user's name."""
    group = click.get_current_context().parent
    return Path(group.command_path).name if group and _mounting_app() else "telemetry"


def _mounting_app() -> Telemetry | None:
    if not click.get_current_context().meta.get(OF_THE_APP):
        return None
    if (running := current()) is None:
        raise click.ClickException("the app has not called configure() before running this command")
    return running


def has_config() -> bool:
    """With only --app or --dir, the command knows where the app's files are, and none of its settings."""
    return bool(click.get_current_context().meta[_HAS_CONFIG])


def is_named(config: Config) -> bool:
    return config.app != _UNNAMED


def require_config(config: Config) -> None:
    """For a command that works on an app's outbox or consent, which depend on its settings and its name."""
    if not has_config():
        raise click.UsageError("this command needs the app's settings, so give --config")
    if not is_named(config):
        raise click.UsageError("the config names no app, so give --app")


def moment(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if ago := _AGO.fullmatch(text.strip().lower()):
        return max(time.time() - float(ago[1]) * _SECONDS[ago[2]], 0.0)
    try:
        given = datetime.fromisoformat(text.strip())
    except ValueError:
        raise click.BadParameter("use a span such as 30m, 12h or 7d, or a date such as 2026-12-31") from None
    return max(given.replace(tzinfo=given.tzinfo or UTC).timestamp(), 0.0)


since_option = click.option(
    "--since",
    callback=lambda *given: moment(*given) or 0.0,
    metavar="WHEN",
    help="A span such as 12h or 7d, or a UTC date and time.",
)
level_option = click.option(
    "--level",
    type=click.Choice(list(LEVELS), case_sensitive=False),
    default="error",
    show_default=True,
    help="The lowest level to include.",
)
