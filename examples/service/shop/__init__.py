"""A small shop. Both gunicorn and Celery import this first, so it is the place to call `configure()`."""

from pathlib import Path

from telemetry_core import configure

configure(Path(__file__).parent.parent / "telemetry.toml")
