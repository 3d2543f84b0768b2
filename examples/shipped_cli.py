"""A command-line app for customers' machines. It asks before it sends, and reports every kind of crash.

pyinstaller examples/shipped_cli.py --name receipts
dist/receipts/receipts total missing.csv
dist/receipts/receipts diagnostics issues
"""

import csv
import ctypes
from pathlib import Path

import typer

from telemetry_core import configure
from telemetry_core.cli import mount

telemetry = configure(
    {
        "app": "receipts",
        "version": "1.0.0",
        "remote": "ask",
        "enable": ["sentry", "native"],
        "plugins": {"sentry": {"dsn": {"env": "RECEIPTS_DSN"}}},  # a real app has its DSN written here
    }
)

app = typer.Typer()
mount(app, "diagnostics")


@app.callback()
def before_each_command() -> None:
    """Add up receipts."""
    telemetry.consent.ask()  # about earlier crashes; silent if there are none, or without a terminal


@app.command()
def total(file: Path) -> None:
    """Add up the `amount` column of a CSV file."""
    with file.open(encoding="utf-8-sig", newline="") as rows:
        print(sum(float(row["amount"]) for row in csv.DictReader(rows)))


@app.command()
def scan() -> None:
    """Stands for a scanner's driver that crashes in C."""
    ctypes.string_at(0)


if __name__ == "__main__":
    app()
