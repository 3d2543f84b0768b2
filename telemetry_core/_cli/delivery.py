"""`telemetry consent` and `telemetry flush`: decide on what waits in the outbox, and send it."""

import click

from .._config.schema import Config
from .._runtime.consent import describe
from .._runtime.lifecycle import start
from .options import locating, plugin_objects, require_config

_NO_CHOICE = 'There is no choice to make, because the config does not say remote = "ask".'
_MEANINGS = {
    "undecided": "Error reports wait on this machine until you grant or deny.",
    "granted": "Error reports are sent.",
    "denied": "Error reports are not sent.",
}


@click.command()
@click.argument("action", type=click.Choice(["show", "grant", "deny"]), required=False)
@locating
def consent(action: str | None, config: Config) -> None:
    """Say whether error reports may be sent. `show` prints those that wait, and `deny` deletes them."""
    require_config(config)
    with start(config, plugin_objects()) as telemetry:
        answer = telemetry.consent
        if action == "show":
            events = answer.waiting()
            click.echo(describe(config.app, events) if events else "No error report is waiting.")
        elif action is None:
            answer.ask()
        elif config.remote != "ask":
            click.echo(_NO_CHOICE, err=True)
            raise SystemExit(1)
        elif action == "grant":
            answer.grant()
        else:
            answer.deny()
    is_overruled = action == "grant" and answer.state == "denied"
    click.echo(f"{answer.state}: {_MEANINGS[answer.state]}" + " DO_NOT_TRACK is set." * is_overruled)
    if action is None and config.remote == "ask" and config.may_ever_send:
        click.echo("To change that, add `grant` or `deny` to this command.", err=True)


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
