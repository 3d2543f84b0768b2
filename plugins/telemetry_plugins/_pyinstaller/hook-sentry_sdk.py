from telemetry_plugins._pyinstaller.optional import sentry_sdk_hook

globals().update(sentry_sdk_hook())
