"""Errors of set-up and misuse. These are raised; failures during a turn become events instead."""

from __future__ import annotations

from ..errors import TelemetryError


class SessionError(TelemetryError):
    code = "session_error"


class CapabilityDisabled(SessionError):
    code = "capability_disabled"


class SessionClosed(SessionError):
    code = "session_closed"


class SessionNotFound(SessionError):
    """The only error after which a caller should start afresh."""

    code = "session_not_found"


class SessionLocked(SessionError):
    code = "session_locked"


class SessionStoreCorrupted(SessionError):
    code = "session_store_corrupted"


class SessionStoreNotWired(SessionError):
    code = "session_store_not_wired"


class CheckpointsNotWired(SessionError):
    code = "checkpoints_not_wired"


class CheckpointNotFound(SessionError):
    code = "checkpoint_not_found"


class CheckpointStoreCorrupted(SessionError):
    code = "checkpoint_store_corrupted"


class CheckpointImportInvalid(SessionError):
    code = "checkpoint_import_invalid"


class TurnRunning(SessionError):
    """The only error that means "try later". Await `idle()`."""

    code = "turn_running"
