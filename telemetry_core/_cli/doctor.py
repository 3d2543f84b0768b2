"""`telemetry doctor`: what is set up, and what is wrong with it."""

from __future__ import annotations

import os
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import click
from msgspec.structs import asdict, replace

from .. import log
from .._base import clean
from .._capture import Safe
from .._config.schema import Config, Settings
from .._local.reader import UnreadableLog
from .._privacy.safe_text import as_text
from .._remote.directories import outboxes
from .._remote.outbox import Outbox
from .._runtime.dispatch import Pipeline
from .._runtime.lifecycle import start
from .._runtime.plugins import BUILT_IN, enabled_names, installed_plugins
from .._runtime.question import origin_of
from .._system.environment import do_not_track
from ..errors import TelemetryError
from ..sinks import OTHER_FRAME
from ..store import LogReader
from .issues import utc
from .options import UNKNOWN_PACKAGE, has_config, is_named, json_option, locating, plugin_objects
from .terminal import console, one_line, print_json

# A server may answer with success before it has checked the key, the project or the quota.
_TAKEN = "taken without an error; to be sure that it was stored, search for the id there"
_LOW_SPACE_MB = 50
_DAYS = 7
_MAX_UNTRUSTED = 20


@click.command()
@locating
@click.option("--send-test", is_flag=True, help="Send a test event, and wait for it to be accepted.")
@json_option
def doctor(config: Config, send_test: bool, as_json: bool) -> None:
    """Check the config, plugins, directory and outbox. Exits with 1 if something is wrong."""
    problems: list[str] = []
    sinks = _remote_sinks(config, problems)
    problems += _misplaced_settings(config)
    found = _set_up(config) | {"directory": _directory(config.directory, problems)}
    if not has_config() and not found["directory"]["log files"]:
        problems.append(f"There are no logs in {config.directory}.")
    notes = list(_notes(config, has_sinks=bool(sinks)))
    if hidden := _untrusted_packages(config):
        found["untrusted code"] = hidden
        notes.append('Some code is reported as <other>, without its messages. See "Untrusted code" above.')
    if send_test:
        found["test event"] = _send_test(config, bool(sinks), problems)
    found["outbox"] = _outboxes(config, sinks, problems)
    if as_json:
        print_json(found | {"notes": notes, "problems": problems})
    else:
        _print(found, notes, problems)
    if problems:
        raise SystemExit(1)


def _set_up(config: Config) -> dict[str, Any]:
    known = {"app": config.app if is_named(config) else None, "directory": str(config.directory)}
    if not has_config():
        return {"config": {"file": None} | known}
    enabled = enabled_names(config)
    return {
        "config": {"file": config.source} | _settings(config) | known,
        "plugins": {name: "enabled" if name in enabled else "off" for name in sorted(installed_plugins())},
        "consent": {"sending": _consent(config)},
    }


def _notes(config: Config, *, has_sinks: bool) -> Iterator[str]:
    """What may be meant, and is often a mistake."""
    if not has_config():
        yield "The app's settings, plugins and consent were not checked. Give --config for that."
    elif _takes_a_clients_dsn(config):
        yield "Errors go to the DSN of sentry_sdk.init(), which only the running app knows."
    elif config.may_ever_send and not has_sinks and not {"sentry", "otel"} & {*config.enable}:
        yield 'This config enables no remote sink. To send to Sentry, add "sentry" to `enable`.'


def _takes_a_clients_dsn(config: Config) -> bool:
    return "sentry_sdk" in config.enable and "sentry" not in config.enable


def _misplaced_settings(config: Config) -> list[str]:
    """A line that is added to the end of a file lands in its last table, which may never be read."""
    return [
        f"'{key}' stands in [plugins.{plugin}], where it has no effect. Move it above the first [table]."
        for plugin, table in config.plugins.items()
        if plugin in BUILT_IN and plugin not in enabled_names(config)
        for key in table
        if key in Settings.__struct_fields__ and key != "level"  # which plugins have too
    ]


def _remote_sinks(config: Config, problems: list[str]) -> dict[str, str]:
    """Each outbox's directory, with its sink's name. The pipeline is built, but not started."""
    try:
        sinks = {sender.directory: sender.name for sender in Pipeline(config, plugin_objects()).senders}
    except TelemetryError as error:
        problems.append(clean(str(error)))
        return {}
    if config.consent and "sentry" in config.enable and "sentry" not in sinks.values():
        problems.append(_lacks(config, "sentry", "DSN", "dsn_env"))
    otel = config.plugins.get("otel", {})
    has_a_url = "endpoint" in otel or "logs_endpoint" in otel
    if config.consent and "otel" in config.enable and has_a_url and "otel" not in sinks.values():
        problems.append(_lacks(config, "otel", "headers", "headers_env"))
    return sinks


