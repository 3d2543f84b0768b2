from telemetry_plugins._pyinstaller.collecting import hook_for

globals().update(hook_for("rich", needs=["typing_extensions"], hidden="rich._unicode_data"))
