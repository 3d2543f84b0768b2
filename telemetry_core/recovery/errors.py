"""Errors of set-up and misuse. These are raised; failures during a turn become events instead."""

from ..errors import TelemetryError


class SessionError(TelemetryError):
    """The base of the errors in this module."""

    code = "session_error"


class CapabilityDisabled(SessionError):
    """A checkpoint was asked of a store with `checkpoints=False`."""

    code = "capability_disabled"


class SessionClosed(SessionError):
    """The conversation was changed after `close()`."""

    code = "session_closed"


class SessionNotFound(SessionError):
    """No conversation has this id. The only error after which a caller should start afresh."""

    code = "session_not_found"


class SessionLocked(SessionError):
    """Another writer has the conversation open."""

    code = "session_locked"


class SessionStoreCorrupted(SessionError):
    """The file is damaged, or a save outside a turn failed. It is left as it was."""

    code = "session_store_corrupted"


class SessionStoreNotWired(SessionError):
    """A conversation without a store was forked."""

    code = "session_store_not_wired"


class CheckpointsNotWired(SessionError):
    """A checkpoint was asked of a conversation without a store."""

    code = "checkpoints_not_wired"


class CheckpointNotFound(SessionError):
    """No checkpoint has this id or label."""

    code = "checkpoint_not_found"


class CheckpointStoreCorrupted(SessionError):
    """A checkpoint is damaged, or could not be saved. Deleting a damaged one lets work go on."""

    code = "checkpoint_store_corrupted"


class CheckpointImportInvalid(SessionError):
    """The bytes are not an exported checkpoint, or were altered. Nothing was written."""

    code = "checkpoint_import_invalid"


class TurnRunning(SessionError):
    """A turn is running. The only error that means "try later". Await `idle()`."""

    code = "turn_running"


__all__ = ["SessionError", *(error.__name__ for error in SessionError.__subclasses__())]
