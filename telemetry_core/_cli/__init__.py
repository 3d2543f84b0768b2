"""The `telemetry` command. Each command has a file of its own, loaded only when it is asked for."""

from copy import copy
from importlib import import_module
from typing import Any

import click

from .. import __version__
from .._base import printable
from ..errors import TelemetryError

OF_THE_APP = "telemetry_core.mounted"


class _Commands(click.Group):
    names: tuple[str, ...] = (
        "init",
        "run",
        "demo",
        "show",
        "issues",
        "tail",
        "report",
        "doctor",
        "flush",
        "consent",
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.context_settings["help_option_names"] = ["-h", "--help"]

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in self.names else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            if callable(afterwards := super().invoke(ctx)):
                ctx.obj.append(afterwards)
        except KeyboardInterrupt:
            raise SystemExit(130) from None
        except TelemetryError as error:
            raise click.ClickException(printable(str(error))) from error


class OwnCommands(_Commands):
    """Those that an app mounts. They take its running config, and have no options for finding one."""

    names = ("show", "issues", "report", "doctor", "consent")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        ctx.meta[OF_THE_APP] = True
        if (command := copy(super().get_command(ctx, cmd_name))) is not None:
            command.params = [p for p in command.params if p.name not in ("config_file", "app", "directory")]
        return command


@click.group(cls=_Commands)
@click.version_option(__version__, prog_name="telemetry-core")
def telemetry() -> None:
    """Run programs under telemetry-core, and read what it has recorded."""


def main() -> None:
    """Run the `telemetry` command with the arguments in `sys.argv`."""
    # A command may return a function, to be run outside of click's handling of errors and Ctrl-C.
    afterwards: list[Any] = []
    try:
        telemetry(prog_name="telemetry", obj=afterwards)
    except SystemExit as done:
        if done.code or not afterwards:
            raise
    afterwards[0]()
