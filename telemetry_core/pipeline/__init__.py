"""Everything between the facade and the sinks."""

from .lifecycle import Telemetry, current, start
from .reports import CloseReport, SinkStats

__all__ = ["CloseReport", "SinkStats", "Telemetry", "current", "start"]
