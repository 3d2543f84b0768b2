"""A command that crashes. It prints the moment at which it does."""

import time

import click


@click.command()
@click.option("--shelf")
def locate(shelf):
    floors = {"poetry": 2}
    print(time.monotonic(), flush=True)
    click.echo(floors[shelf])
