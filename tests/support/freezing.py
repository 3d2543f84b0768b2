"""Freeze a script as its author would."""

import subprocess
import sys

from .app import clean_environment


def freeze(script, *flags, env=None):
    """Run PyInstaller in the script's directory, and give the path of the executable."""
    command = [sys.executable, "-m", "PyInstaller", "--noconfirm", *flags, script.name]
    environment = clean_environment() | (env or {})
    done = subprocess.run(command, cwd=script.parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    built = script.parent / "dist" / script.stem
    name = script.stem + (".exe" if sys.platform == "win32" else "")
    return built / name if built.is_dir() else built.with_name(name)
