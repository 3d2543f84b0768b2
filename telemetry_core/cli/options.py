"""Options that several commands share."""

from __future__ import annotations

import click

config_option = click.option(
    "--config",
    "config_file",
    metavar="FILE",
    envvar="TELEMETRY_CONFIG",
    show_envvar=True,
    help="The TOML config file.",
)
