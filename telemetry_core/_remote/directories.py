"""Where outboxes lie, and the clearing of those that must not or need not stay."""

from __future__ import annotations

import os
import time

from .._base import ignoring
from .._config.answer import hashed
from .._config.schema import Config
from .._local.reports import Faults
from .._system.files import names_in
from .folding import Storms
from .outbox import PARTIAL, Outbox


def outbox_directory(config: Config, destination: str) -> str:
    return os.path.join(_app_directory(config), hashed(destination))


def outboxes(directory: os.PathLike[str]) -> list[str]:
    """Those of every app and destination."""
    return [outbox for app in _paths_in(os.path.join(directory, "outbox")) for outbox in _paths_in(app)]


def discard_others(config: Config, in_use: list[str]) -> None:
    """Delete what waits for former destinations."""
    for directory in _others(config, in_use):
        _remove_tree(directory)


def count_others(config: Config, in_use: list[str]) -> int:
    """How many events wait for destinations that this process does not know."""
    others = _others(config, in_use)
    return sum(len(Outbox(config, directory, lambda *report: None).entries()) for directory in others)


def sweep(config: Config, in_use: list[str], faults: Faults) -> None:
    """Without consent, delete all that waits. With it, expire what waits for former destinations."""
    discarded = 0
    for directory in _paths_in(_app_directory(config)):
        outbox = Outbox(
            config, directory, lambda what, error=None: faults.report(f"a former destination {what}", error)
        )
        if config.consent_state == "denied":
            Storms(outbox, 0).seal()
            with ignoring(OSError):
                discarded += outbox.discard()
            _remove_tree(directory)
        elif directory not in in_use and not outbox.trim() and _is_stale(directory, config):
            _remove_tree(directory)
        for name in names_in(directory):
            if name.endswith(PARTIAL) and _is_stale(outbox.files.path(name), config):
                outbox.files.remove(name)
    if discarded:  # the user has asked for that, so stderr stays quiet
        faults.record("events that waited were deleted, because sending is refused", count=discarded)


def _others(config: Config, in_use: list[str]) -> set[str]:
    return {*_paths_in(_app_directory(config))} - {*in_use}


def _remove_tree(directory: str) -> None:
    import shutil  # slow to import, and seldom needed

    shutil.rmtree(directory, ignore_errors=True)


def _paths_in(directory: str) -> list[str]:
    return [os.path.join(directory, name) for name in sorted(names_in(directory))]


def _app_directory(config: Config) -> str:
    return os.path.join(config.directory, "outbox", hashed(config.app))


def _is_stale(path: str, config: Config) -> bool:
    with ignoring(OSError):
        return time.time() - os.stat(path).st_mtime > config.outbox.max_days * 86_400
    return False
