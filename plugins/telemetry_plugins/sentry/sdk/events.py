"""Turn what sentry-sdk captures into our events, which then take the same way as all others.

The SDK's own steps run first: `ignore_errors`, event processors, `before_send`, the count for its session and
sampling. What they let through reaches our transport, on the same thread. Of that event we use the scope. The
message and the frames are taken from the live exception and the calling statement, as for a log call.
"""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from copy import deepcopy
from datetime import datetime
from types import FrameType
from typing import Any

import sentry_sdk
from sentry_sdk.integrations.logging import EventHandler
from sentry_sdk.utils import AnnotatedValue  # type: ignore[attr-defined]

from telemetry_core import Event, Safe, log
from telemetry_core.bridge import forward_record
from telemetry_core.event import LEVELS, Request, Site, Task
from telemetry_plugins._support import (
    NOWHERE,
    Fields,
    call_site,
    current,
    definition_site,
    do_not_track,
    ignoring,
    is_watched,
    note_sighting,
    sighting_of,
    snapshot_fields,
    timestamp_of,
)

from .items import long_id, short_id

FIELD_SITES: set[Site] = set()
"""The statements that have given the scope a `Safe` value. The program has only so many."""
NAME_SITES: set[Site] = set()
"""Those that have named a transaction or a monitor."""
FINGERPRINT_SITES: set[Site] = set()

_MAX_SITES = 1_000
_MAX_BREADCRUMBS = 50
_PASSED = ("logging", "loguru", "sentry_sdk", "structlog", "telemetry_core", "telemetry_plugins")
_AT_WORK_ELSEWHERE = ("sentry_sdk.integrations", "sentry_sdk.tracing_utils")
_METHOD_FIRST = re.compile("[A-Z]+ /")
_SECTIONS = ("tags", "extra", "contexts", "user")
_SDKS_OWN_CONTEXTS = ("runtime", "trace")


class Crumb(dict[str, Any]):
    """One of the SDK's breadcrumbs, with what we must know of the call that made it."""

    site = NOWHERE
    logger: str | None = None
    has_consent = False


class Capture:
    """One event on its way through a client."""

    def __init__(self, client: Any, event: dict[str, Any], hint: Mapping[str, Any]) -> None:
        self.client = client
        self.error: BaseException | None = (hint.get("exc_info") or (None, None))[1]
        self.record: logging.LogRecord | None = hint.get("log_record")
        self.raw = event
        """With the app's own objects in it. The SDK turns those into text for a `before_send`."""
        self.before_the_hook: dict[str, Any] | None = None
        self.text_before_the_hook: str | None = None
        self.event_id: str | None = None
        """The id under which the failure is reported, once it has reached the transport."""


under_way: ContextVar[Capture | None] = ContextVar("telemetry_sdk_capture", default=None)


def capture(
    original: Callable[..., Any], client: Any, event: Any, hint: Any = None, scope: Any = None
) -> Any:
    """Stands around `Client.capture_event`."""
    this = Capture(client, event, hint or {})
    is_an_error = event.get("type") in (None, "error")
    if event.get("type") == "check_in":
        note_statement(NAME_SITES)
    was_seen = sighting_of(this.error) is not None
    token = under_way.set(this)
    try:
        event_id = original(client, event, hint, scope)
        if is_an_error and event_id is None and not was_seen and (this.error or this.record):
            _emit(this, event, is_wanted=False)  # so that our own plugins do not send it either
    finally:
        under_way.reset(token)
    return this.event_id or event_id


def serialize(original: Callable[..., Any], event: Any, **options: Any) -> Any:
    """Stands around the SDK's copying of an event into text, which only a `before_send` has a use for."""
    this = under_way.get()
    if this is None or event.get("type") not in (None, "error", "check_in"):
        return original(event, **options)
    this.raw = event
    hooks = (this.client.options.get(name) for name in ("before_send", "before_send_check_in"))
    if not any(hooks):
        return event
    copy = original(event, **options)
    this.text_before_the_hook = _messages(copy)
    this.before_the_hook = deepcopy(
        {key: copy.get(key) for key in (*_SECTIONS, "breadcrumbs", "fingerprint")}
    )
    return copy


def arrive(event: dict[str, Any]) -> bool:
    """Take an error or a message from the transport. False if it did not come through a client."""
    this = under_way.get()
    if this is None or this.event_id is not None:
        return False
    this.event_id = _emit(this, _restored(this, event), is_wanted=True)
    return True


