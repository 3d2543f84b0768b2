"""Where outboxes lie, and the clearing of those that must not or need not stay."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b

from .._config.schema import Config
from .._system.files import names_in
from .outbox import Outbox
from .spilling import PARTIAL


def outbox_directory(config: Config, destination: str) -> str:
    return os.path.join(_app_directory(config), _hashed(destination))


def outboxes(directory: os.PathLike[str]) -> list[str]:
    """Those of every app and destination."""
    root = os.path.join(directory, "outbox")
    return [
        os.path.join(root, app, name)
        for app in sorted(names_in(root))
        for name in sorted(names_in(os.path.join(root, app)))
    ]


def discard_others(config: Config, in_use: list[str]) -> None:
    """Delete what waits for former destinations."""
    root = _app_directory(config)
    for directory in {os.path.join(root, name) for name in names_in(root)} - {*in_use}:
        _remove_tree(directory)


def sweep(config: Config, in_use: list[str], report: Callable[..., None]) -> None:
    """Without consent, delete all that waits. With it, expire what waits for former destinations."""
    root = _app_directory(config)
    for directory in (os.path.join(root, name) for name in names_in(root)):
        outbox = Outbox(config, directory, report)
        if config.consent_state == "denied" or (
            directory not in in_use and not outbox.trim() and _is_stale(directory, config)
        ):
            _remove_tree(directory)
        for name in names_in(directory):
            if name.endswith(PARTIAL) and _is_stale(outbox.files.path(name), config):
                outbox.files.remove(name)


def _remove_tree(directory: str) -> None:
    import shutil  # slow to import, and seldom needed

    shutil.rmtree(directory, ignore_errors=True)


def _hashed(text: str) -> str:
    return blake2b(text.encode(errors="backslashreplace"), digest_size=8).hexdigest()


def _app_directory(config: Config) -> str:
    return os.path.join(config.directory, "outbox", _hashed(config.app))


def _is_stale(path: str, config: Config) -> bool:
    with suppress(OSError):
        return time.time() - os.stat(path).st_mtime > config.outbox.max_days * 86_400
    return False
