"""`telemetry flush`: send what waits in the outbox."""

import click

from .._config.schema import Config
from .._runtime.lifecycle import start
from .options import locating, require_config


@click.command()
@locating
@click.option(
    "--timeout", type=click.FloatRange(0), default=30.0, show_default=True, help="Seconds to keep trying."
)
def flush(config: Config, timeout: float) -> None:
    """Send what earlier runs left in the outbox. Exits with 1 if anything still waits."""
    require_config(config)
    telemetry = start(config, ())
    delivered = telemetry.flush(timeout)
    sinks = telemetry.close(0).sinks
    if config.consent_state == "undecided":
        click.echo("Nothing is sent until the user has agreed; see the `consent` command.")
    elif not config.consent:
        click.echo("Sending is switched off, so nothing is kept for it.")
    elif not telemetry.remote_sinks:
        raise click.ClickException("the config sets up no remote sink here; `telemetry doctor` says why")
    for name in telemetry.remote_sinks:
        stats = sinks[name]
        click.echo(f"{name}: {stats.sent} sent, {stats.pending} pending, {stats.dropped} dropped")
    if not delivered:
        raise SystemExit(1)
