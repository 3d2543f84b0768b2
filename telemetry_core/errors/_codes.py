"""The error codes that we know, as one table. A code that is not in it counts as data."""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum, auto
from typing import Any, NamedTuple

from .._base import TelemetryError, peek
from .._base.http_errors import error_body, http_library


class Action(StrEnum):
    """What a failure calls for."""

    WAIT = auto()
    BACK_OFF = auto()
    OVERLOADED = auto()
    NEW_TOKEN = auto()
    FEWER_TOKENS = auto()
    COMPACT = auto()
    CHECK_OUTCOME = auto()
    LOG_IN = auto()
    PLAN_LIMIT = auto()
    DEVELOPER = auto()
    QUOTA = auto()
    TOP_UP = auto()
    ENABLE = auto()
    SHRINK = auto()
    START_ANEW = auto()
    FIX = auto()
    ABORT = auto()
    NONE = auto()
    """Not a failure of a request: a bug, for instance."""


class Code(NamedTuple):
    """A row of the table. The defaults stand for an unknown code."""

    name: str | None = None
    status: int = 0
    action: Action | None = None
    """None if the code says no more than its status."""


_TABLE = """
    429 wait        rate_limited
    503 wait        plan_gate_unavailable
    502 back_off    upstream_error upstream_disconnected
    503 back_off    upstream_unavailable
    504 back_off    upstream_timeout upstream_connect_timeout upstream_ttfb_timeout
    504 back_off    upstream_idle_timeout upstream_total_timeout
    529 overloaded  overloaded_error
    503 overloaded  server_is_overloaded service_unavailable_error
    401 new_token   unauthorized token_expired
    429 plan_limit  plan_concurrency_exceeded plan_end_users_exceeded
    403 developer   plan_required plan_tier_insufficient
    429 quota       quota_exceeded insufficient_quota credit_balance_exhausted
    429 quota       organization_spend_limit_exceeded project_spend_limit_exceeded
    429 quota       organization_usage_limit_exceeded enforced_spend_limit_reached
    429 quota       contract_spend_limit_reached linked_organization_spend_limit_reached
    402 top_up      insufficient_balance billing_error
    403 enable      model_not_authorized forbidden
    413 shrink      payload_too_large
    400 fix         validation_failed bad_request
    504 check_outcome result_unknown
    410 start_anew  session_archived
    400 compact     context_window_exceeded context_length_exceeded
    400 -           invalid_request_error
    401 -           authentication_error invalid_api_key
    403 -           permission_error
    404 -           not_found_error model_not_found
    409 -           conflict_error
    413 -           request_too_large
    429 -           rate_limit_error rate_limit_exceeded
    500 -           api_error server_error
    504 -           timeout_error vector_store_timeout
"""
# AWS sends most of these with status 400. Its TransactionInProgressException is left out on purpose:
# the first transaction may yet succeed, and a second call would not carry the same request token.
_AWS_TABLE = """
    429 wait        Throttling ThrottlingException ThrottledException EC2ThrottledException SlowDown
    429 wait        RequestThrottled RequestThrottledException TooManyRequestsException
    429 wait        RequestLimitExceeded LimitExceededException BandwidthLimitExceeded
    429 wait        ProvisionedThroughputExceededException PriorRequestNotComplete
    408 back_off    RequestTimeout RequestTimeoutException
    500 -           InternalServerException
    503 -           ServiceUnavailableException
"""

CODES = {
    name: Code(name, int(status), None if action == "-" else Action(action))
    for status, action, *names in map(str.split, filter(None, (_TABLE + _AWS_TABLE).splitlines()))
    for name in names
}
DEFAULT_WAITS = {"plan_gate_unavailable": 5.0}

_LEADING_CODE = re.compile(r"\[?([a-z][a-z0-9_]{2,63})\b(\]|:)?")


def code_of(value: object) -> str | None:
    """The code in an exception, an error body, a tool result or a turn error's message, known or not."""
    return most_telling(list(_stated_codes(value)))


def known_code(value: object) -> str | None:
    """Like `code_of`, but only a code from this library's table, which is safe to send off the machine."""
    return look_up(code_of(value)).name


def most_telling(codes: list[str]) -> str | None:
    """The first code that has an action of its own, or else the first known one, or else the first."""
    return min(codes, key=lambda code: (not look_up(code).action, not look_up(code).name), default=None)


def look_up(code: str | None) -> Code:
    if code is not None and code.endswith("_quota_exceeded"):
        return CODES["quota_exceeded"]
    return CODES.get(code or "", Code())


def _stated_codes(value: object) -> Iterator[str]:
    """Each code that the value states, the most specific first."""
    if isinstance(value, BaseException):
        body = error_body(value)
        # Our own errors' codes name the class, and aiohttp warns when it is asked for one.
        has_own = not isinstance(value, TelemetryError) and http_library(value) != "aiohttp"
        stated = [peek(value, "platform_code"), peek(value, "error_code"), has_own and peek(value, "code")]
        stated += [section(body, "details").get("error_code"), body.get("code")]
        stated += [peek(value, "type"), body.get("type")]
    elif isinstance(value, Mapping):
        stated = [
            section(value, "error").get("code"),
            section(value, "data").get("errorCode"),
            value.get("code"),
        ]
        stated.append(_leading_code(value.get("message")))
    else:
        stated = [_leading_code(value if isinstance(value, str) else peek(value, "message"))]
    return (code for code in stated if type(code) is str and code)


def section(parent: object, name: str) -> Mapping[str, Any]:
    """The mapping that `parent` has under `name`, or else an empty one."""
    found = parent.get(name) if isinstance(parent, Mapping) else None
    return found if isinstance(found, Mapping) else {}


def _leading_code(message: object) -> str | None:
    """An unknown word counts only if it looks like a code: `some_code: ...` or `[some_code]`."""
    match = _LEADING_CODE.match(message) if isinstance(message, str) else None
    return match[1] if match and (look_up(match[1]).name or ("_" in match[1] and match[2])) else None
