"""The `telemetry` command. A command's module is loaded only when the command is asked for."""

from copy import copy
from importlib import import_module
from typing import Any

import click

from .. import __version__
from .._base import printable
from ..errors import TelemetryError

OF_THE_APP = "telemetry_core.mounted"

_MODULE_OF = {
    "init": "init", "run": "run", "demo": "demo", "show": "records", "issues": "issues", "tail": "records",
    "export": "records", "search": "people", "erase": "people",
    "report": "report", "doctor": "doctor", "flush": "delivery", "consent": "delivery",
    "audit": "audit",
}  # fmt: skip


class _Commands(click.Group):
    names = tuple(_MODULE_OF)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.context_settings["help_option_names"] = ["-h", "--help"]

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.names:
            return None
        command: click.Command = getattr(import_module(f".{_MODULE_OF[cmd_name]}", __name__), cmd_name)
        return command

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

    names = ("show", "export", "search", "erase", "issues", "report", "doctor", "consent")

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