def _emit(this: Capture, event: dict[str, Any], *, is_wanted: bool) -> str | None:
    exceptions = _values(event.get("exception")) or [{}]
    mechanism = _section(exceptions[-1], "mechanism")
    earlier, made = sighting_of(this.error), []

    def annotate(ours: Event) -> None:
        if earlier is None:
            ours.id = long_id(event.get("event_id")) or ours.id
        is_a_crash = mechanism.get("type") == "excepthook"
        ours.level = "critical" if is_a_crash else _level(event.get("level"), "error")
        ours.rank, ours.is_for_sending = LEVELS[ours.level], is_wanted
        ours.handled = ours.handled and mechanism.get("handled") is not False
        _add(ours, event, this.client)
        if this.text_before_the_hook not in (None, _messages(event)):
            ours.scrubbed_text = _messages(event)
        if not is_wanted and this.error is not None:
            note_sighting(this.error, ours, is_sent=True)
        made.append(ours)

    if this.record is not None:
        known = forward_record(this.record, annotate=annotate)
        made += [known] if known else []
    else:
        logged = _section(event, "logentry")
        texts = (
            event.get("message"),
            logged.get("formatted") or logged.get("message"),
            exceptions[-1].get("value"),
        )
        message = this.error or next((text for text in texts if text is not None), "")
        log.emit("critical", message, this.error, {}, _caller(), annotate)
    if not made:
        return None
    return made[0].same_as or (earlier.first_id if earlier and not made[0].safe_form else made[0].id)


def _messages(event: dict[str, Any]) -> str:
    logged = _section(event, "logentry")
    texts = [event.get("message"), logged.get("formatted"), logged.get("message")]
    texts += [exception.get("value") for exception in _values(event.get("exception"))]
    return "\n".join(text for text in texts if isinstance(text, str))


def add_the_scope(ours: Event) -> None:
    """Give an error that the SDK has no part in what the SDK knows of the request and the user."""
    client = sentry_sdk.get_client()
    if under_way.get() is None and client.is_active():
        with ignoring(Exception):  # the app's event processors run
            scope = sentry_sdk.get_current_scope()._merge_scopes()
            _add(ours, dict(scope.apply_to_event({}, {}, client.options) or {}), client)


def _add(ours: Event, event: dict[str, Any], client: Any) -> None:
    """Add the scope of one of the SDK's events to ours. What ours has already stays."""
    if (transport := client.transport) is not None:
        ours.destination, ours.deployment = transport.destination(), transport.given
    crumbs = _values(event.get("breadcrumbs"))
    fields = _fields(event) | ({"breadcrumbs": crumbs} if crumbs else {})
    sites = (ours.site, *FIELD_SITES.copy())
    attested = tuple((key, site) for key in snapshot_fields(fields) for site in sites)
    Fields(fields, attested).add_to(ours)
    ours.trail = [_breadcrumb(crumb) for crumb in crumbs[-_MAX_BREADCRUMBS:] if isinstance(crumb, Crumb)]

    trace = _section(_section(event, "contexts"), "trace")
    if long_id(trace.get("trace_id")) and short_id(trace.get("span_id")):
        ours.trace = trace["trace_id"], trace["span_id"]
    request, source = _section(event, "request"), _section(event, "transaction_info").get("source")
    unit = unit_of(event.get("transaction"), source, request.get("method"), request.get("url"))
    if isinstance(unit, Task):
        ours.task, unit = unit, None
    if unit is not None or "method" in request:
        ours.request = unit or Request(request["method"], None, request.get("url"))
    if isinstance(parts := event.get("fingerprint"), list | tuple):
        hook = definition_site(client.options.get("before_send")) or NOWHERE
        ours.grouping = tuple(parts), (ours.site, hook, *FINGERPRINT_SITES.copy())


def unit_of(name: object, source: object, method: object = None, url: object = None) -> Request | Task | None:
    """What one of the SDK's transactions stands for, so that the gate can tell if its name may leave."""
    source = getattr(source, "value", source)
    if name is None or source == "url":
        return None
    if source == "route":
        if isinstance(name, str) and _METHOD_FIRST.match(name):
            name = name.partition(" ")[2]
        return Request(method, name, url)
    task = Task(name, name if source in ("component", "task", "view") else None)
    task.named_at = tuple(NAME_SITES.copy())
    return task


def _fields(event: dict[str, Any]) -> dict[str, Any]:
    """Tags and extras by their keys. A context's value has a field of its own only if it is to leave."""
    fields = {str(key): value for key, value in _section(event, "extra").items()}
    for key, value in _section(event, "tags").items():
        fields[f"tags.{key}" if key in fields else str(key)] = value
    telemetry = current()
    listed = telemetry.config.safe_fields if telemetry else ()
    for name, context in {**_section(event, "contexts"), "user": _section(event, "user")}.items():
        is_empty = context is None or (isinstance(context, dict) and not context)
        if name not in _SDKS_OWN_CONTEXTS and not is_empty:
            fields[f"contexts.{name}" if name in fields else str(name)] = context
            for key, value in context.items() if isinstance(context, dict) else ():
                if type(value) is Safe or f"{name}.{key}" in listed:
                    fields[f"{name}.{key}"] = value
    return fields


