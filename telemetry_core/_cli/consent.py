"""`telemetry consent`: see or change the answer to `remote = "ask"`."""

import click

from .._config.schema import Config
from .._runtime.consent import describe
from .._runtime.lifecycle import start
from .options import locating, plugin_objects, require_config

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
        elif config.remote == "ask":
            answer.grant() if action == "grant" else answer.deny()
        else:
            click.echo(
                'There is no choice to make, because the config does not say remote = "ask".', err=True
            )
            raise SystemExit(1)
    is_overruled = action == "grant" and answer.state == "denied"
    click.echo(f"{answer.state}: {_MEANINGS[answer.state]}" + " DO_NOT_TRACK is set." * is_overruled)
    if action is None and config.remote == "ask" and config.may_ever_send:
        click.echo("To change that, add `grant` or `deny` to this command.", err=True)
