"""Keep out of a build what our dependencies can use and we do not need.

PyInstaller's usual hook for sentry-sdk collects its integrations, and with them every framework that is
installed. We need only its DSN and envelope types. An app that imports sentry-sdk itself gets the usual hook.
"""

from __future__ import annotations

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import packages_distributions
from importlib.resources import files
from typing import Any

_is_our_import = False


@contextmanager
def our_imports() -> Iterator[None]:
    """PyInstaller reads a package's hook at its first import, and has followed the app's imports by now."""
    global _is_our_import
    _is_our_import = True
    try:
        yield
    finally:
        _is_our_import = False


def sentry_sdk_hook() -> dict[str, Any]:
    """The variables of the hook."""
    if _is_our_import:
        return {"excludedimports": _all_but("sentry_sdk", "certifi", "urllib3")}
    return _usual_hook("sentry_sdk")


def _all_but(*needed: str) -> list[str]:
    return sorted(packages_distributions().keys() - {*needed, *sys.stdlib_module_names})


def _usual_hook(package: str) -> dict[str, Any]:
    hook = files("_pyinstaller_hooks_contrib") / "stdhooks" / f"hook-{package}.py"
    variables = runpy.run_path(str(hook)) if hook.is_file() else {}
    return {name: value for name, value in variables.items() if not name.startswith("_")}
