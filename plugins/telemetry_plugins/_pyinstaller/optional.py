"""Keep out of a build what our dependencies can use and we do not need.

PyInstaller's usual hook for sentry-sdk collects its integrations, and with them every framework that is
installed. rich brings IPython and Pygments. An app that imports either package itself gets the usual hook.
"""

from __future__ import annotations

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import packages_distributions
from importlib.resources import files
from typing import Any

from PyInstaller.utils.hooks import collect_submodules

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


def hook_for(package: str, *, needs: list[str], hidden: str = "") -> dict[str, Any]:
    """The variables of its hook. Our use of the package `needs` others, and a `hidden` part of its own."""
    if not _is_our_import:
        usual_hook = files("_pyinstaller_hooks_contrib") / "stdhooks" / f"hook-{package}.py"
        variables = runpy.run_path(str(usual_hook)) if usual_hook.is_file() else {}
        return {name: value for name, value in variables.items() if not name.startswith("_")}
    unneeded = packages_distributions().keys() - {package, *needs, *sys.stdlib_module_names}
    return {
        "excludedimports": sorted(unneeded),
        "hiddenimports": collect_submodules(hidden) if hidden else [],
    }
