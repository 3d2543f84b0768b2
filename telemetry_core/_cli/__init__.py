"""The `telemetry` command. Each command has a file of its own, loaded only when it is asked for."""

from importlib import import_module
from typing import Any

import click

from .. import __version__
from .._capture import printable
from ..errors import TelemetryError

_COMMANDS = ("init", "run", "demo", "show", "issues", "tail", "report", "doctor", "flush")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            if callable(afterwards := super().invoke(ctx)):
                ctx.obj.append(afterwards)
        except KeyboardInterrupt:
            raise SystemExit(130) from None
        except TelemetryError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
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
