"""Freeze a script as its author would."""

import os
import subprocess
import sys
import sysconfig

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


def compile_with_nuitka(script, *flags):
    """Make a standalone build in the script's directory, and give the path of the executable."""
    _run_nuitka(script, "--mode=standalone", *flags)
    return script.with_suffix(".dist") / f"{script.stem}.bin"


def compile_module(source):
    """Replace a module's source with what Nuitka makes of it."""
    _run_nuitka(source, "--mode=module")
    source.unlink()


def _run_nuitka(script, *flags):
    command = [sys.executable, "-m", "nuitka", "--lto=no", *flags, script.name]
    path = os.pathsep.join((sysconfig.get_path("scripts"), os.environ["PATH"]))  # for patchelf
    environment = clean_environment() | {"PATH": path, "CCFLAGS": "-O0"}  # optimising only costs time
    done = subprocess.run(command, cwd=script.parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
