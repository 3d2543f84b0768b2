from telemetry_plugins._pyinstaller.collecting import hook

__all__ = ["hook"]
