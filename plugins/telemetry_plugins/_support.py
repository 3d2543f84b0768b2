"""What the built-in plugins need of the core beyond its public names. No other plugin may rely on these."""

from telemetry_core._capture.environment import beginning

__all__ = ["beginning"]
