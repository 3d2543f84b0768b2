"""`telemetry consent` and `telemetry flush`: decide on what waits in the outbox, and send it."""

import sys

import click

from .._base import count_of
from .._config.schema import Config
from .._privacy.safe_event import SafeEvent
from .._remote.directories import count_others
from .._runtime.lifecycle import Telemetry, start
from .._runtime.question import Question
from .options import locating, plugin_objects, require_config

_NO_CHOICE = 'There is no choice to make, because the config does not say remote = "ask".'
_PATIENCE = 5.0
_MEANINGS = {
    "undecided": "Error reports wait on this machine until you grant or deny.",
    "granted": "Error reports are sent.",
    "denied": "Error reports are not sent.",
}


@click.command()
@click.argument("action", type=click.Choice(["show", "once", "grant", "deny"]), required=False)
@locating
def consent(config: Config, action: str | None) -> None:
    """Say whether error reports may be sent.

    `show` prints those that wait, and `once` sends just those. `grant` sends them and all that follow.
    `deny` deletes them, and keeps no more.
    """
    require_config(config)
    with start(config, plugin_objects()) as telemetry:
        answer = telemetry.consent
        if action is None:
            answer._ask()
        elif action != "show" and config.remote != "ask":
            click.echo(_NO_CHOICE, err=True)
            raise SystemExit(1)
        elif action == "grant":
            answer.grant()
        elif action == "deny":
            answer.deny()
        else:
            _show_or_send(telemetry, action)
    is_overruled = action in ("grant", "once") and not config.may_ever_send
    click.echo(f"{answer.state}: {_MEANINGS[answer.state]}" + " DO_NOT_TRACK is set." * is_overruled)
    if action is None and config.remote == "ask" and config.may_ever_send:
        click.echo("To change that, add `grant` or `deny` to this command.", err=True)


def _show_or_send(telemetry: Telemetry, action: str) -> None:
    senders, waiting = telemetry._pipeline.senders, telemetry.consent.waiting()
    if not waiting:
        others = count_others(telemetry.config, [sender.directory for sender in senders])
        click.echo(_why_none_waits(others))
    elif action == "once":
        _send_once(telemetry, waiting)
    else:
        for sender in senders:
            sender.outbox.note_shown([event.id for event in waiting])
        click.echo(Question(telemetry.config, senders, waiting, sys.stdout).in_full() + "\n")


def _send_once(telemetry: Telemetry, waiting: list[SafeEvent]) -> None:
    """Send what `show` has last printed. If none of that waits, list what does and send that."""
    senders = telemetry._pipeline.senders
    shown = {event_id for sender in senders for event_id in sender.outbox.shown()}
    events = [event for event in waiting if event.id in shown] or waiting
    click.echo(Question(telemetry.config, senders, events, sys.stdout).summary())
    telemetry.consent.grant_once(events)
    if telemetry.flush(_PATIENCE):
        click.echo("Sent.")
    elif any(sender.outbox.has_sendable() for sender in senders):
        click.echo("Not all could be sent now. A later run sends the rest, without asking again.")
    else:
        click.echo("Not all were accepted.")
    if len(events) < len(waiting):
        click.echo(f"Not sent: {count_of(len(waiting) - len(events), 'report')} that came after `show`.")


def _why_none_waits(others: int) -> str:
    if not others:
        return "No error report is waiting for an answer."
    return (
        f"This command can neither show nor send {count_of(others, 'report')} waiting for a server that it "
        "does not know: a former one, or one that the app names only when it runs."
    )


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
