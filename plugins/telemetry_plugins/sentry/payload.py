"""Sentry's event format, built from a `SafeEvent` and nothing else."""

import re
from typing import Any

from telemetry_core import __version__
from telemetry_core.sinks import OTHER_FRAME, Breadcrumb, SafeEvent, SafeException, SafeFrame

SDK = {"name": "telemetry-core", "version": __version__}
# Given no address, Sentry looks up the city and network of the connection. This one is nowhere.
NO_ADDRESS = "0.0.0.0"

_TAG_KEY = re.compile(r"[a-zA-Z0-9_.:-]{1,32}")
_SET_BY_THE_SERVER = ("dist", "environment", "level", "logger", "release", "transaction", "user")
_MAX_TAG = 200
_MAX_ENVIRONMENT = 64


def sentry_event(event: SafeEvent) -> dict[str, Any]:
    facts = event.exception.all_facts() if event.exception else {}
    ours = {"app": event.app, "session_id": event.session_id, "boundary": event.boundary}
    ours["http.method"] = event.method
    tags = {key: value for key, value in event.fields.items() if key not in _SET_BY_THE_SERVER}
    tags |= {**facts, **event.tags, **{key: value for key, value in ours.items() if value}}
    payload: dict[str, Any] = {
        "event_id": event.id,
        "timestamp": event.timestamp,
        "level": _level(event.level),
        "platform": "python",
        "sdk": dict(SDK),
        "user": {"ip_address": NO_ADDRESS} | ({"id": event.user} if event.user else {}),
        **deployment(event.app, event.version, event.environment),
        **({"release": event.release} if event.release else {}),
        "fingerprint": [event.fingerprint],
        "tags": {
            key: _one_line(str(value))
            for key, value in tags.items()
            if value not in (None, "") and _TAG_KEY.fullmatch(key)
        },
        "contexts": {"runtime": {"name": "Python", "version": event.python}, "os": {"name": event.os}},
    }
    if event.libraries:
        payload["modules"] = dict(event.libraries)
    if event.logger:
        payload["logger"] = event.logger
    if transaction := event.route or event.task:
        payload["transaction"] = _one_line(transaction)
        payload["transaction_info"] = {
            "source": "route" if event.route else "component" if event.method else "task"
        }
    if event.retries is not None:
        payload["tags"]["task.retries"] = str(event.retries)
    if event.fields:
        payload["extra"] = dict(event.fields)
    if event.folded:
        payload["tags"]["folded"] = "true"
        payload["contexts"]["repeats"] = {"count": event.folded}
    if event.trace_id:
        payload["contexts"]["trace"] = {"trace_id": event.trace_id, "span_id": event.span_id}
    if event.breadcrumbs:
        payload["breadcrumbs"] = {"values": [_breadcrumb(crumb) for crumb in event.breadcrumbs]}
    if event.exception is None or event.callers:
        frames = [_frame(frame) for frame in (*event.callers, event.site)]
        payload["threads"] = {"values": [{"current": True, "stacktrace": {"frames": frames}}]}
    if event.exception is None:
        payload["logentry"] = {"formatted": event.message or "<*>"}
        return payload
    if event.message and event.message != event.exception.message:
        payload["logentry"] = {"formatted": event.message}
    values: list[dict[str, Any]] = []
    _add_exception(values, event.exception, {"type": "generic", "handled": event.handled})
    payload["exception"] = {"values": values[::-1]}  # Sentry wants the outermost last
    return payload


def deployment(app: str, version: str | None, environment: str) -> dict[str, str]:
    """The config's environment and, if it has a version, its release, as Sentry accepts them."""
    names = {"environment": environment[:_MAX_ENVIRONMENT]}
    if version:
        names["release"] = re.sub(r"[/\\]", "-", _one_line(f"{app}@{version}"))
    return names


def _add_exception(values: list[dict[str, Any]], exception: SafeException, mechanism: dict[str, Any]) -> None:
    module, _, name = exception.type.rpartition(".")
    number = len(values)
    value: dict[str, Any] = {"type": name, "mechanism": {**mechanism, "exception_id": number}}
    if module:
        value["module"] = module
    if title := _title(exception):
        value["value"] = title
    if exception.frames:
        value["stacktrace"] = {"frames": [_frame(frame) for frame in exception.frames]}
    if exception.members:
        value["mechanism"]["is_exception_group"] = True
    values.append(value)
    members = 0
    for link, linked in exception.links():
        source = f"exceptions[{members}]" if link == "member" else f"__{link}__"
        members += link == "member"
        chained = {"type": "chained", "source": source, "parent_id": number}
        _add_exception(values, linked, mechanism | chained)


def _title(exception: SafeException) -> str | None:
    """A list of issues shows nothing else, so it should tell one group, or one `assert`, from another."""
    if exception.members:
        kinds = ", ".join(sorted({member.type.rpartition(".")[2] for member in exception.members}))
        return f"{exception.message or '<*>'} ({kinds})"
    if exception.type == "AssertionError" and not exception.message and exception.frames:
        return exception.frames[-1].statement
    return exception.message


def _frame(frame: SafeFrame) -> dict[str, Any]:
    if frame == OTHER_FRAME:
        return {"function": frame.function, "filename": frame.module, "in_app": False}
    return {
        "module": frame.module,
        "filename": frame.filename or frame.module,
        "function": frame.function,
        "lineno": frame.line,
        "in_app": frame.in_app,
        **({"vars": dict(frame.variables)} if frame.variables else {}),
        **({"context_line": frame.statement} if frame.statement else {}),
    }


def _breadcrumb(crumb: Breadcrumb) -> dict[str, Any]:
    return {
        "timestamp": crumb.timestamp,
        "category": "log",
        "level": _level(crumb.level),
        "message": crumb.message or "<*>",
        "data": dict(crumb.fields),
    }


def _level(level: str) -> str:
    return "fatal" if level == "critical" else level


def _one_line(text: str) -> str:
    return " ".join(text.split()).encode()[:_MAX_TAG].decode(errors="ignore")
