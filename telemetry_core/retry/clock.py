"""The path by which `telemetry_core.testing` imports the clock."""

from ._clock import Clock, clock

__all__ = ["Clock", "clock"]
