from telemetry_plugins._pyinstaller.collecting import hook_for

globals().update(hook_for("sentry_sdk", needs=["certifi", "urllib3"]))
