"""`telemetry flush`: send what waits in the outbox."""

from __future__ import annotations

import click

from ..config import Program, load_config
from ..pipeline import start
from .options import config_option


@click.command()
@config_option
@click.option("--app", help="The app's name, if the config does not give it.")
@click.option(
    "--timeout", type=click.FloatRange(0), default=30.0, show_default=True, help="Seconds to keep trying."
)
def flush(config_file: str | None, app: str | None, timeout: float) -> None:
    """Send what earlier runs left in the outbox. Exits with 1 if anything still waits."""
    if config_file is None:
        raise click.UsageError("give --config: it says where events go")
    config = load_config(config_file, Program(app or "?", "__main__"))
    if config.app == "?":
        raise click.UsageError("the config names no app, so give --app")
    telemetry = start(config, ())
    delivered = telemetry.flush(timeout)
    stats = telemetry.close(0).sinks
    if not config.consent:
        click.echo("Sending is switched off, so nothing is kept for it.")
    elif not telemetry.remote_sinks:
        click.echo("The config enables no remote sink.")
    for name in telemetry.remote_sinks:
        click.echo(
            f"{name}: {stats[name].sent} sent, {stats[name].pending} pending, {stats[name].dropped} dropped"
        )
    if not delivered:
        raise SystemExit(1)
