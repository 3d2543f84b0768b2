"""The `telemetry` command, and some of its commands under an app's own name."""

from __future__ import annotations

import argparse
from typing import Any

__all__ = ["main", "mount"]

_HELP = "Read or erase this app's error log, and choose whether reports are sent."


def main() -> None:
    """Run the `telemetry` command with the arguments in `sys.argv`."""
    from ._cli import main

    main()


def mount(parent: Any, name: str = "telemetry") -> None:
    """Add `NAME show`, `export`, `search`, `erase`, `issues`, `report`, `doctor` and `consent` to an app.

    `parent` is a `click.Group`, a `typer.Typer`, or what argparse's `add_subparsers()` returned.
    The commands use the config that is in force when they run, so call `configure()` before parsing:

        configure(CONFIG)
        mount(app, "diagnostics")
        app()
    """
    from ._config.answer import mounted_commands

    mounted_commands.add(name)
    if hasattr(parent, "add_parser"):
        # With no prefix that can be typed, argparse passes options on as they are.
        parser = parent.add_parser(name, help=_HELP, add_help=False, prefix_chars="\0")
        parser.add_argument("arguments", nargs=argparse.REMAINDER, action=_RunAtOnce)
    elif hasattr(parent, "add_typer"):  # which has a click of its own
        from typer import Context

        def passed_on(context: Any) -> None:
            _run(context.args, context.command_path)

        passed_on.__annotations__ = {"context": Context}
        settings = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
        parent.command(name, help=_HELP, context_settings=settings)(passed_on)
    elif hasattr(parent, "add_command"):
        from ._cli import OwnCommands

        parent.add_command(OwnCommands(name, help=_HELP))
    else:
        raise TypeError("mount() takes a click.Group, a typer.Typer, or the result of add_subparsers()")


class _RunAtOnce(argparse.Action):
    """Like `--help`, it runs and exits inside `parse_args()`, so the app needs no branch for it."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option: Any = None
    ) -> None:
        _run(values, parser.prog)


def _run(arguments: list[str], program: str) -> None:
    from ._cli import OwnCommands

    OwnCommands(help=_HELP).main(arguments, prog_name=program)