def _restored(this: Capture, event: dict[str, Any]) -> dict[str, Any]:
    """The event as the app's `before_send` left it, with the app's own objects where it changed nothing."""
    before, raw = this.before_the_hook, this.raw
    if before is None:
        return event
    event = dict(event)
    for name in _SECTIONS:
        given, copied = _section(raw, name), _section(before, name)
        kept = _section(event, name).items()
        event[name] = {k: given[k] if k in given and _is_same(copied.get(k), v) else v for k, v in kept}
    if _is_same(before["fingerprint"], event.get("fingerprint")):
        event["fingerprint"] = raw.get("fingerprint")
    pairs = list(zip(_values(before["breadcrumbs"]), _values(raw.get("breadcrumbs")), strict=False))
    crumbs = _values(event.get("breadcrumbs"))
    event["breadcrumbs"] = [
        next((own for copy, own in pairs if _is_same(copy, crumb)), crumb) for crumb in crumbs
    ]
    return event


def _is_same(copy: object, value: object) -> bool:
    """A `before_send` may have put in an object that cannot be compared, such as an array."""
    with ignoring(Exception):
        return bool(copy == value)
    return False


def add_breadcrumb(
    original: Callable[..., None], scope: Any, /, crumb: Any = None, hint: Any = None, **more: Any
) -> None:
    """Stands around `Scope.add_breadcrumb`."""
    crumbs = scope._breadcrumbs
    latest = crumbs[-1] if crumbs else None
    original(scope, crumb, hint, **more)
    record = hint.get("log_record") if isinstance(hint, Mapping) else None
    if not crumbs or crumbs[-1] is latest or not isinstance(crumbs[-1], dict):
        return
    if record is not None and is_watched("logging", record.levelno):
        return  # our own trail has that call
    noted = crumbs[-1] = Crumb(crumbs[-1])
    telemetry = current()
    noted.has_consent = not do_not_track() and (not telemetry or telemetry.config.consent_state != "denied")
    noted.logger = record and record.name
    noted.site = call_site(_caller(through_integrations=record is not None), 1)


def _breadcrumb(crumb: Crumb) -> Event:
    data, category = dict(_section(crumb, "data")), crumb.get("category")
    message = "" if crumb.get("message") is None else crumb["message"]
    is_the_sdks = crumb.site is NOWHERE
    if is_the_sdks and (category == "httplib" or crumb.get("type") == "http"):
        method = Request(data.get("http.request.method") or data.get("http.method"), None, None).method
        status = data.get("http.response.status_code")
        message = Safe(f"{method} {status}" if type(status) is int and 100 <= status <= 599 else method)
    fields = {} if is_the_sdks else {str(key): value for key, value in data.items()}
    event = Event(_level(crumb.get("level"), "info"), message, None, fields, crumb.site)
    event.logger, event.has_consent = crumb.logger, crumb.has_consent
    event.is_a_breadcrumb, event.is_a_query = True, is_the_sdks and category == "query"
    if isinstance(time := crumb.get("timestamp"), datetime):
        event.timestamp = timestamp_of(time.timestamp())
    return event


def is_left_to_the_sdk(record: logging.LogRecord) -> bool:
    """Whether the record goes through the SDK. Then its filters decide, and not our `logging` plugin.

    A worker may log a failure just before an integration captures it, and the first report is the one that
    is sent. So a record with a new exception is handed to the SDK, even if that takes no records by itself.
    """
    client = sentry_sdk.get_client()
    if under_way.get() is not None or not client.is_active():
        return False
    integration = client.get_integration("logging")
    handler = getattr(integration, "_event_handler", None) or getattr(integration, "_handler", None)
    error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
    is_new = sighting_of(error) is None
    if handler is None:
        if record.levelno >= logging.ERROR and error is not None and is_new:
            EventHandler().emit(record)
        return False  # if it has come back to us, it is known as forwarded by now
    if record.levelno >= handler.level and handler._can_record(record):
        return True
    if record.levelno >= logging.ERROR and is_new:
        # The app has told the SDK to pass over this error, by its logger or its level. Keep it, unsent.
        token = under_way.set(Capture(client, {}, {}))
        try:
            forward_record(record, annotate=lambda ours: setattr(ours, "is_for_sending", False))
        finally:
            under_way.reset(token)
    return record.levelno >= logging.ERROR


def note_statement(sites: set[Site]) -> None:
    if len(sites) < _MAX_SITES and (caller := _caller()) is not None:
        sites.add(call_site(caller, 1))


def _caller(*, through_integrations: bool = False) -> FrameType | None:
    """The frame that has called the SDK. None if one of its integrations has, in the midst of other work."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and (module := str(frame.f_globals.get("__name__"))).partition(".")[0] in _PASSED:
        if module.startswith(_AT_WORK_ELSEWHERE) and not through_integrations:
            return None
        frame = frame.f_back
    return frame


def _level(level: object, default: str) -> str:
    level = {"fatal": "critical", "warn": "warning"}.get(str(level), level)
    return level if isinstance(level, str) and level in LEVELS else default


def _section(event: Mapping[str, Any], name: str) -> dict[Any, Any]:
    section = event.get(name)
    return section if isinstance(section, dict) else {}


def _values(section: Any) -> list[Any]:
    """The SDK has such a list bare, under `values`, or wrapped in a note that it was cut."""
    if isinstance(section, AnnotatedValue):
        section = section.value
    if isinstance(section, dict):
        section = section.get("values")
    return [value for value in section if isinstance(value, dict)] if isinstance(section, list) else []
