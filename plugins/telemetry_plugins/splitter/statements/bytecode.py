"""The splitter's way to the core's reader of bytecode, which `_support` would load at start-up."""

from telemetry_core._code.flow import ENTRY, Flow, Op
from telemetry_core._code.steps import UNDERSTOOD, has_a_raise, is_too_large, made_by_python

__all__ = ["ENTRY", "UNDERSTOOD", "Flow", "Op", "has_a_raise", "is_too_large", "made_by_python"]
