"""Hooks for PyInstaller, which finds them through an entry point. They run at build time only."""

import os


def hook_directories() -> list[str]:
    return [os.path.dirname(__file__)]
