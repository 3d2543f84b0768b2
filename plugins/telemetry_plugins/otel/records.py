"""A `SafeEvent` as a log record under the semantic conventions for exceptions."""

from collections.abc import Iterator
from typing import Any

from opentelemetry.context import Context
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, SpanContext, set_span_in_context

from telemetry_core.sinks import OTHER_FRAME, SafeEvent, SafeException, SafeFrame

_SEVERITIES = {
    "debug": SeverityNumber.DEBUG,
    "info": SeverityNumber.INFO,
    "warning": SeverityNumber.WARN,
    "error": SeverityNumber.ERROR,
    "critical": SeverityNumber.FATAL,
}
_CONVENTIONAL = {"http_status": "http.response.status_code"}
# What OpenTelemetry itself defines under `app.`. A back end would read a field of such a name in that sense.
_TAKEN = frozenset(
    {
        "build_id",
        "crash.id",
        "installation.id",
        "jank.frame_count",
        "jank.period",
        "jank.threshold",
        "screen.coordinate.x",
        "screen.coordinate.y",
        "screen.id",
        "screen.name",
        "widget.id",
        "widget.name",
    }
)


def log_record(event: SafeEvent) -> LogRecord:
    exception = event.exception
    facts = exception.all_facts() if exception else {}
    attributes: dict[str, Any] = {
        **{_apps_own(key): value for key, value in event.fields.items()},
        **{_CONVENTIONAL.get(key, f"telemetry_core.{key}"): value for key, value in facts.items()},
        **{_apps_own(key): value for key, value in event.tags.items()},
        "user.id": event.user,
        "log.record.uid": event.id,
        "session.id": event.session_id,
        "http.request.method": event.method,
        "http.route": event.route,
        "telemetry_core.fingerprint": event.fingerprint,
        "telemetry_core.handled": event.handled,
        "telemetry_core.boundary": event.boundary,
        "telemetry_core.task": event.task,
        "telemetry_core.task.retries": event.retries,
        "telemetry_core.logger": event.logger,
        "telemetry_core.folded": event.folded or None,
        "telemetry_core.libraries": [f"{name}=={v}" for name, v in event.libraries.items()] or None,
        "telemetry_core.breadcrumbs": [crumb.to_dict() for crumb in event.breadcrumbs] or None,
    }
    if event.site != OTHER_FRAME:
        attributes["code.function.name"] = f"{event.site.module}.{event.site.function}"
        attributes["code.line.number"] = event.site.line
        attributes["code.file.path"] = event.site.filename
        if event.callers or (exception is None and event.site.statement):
            attributes["code.stacktrace"] = "\n".join(_frames(*event.callers, event.site))
    if exception is not None:
        attributes["exception.type"] = exception.type
        attributes["exception.message"] = exception.message
        attributes["exception.stacktrace"] = "\n".join(_traceback(exception))
        attributes["telemetry_core.variables"] = list(_variables(exception)) or None
    # Never `exception=`: the SDK would add the raw traceback.
    return LogRecord(
        timestamp=int(event.time.replace(microsecond=0).timestamp()) * 10**9 + event.time.microsecond * 1000,
        context=_context(event),
        severity_number=_SEVERITIES[event.level],
        severity_text=event.level.upper(),
        event_name="exception" if exception else None,
        body=event.message or (exception and (exception.message or exception.type)) or "<*>",
        attributes={key: value for key, value in attributes.items() if value is not None},
    )


def resource_attributes(event: SafeEvent) -> dict[str, str]:
    attributes = {
        "service.name": event.app,
        "service.version": event.version,
        "deployment.environment.name": event.environment,
        "process.runtime.version": event.python,
        "os.type": {"macOS": "darwin"}.get(event.os, event.os.lower()),
    }
    return {key: value for key, value in attributes.items() if value}


def _apps_own(key: str) -> str:
    """The attribute for a field or a tag."""
    return f"telemetry_core.app.{key}" if key in _TAKEN else f"app.{key}"


def _context(event: SafeEvent) -> Context:
    """Always with a span: an empty context would make the record take whichever is current."""
    if event.trace_id and event.span_id:
        span = SpanContext(int(event.trace_id, 16), int(event.span_id, 16), is_remote=False)
        return set_span_in_context(NonRecordingSpan(span), Context())
    return set_span_in_context(INVALID_SPAN, Context())


def _traceback(exception: SafeException) -> Iterator[str]:
    """Laid out as Python does, which is what back ends know how to read."""
    if exception.cause is not None:
        yield from _traceback(exception.cause)
        yield "\nThe above exception was the direct cause of the following exception:\n"
    if exception.context is not None:
        yield from _traceback(exception.context)
        yield "\nDuring handling of the above exception, another exception occurred:\n"
    yield "Traceback (most recent call last):"
    yield from _frames(*exception.frames)
    yield f"{exception.type}: {exception.message}" if exception.message else exception.type
    for member in exception.members:
        yield from (f"  | {line}" for line in _traceback(member))


def _frames(*frames: SafeFrame) -> Iterator[str]:
    for frame in frames:
        yield f'  File "{frame.filename or frame.module}", line {frame.line}, in {frame.function}'
        if frame.statement:
            yield f"    {frame.statement}"


def _variables(exception: SafeException) -> Iterator[str]:
    """Apart from the stack trace, by which a backend may group."""
    for frame in exception.frames:
        yield from (f"{frame.function}: {name}: {kind}" for name, kind in (frame.variables or {}).items())
    for _, linked in exception.links():
        yield from _variables(linked)
