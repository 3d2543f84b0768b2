"""Whether the script that is run is the app's.

To list `"__main__"` cannot vouch for every script: a customer's own may call the app's `main()`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path

from .libraries import INSTALLED, lists, owner_of

_PROJECT_FILES = (".git", "manage.py", "pyproject.toml", "requirements.txt", "setup.cfg", "setup.py")


def is_the_apps_script(script: str, homes: Iterable[tuple[str, str]], app: str) -> bool:
    """`homes` has the app's other files, each as its import root and its path below that."""
    path = Path(os.path.realpath(script))
    installers = list(distributions(name=app))
    for root, file in homes:
        if (distribution := owner_of(root, file)) is not None:
            installers.append(distribution)
        elif _lies_in_the_project(path, Path(os.path.realpath(root))):
            return True
    return any(_has_installed(distribution, path) for distribution in installers)


def _lies_in_the_project(script: Path, root: Path) -> bool:
    """Beside the app's code, or further down if that place is plainly a project and not, say, a home."""
    if root.name in INSTALLED:
        return False
    project = root.parent if root.name == "src" else root
    if script.parent in (root, project):
        return True
    environment = Path(os.path.realpath(sys.prefix))
    if script.is_relative_to(environment) and environment.is_relative_to(project):
        return False  # some tool's, in a virtual environment inside the project
    return script.is_relative_to(project) and any((project / name).exists() for name in _PROJECT_FILES)


def _has_installed(distribution: Distribution, script: Path) -> bool:
    launcher = script.parent if script.parent.suffix == ".exe" else script  # Windows keeps it inside one
    root = Path(os.path.realpath(str(distribution.locate_file(""))))
    if root.anchor != launcher.anchor:
        return False
    return lists(distribution, os.path.relpath(launcher, root).replace(os.sep, "/"))
