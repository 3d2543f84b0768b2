"""Take hold of every client of sentry-sdk, made earlier or later.

A client sends through its `transport` and its `spotlight`. Properties on its class outrank whatever each
client keeps under those names, so no client is missed, and none can be given another way out.

The SDK hands on plain values, which do not show whether they are program text. So the calls that take a name,
a key or a breadcrumb are wrapped, to note their statements for the splitter.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

import sentry_sdk
import sentry_sdk.client
import sentry_sdk.integrations.stdlib
import sentry_sdk.tracing_utils
from sentry_sdk import Client, Scope
from sentry_sdk.crons import monitor
from sentry_sdk.utils import get_default_release

from telemetry_core import Safe
from telemetry_core.bridge import leave_out
from telemetry_core.event import Site
from telemetry_core.sinks import is_sending
from telemetry_plugins._support import collectors

from . import events
from .transport import SafeTransport

_OURS = "_telemetry_core"
"""The attribute in which a client keeps our transport. It is None once the client is closed."""
_TAKE_A_FIELD = ("set_context", "set_extra", "set_tag", "set_tags", "set_user")
_TAKE_A_NAME = ("set_transaction_name", "start_span", "start_streamed_span", "start_transaction")
_COMMIT = re.compile("[0-9a-f]{40,64}")
_NEEDLESS = {
    "attach_stacktrace": False,
    "include_local_variables": False,
    "include_source_context": False,
    "max_request_body_size": "never",
}


def install() -> None:
    """Raises `AttributeError` if the SDK is not built as we know it."""
    if not {"transport", "spotlight"} <= set(inspect.unwrap(Client._init_impl).__code__.co_names):
        raise AttributeError("a client has other ways out")
    client: Any = Client
    client.transport = property(_transport_of, _set_transport)
    client.spotlight = property(lambda self: None, lambda self, value: None)
    _wrap(Client, "__init__", _make_client)
    _wrap(Client, "capture_event", events.capture)
    _wrap(sentry_sdk.client, "serialize", events.serialize)
    _wrap(Scope, "add_breadcrumb", events.add_breadcrumb)
    _wrap(monitor, "__init__", partial(_noting, events.NAME_SITES))
    for module in (sentry_sdk.integrations.stdlib, sentry_sdk.tracing_utils):
        _wrap(module, "is_sentry_url", _is_left_alone)
    for name in _TAKE_A_FIELD:
        _wrap(Scope, name, _noting_fields)
    for name in _TAKE_A_NAME:
        _wrap(Scope, name, partial(_noting, events.NAME_SITES))
    scope: Any = Scope
    set_fingerprint = _wrapped(scope.fingerprint.fset, partial(_noting, events.FINGERPRINT_SITES))
    scope.fingerprint = property(scope.fingerprint.fget, set_fingerprint)
    collectors.append(events.add_the_scope)
    leave_out(events.is_left_to_the_sdk)
    sentry_sdk.get_client().transport  # noqa: B018  (sets up a client that is there already)


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    if owner is not Scope or hasattr(owner, name):  # the methods of a scope differ between versions
        setattr(owner, name, _wrapped(getattr(owner, name), wrapper))


def _wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def call(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    return call


def _make_client(original: Callable[..., None], client: Any, *arguments: Any, **options: Any) -> None:
    given = dict(options)
    for argument in arguments:
        if isinstance(argument, Mapping):
            given.update(argument)
    vars(client)[f"{_OURS}_given"] = {key: given.get(key) for key in ("release", "environment")}
    original(client, *arguments, **options | {"spotlight": False})
    _spare_needless_work(client)


def _transport_of(client: Any) -> SafeTransport | None:
    attributes = vars(client)
    if _OURS not in attributes:
        attributes[_OURS] = SafeTransport(client.options)  # the SDK asks again while it runs git
        given = attributes.get(f"{_OURS}_given") or _not_guessed(client.options)
        attributes[_OURS] = SafeTransport(client.options, given)
        _spare_needless_work(client)
    transport: SafeTransport | None = attributes[_OURS]
    return transport


def _set_transport(client: Any, transport: object) -> None:
    if transport is None and _OURS in vars(client):
        vars(client)[_OURS] = None


def _not_guessed(options: Mapping[str, Any]) -> dict[str, Any]:
    """For a client made before we took hold. The SDK guesses from git and variables, which are the user's."""
    with sentry_sdk.isolation_scope():  # which takes the breadcrumb of that call of git
        release = get_default_release()
    if _COMMIT.fullmatch(str(options.get("release"))):  # git may have been asked in another directory
        release = options["release"]
    guesses = {
        "release": release,
        "environment": os.environ.get("SENTRY_ENVIRONMENT") or "production",
    }
    return {key: options.get(key) for key, guess in guesses.items() if options.get(key) != guess}


def _spare_needless_work(client: Any) -> None:
    """We would discard the variables, source lines, bodies and lists of packages that the SDK copies."""
    client.options.update({key: value for key, value in _NEEDLESS.items() if key in client.options})
    collected = client.options.get("data_collection")
    if isinstance(collected, dict):
        collected.update(frame_context_lines=0, stack_frame_variables=False, http_bodies=[])
    for name in ("argv", "modules"):
        getattr(client, "integrations", {}).pop(name, None)


def _is_left_alone(original: Callable[..., bool], *arguments: Any) -> bool:
    """The SDK adds `baggage`, with raw names in it, to each request that is not for its current DSN."""
    return is_sending() or original(*arguments)


def _noting_fields(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    for given in (*arguments, *options.values()):
        if type(given) is Safe or (type(given) is dict and Safe in map(type, given.values())):
            events.note_statement(events.FIELD_SITES)
    return original(*arguments, **options)


def _noting(sites: set[Site], original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    events.note_statement(sites)
    return original(*arguments, **options)
