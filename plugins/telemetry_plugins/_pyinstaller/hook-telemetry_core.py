from telemetry_plugins._pyinstaller.collecting import hook  # noqa: F401

excludedimports = ["typer"]  # an app that mounts our commands in Typer imports it itself
