"""The tests and the receiver run on Linux. The programs that they start run under Wine."""

import os
import subprocess

import pytest

from support import ROOT
from support.app import App, clean_environment, finish

TOOLS = ROOT / ".tools" / "windows"
WINE = TOOLS / "wine/usr/lib/wine/wine64"
WINESERVER = WINE.with_name("wineserver64")
PYTHON = TOOLS / f"python{os.environ.get('WINDOWS_PYTHON', '3.12')}" / "python.exe"
ENVIRONMENT = {
    "WINEPREFIX": str(TOOLS / "prefix"),
    "WINESERVER": str(WINESERVER),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",  # no downloads, menus or dialogs
    "LD_LIBRARY_PATH": str(TOOLS / "wine/usr/lib/x86_64-linux-gnu"),
    "LC_ALL": "C.UTF-8",
}


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class WindowsApp(App):
    def __init__(self, root):
        super().__init__(root)
        self.config["directory"] = windows_path(self.directory)
        self.env |= ENVIRONMENT

    def spawn(self, *args, **options):
        args = [windows_path(arg) if isinstance(arg, os.PathLike) else arg for arg in args]
        return super().spawn(*args, python=PYTHON, prefix=[WINE], errors="backslashreplace", **options)

    def run_together(self, source, count):
        """Each process gets its number, says "ready", and goes on from `input()` when all have."""
        processes = [self.start(source, n, name=f"main{n}.py") for n in range(count)]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * count
        for process in processes:
            print(file=process.stdin, flush=True)
        assert [finish(process).stderr for process in processes] == [""] * count


@pytest.fixture(scope="session")
def _wine():
    """Wine's services are started here, or they would hold on to the first program's pipes."""
    assert PYTHON.exists(), "run `make test-windows`"
    (TOOLS / "prefix").mkdir(exist_ok=True)
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    options |= {"env": clean_environment() | ENVIRONMENT, "timeout": 300}
    subprocess.run([WINESERVER, "--persistent"], **options)
    try:
        subprocess.run([WINE, "winecfg", "-v", "win10"], check=True, **options)
        yield
    finally:
        subprocess.run([WINESERVER, "--kill"], **options)  # only this prefix's


@pytest.fixture
def app(_wine, tmp_path):
    root = tmp_path / "Zoë 李"
    root.mkdir()
    program = WindowsApp(root)
    yield program
    program.stop()
