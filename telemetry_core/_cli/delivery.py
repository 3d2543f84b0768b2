"""`telemetry consent` and `telemetry flush`: decide on what waits in the outbox, and send it."""

import sys

import click

from .._config.schema import Config
from .._privacy.safe_event import SafeEvent
from .._remote.directories import count_others
from .._runtime.lifecycle import Telemetry, start
from .._runtime.question import Question, count_of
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
        if action == "show":
            _show(telemetry)
        elif action is None:
            answer._ask()
        elif config.remote != "ask":
            click.echo(_NO_CHOICE, err=True)
            raise SystemExit(1)
        elif action == "once":
            _send_once(telemetry)
        elif action == "grant":
            answer.grant()
        else:
            answer.deny()
    is_overruled = action in ("grant", "once") and not config.may_ever_send
    click.echo(f"{answer.state}: {_MEANINGS[answer.state]}" + " DO_NOT_TRACK is set." * is_overruled)
    if action is None and config.remote == "ask" and config.may_ever_send:
        click.echo("To change that, add `grant` or `deny` to this command.", err=True)


def _show(telemetry: Telemetry) -> None:
    events = telemetry.consent.waiting()
    if not events:
        _say_that_none_waits(telemetry)
        return
    for sender in telemetry._pipeline.senders:
        sender.outbox.note_shown([event.id for event in events])
    click.echo(_question(telemetry, events).in_full() + "\n")


def _send_once(telemetry: Telemetry) -> None:
    """Send what `show` has last printed. If none of that waits, list what does and send that."""
    outboxes = [sender.outbox for sender in telemetry._pipeline.senders]
    waiting = telemetry.consent.waiting()
    if not waiting:
        _say_that_none_waits(telemetry)
        return
    shown = {event_id for outbox in outboxes for event_id in outbox.shown()}
    events = [event for event in waiting if event.id in shown] or waiting
    click.echo(_question(telemetry, events).summary())
    telemetry.consent.grant_once(events)
    if telemetry.flush(_PATIENCE):
        click.echo("Sent.")
    elif any(outbox.has_sendable() for outbox in outboxes):
        click.echo("Not all could be sent now. A later run sends the rest, without asking again.")
    else:
        click.echo("Not all were accepted.")
    if len(events) < len(waiting):
        click.echo(f"Not sent: {count_of(len(waiting) - len(events), 'report')} that came after `show`.")


def _say_that_none_waits(telemetry: Telemetry) -> None:
    others = count_others(telemetry.config, [sender.directory for sender in telemetry._pipeline.senders])
    if not others:
        click.echo("No error report is waiting for an answer.")
        return
    click.echo(
        f"This command can neither show nor send {count_of(others, 'report')} waiting for a server that it "
        "does not know: a former one, or one that the app names only when it runs."
    )


def _question(telemetry: Telemetry, events: list[SafeEvent]) -> Question:
    return Question(telemetry.config, telemetry._pipeline.senders, events, sys.stdout)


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
