"""Programs that cannot share the tests' environment, each installed once in a venv of its own."""

import fcntl
import os
import shutil
import subprocess
import sys

import pytest

from . import ROOT

TOOLS = ROOT / ".tools" / f"python{sys.version_info[0]}.{sys.version_info[1]}{sys.abiflags}"


def pip(python, *args):
    done = subprocess.run([python, "-m", "pip", *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def make_venv(path):
    subprocess.run([sys.executable, "-m", "venv", "--clear", path], check=True)
    return path / "bin" / "python"


def tool(name, *requirements, then=None):
    """The directory of a venv that holds `requirements`."""
    return _once(name, requirements, lambda path: pip(make_venv(path), "install", *requirements), then)


def overlay(name, *requirements):
    """A directory to put on PYTHONPATH, for another version of something that the tests have."""
    install = ("install", "--upgrade", "--no-deps", *requirements, "--target")
    return _once(name, requirements, lambda path: pip(sys.executable, *install, path), None)


def unavailable(advice):
    """A machine may lack what a test needs. CI must not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def program(name):
    """A program from PATH, or else from conda-forge."""
    if found := shutil.which(name):
        return found
    if not shutil.which("micromamba"):
        unavailable(f"install {name} or micromamba")
    command = ["micromamba", "create", "-qy", "-c", "conda-forge", name, "-p"]
    return _once(name, [name], lambda path: subprocess.run([*command, path], check=True), None) / "bin" / name


def _once(name, requirements, install, then):
    path, wanted = TOOLS / name, " ".join(requirements)
    TOOLS.mkdir(parents=True, exist_ok=True)
    with open(TOOLS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = path / "installed"
        if not stamp.exists() or stamp.read_text() != wanted:
            install(path)
            if then:
                then(path)
            stamp.write_text(wanted)
    return path