def _lacks(config: Config, plugin: str, what: str, key: str) -> str:
    variable = _masked_options(key, config.plugins.get(plugin, {}).get(key))
    advice = "" if variable.endswith("***") else f" Check the variable {variable}."
    return f"The {plugin} plugin is enabled, but has no {what} in this environment.{advice}"


def _settings(config: Config) -> dict[str, Any]:
    settings = {name: getattr(config, name) for name in Settings.__struct_fields__}
    if config.packages == (UNKNOWN_PACKAGE,):
        settings["packages"] = "not set, so the package or script that calls configure()"
    settings["outbox"] = asdict(config.outbox)
    settings["plugins"] = _masked_options("", config.plugins)
    return settings


def _masked_options(key: str, value: Any) -> Any:
    """Any text in a plugin's options may be a secret, unless its key says otherwise."""
    if isinstance(value, Mapping):
        return {
            name: "***" if key.endswith("headers") else _masked_options(name, item)
            for name, item in value.items()
        }
    names_a_variable = key.endswith("_env") and re.fullmatch(r"[A-Z][A-Z0-9_]*", str(value))
    if isinstance(value, int | float) or names_a_variable or key in ("level", "flush_level", "ignore"):
        return value
    origin = origin_of(str(value))
    if origin and origin.startswith(("http:", "https:")):
        return f"{origin}/***"
    return "***"


def _consent(config: Config) -> str:
    if do_not_track():
        return "off: DO_NOT_TRACK is set"
    if config.remote == "ask":
        return f'{config.consent_state}: remote = "ask"'
    return "allowed" if config.remote else "off: remote = false"


def _directory(directory: Path, problems: list[str]) -> dict[str, Any]:
    existing = next(path for path in (directory, *directory.parents) if os.path.exists(path))
    files = LogReader(directory).files()
    free = shutil.disk_usage(existing).free // 10**6
    written_to = [existing, *{file.parent for file in files}, *files[-1:]]
    writable = existing.is_dir() and all(os.access(path, os.W_OK) for path in written_to)
    if not writable:
        problems.append(f"{existing} cannot be written to, so events are dropped.")
    if free < _LOW_SPACE_MB:
        problems.append(f"Only {free} MB are free.")
    if sys.platform != "win32" and any(file.stat().st_mode & 0o077 for file in files):
        problems.append("Other users can read the logs.")
    size = round(sum(file.stat().st_size for file in files) / 10**6, 1)
    return {
        "exists": existing == directory,
        "writable": writable,
        "free MB": free,
        "log files": len(files),
        "log MB": size,
    }


def _send_test(config: Config, has_sinks: bool, problems: list[str]) -> dict[str, Any]:
    if not has_sinks:
        reason = "no remote sink is active" if has_config() else "that needs --config"
        problems.append(f"No test event was sent, because {reason}.")
        return {}
    if not config.consent:
        problems.append("No test event was sent, because the user has not agreed to that.")
        return {}
    with start(replace(config, level="info", remote_level="error"), plugin_objects()) as telemetry:
        event_id = log.error(Safe("a test event from telemetry doctor"))
        telemetry.flush(timeout=10)
        stats = telemetry.close(0).sinks
    results = {
        name: stats[name].sent and not (stats[name].pending or stats[name].dropped)
        for name in telemetry.remote_sinks
    }
    problems += [f"Sink '{name}' did not deliver the test event." for name, ok in results.items() if not ok]
    return {"id": event_id} | {name: _TAKEN if ok else "not delivered" for name, ok in results.items()}


def _outboxes(config: Config, sinks: dict[str, str], problems: list[str]) -> dict[str, Any]:
    found = {}
    knows_every_destination = has_config() and not _takes_a_clients_dsn(config)
    for directory in dict.fromkeys([*sinks, *outboxes(config.directory)]):
        outbox = Outbox(config, directory, lambda *report: None)
        entries, state = outbox.entries(), outbox.state()
        name = sinks.get(directory, f"another destination ({os.path.basename(directory)})")
        found[name] = about = dict[str, Any](pending=len(entries))
        if entries:
            about["oldest"] = utc(entries[0].queued_ns / 10**9)
        if "last_error" not in state:
            continue
        error = _without_secrets(state["last_error"], config.plugins)
        about["last error"] = f"{utc(state['last_error_at'])} {error}"
        if directory not in sinks and knows_every_destination:  # so this is a former one
            continue
        if entries:
            waiting = "1 event waits" if len(entries) == 1 else f"{len(entries)} events wait"
            problems.append(f"{waiting} for sink '{name}', whose delivery has failed.")
        if state.get("check") and (entries or directory in sinks):
            problems.append(f"Sink '{name}' cannot deliver: {error}. Check {state['check']}.")
    return found


def _without_secrets(text: str, options: Any) -> str:
    """A sink's error may quote its own options."""
    if isinstance(options, Mapping):
        for value in options.values():
            text = _without_secrets(text, value)
    return clean(text.replace(options, "***") if isinstance(options, str) and len(options) > 7 else text)


def _print(found: dict[str, Any], notes: list[str], problems: list[str]) -> None:
    output = console()
    for heading, values in found.items():
        output.print(heading.capitalize(), style="bold")
        for key, value in values.items() or [("none", "")]:
            label = f"{key:24}" if len(key) < 24 else f"{key}  "
            output.print(one_line(f"  {label}{as_text(value)}"), soft_wrap=True)
    for line in notes:
        output.print(one_line(line), style="yellow", soft_wrap=True)
    for line in problems or ["No problem was found."]:
        output.print(one_line(line), style="red" if problems else "green", soft_wrap=True)


def _untrusted_packages(config: Config) -> dict[str, str]:
    """The packages whose frames lately left as `<other>`, and what to do. It opens no path from the log."""
    first_day = utc(time.time() - _DAYS * 86_400)[:10]
    # An installed package is a library, unless the config has it under its distribution's name.
    own = {re.sub(r"[-.]", "_", name).lower() for name in (config.app, *config.packages)}
    errors: Counter[tuple[str, str]] = Counter()
    with suppress(UnreadableLog):
        for record in LogReader(config.directory).records(containing=OTHER_FRAME.module, first_day=first_day):
            with suppress(KeyError, TypeError, AttributeError):  # a damaged line
                kept, sent = record["exception"], record["safe"]["exception"]
                owners = _owners_of_hidden_frames(kept, sent, record["cwd"], _script(kept))
                errors.update(
                    {(name, "packages" if name.lower() in own else guess) for name, guess in owners}
                )
    return {
        name: f'<other> in {count} of the last {_DAYS} days\' errors; to show it, add "{name}" to {setting}'
        for (name, setting), count in errors.most_common(_MAX_UNTRUSTED)
        if name not in (*config.packages, *config.trusted_packages)
    }


def _script(exception: Any) -> str | None:
    """The file that was run, if the stack starts in it."""
    return next((f["path"] for f in exception.get("frames", ())[:1] if f["function"] == "<module>"), None)


def _owners_of_hidden_frames(kept: Any, sent: Any, cwd: str, script: str | None) -> Iterator[tuple[str, str]]:
    shown = {(frame["function"], frame["line"]) for frame in sent["frames"]}
    if len(sent["frames"]) < 100:  # a longer stack is cut, whoever owns it
        for frame in kept.get("frames", ()):
            if (frame["function"], frame["line"]) not in shown and frame["path"].endswith(".py"):
                yield _owner(frame["path"], cwd, is_script=frame["path"] == script)
    for link in "cause", "context":
        if kept.get(link) and sent.get(link):
            yield from _owners_of_hidden_frames(kept[link], sent[link], cwd, script)
    for member, sent_member in zip(kept.get("members", ()), sent.get("members", ()), strict=False):
        yield from _owners_of_hidden_frames(member, sent_member, cwd, script)


def _owner(file: str, cwd: str, *, is_script: bool) -> tuple[str, str]:
    path = PureWindowsPath(file).with_suffix("")  # which takes either kind of slash
    for index, part in enumerate(path.parts[:-1]):
        if part in ("site-packages", "dist-packages"):
            return path.parts[index + 1], "trusted_packages"
    if is_script and path.name != "__main__":
        return "__main__", "packages"
    parts = path.relative_to(cwd).parts if cwd and path.is_relative_to(cwd) else path.parts[-2:]
    if parts[0] == "src" and len(parts) > 1:
        return parts[1], "packages"
    return parts[0], "packages"
