"""The error codes that we know, as one table. A code that is not in it counts as data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .http import error_body, http_library
from .inspection import peek


class Code(NamedTuple):
    status: int
    action: str


# action: what a caller should do. "wait" obeys Retry-After, and "by status" says nothing beyond it.
_TABLE = """
    429 wait          rate_limited
    503 wait          plan_gate_unavailable
    502 back_off      upstream_error upstream_disconnected
    503 back_off      upstream_unavailable
    504 back_off      upstream_timeout upstream_connect_timeout upstream_ttfb_timeout
    504 back_off      upstream_idle_timeout upstream_total_timeout
    529 overloaded    overloaded_error
    401 new_token     unauthorized token_expired
    429 plan_limit    plan_concurrency_exceeded plan_end_users_exceeded
    403 developer     plan_required plan_tier_insufficient
    429 quota         quota_exceeded insufficient_quota credit_balance_exhausted
    429 quota         organization_spend_limit_exceeded project_spend_limit_exceeded
    429 quota         organization_usage_limit_exceeded enforced_spend_limit_reached
    429 quota         contract_spend_limit_reached
    402 top_up        insufficient_balance billing_error
    403 enable        model_not_authorized forbidden
    413 shrink        payload_too_large request_too_large
    400 fix           validation_failed bad_request
    410 start_anew    session_archived
    400 compact       context_window_exceeded context_length_exceeded
    400 by_status     invalid_request_error
    401 by_status     authentication_error invalid_api_key
    403 by_status     permission_error
    404 by_status     not_found_error model_not_found
    409 by_status     conflict_error
    429 by_status     rate_limit_error rate_limit_exceeded
    500 by_status     api_error server_error
    504 by_status     timeout_error
"""

CODES = {
    name: Code(int(status), action)
    for status, action, *names in map(str.split, _TABLE.strip().splitlines())
    for name in names
}


def stated_codes(error: BaseException) -> Iterator[str]:
    """Every code that the error or its response states, the most specific first."""
    body = error_body(error)
    own = None if http_library(error) == "aiohttp" else peek(error, "code")  # aiohttp warns when asked
    stated = [peek(error, "error_code"), own, body.get("code"), peek(error, "type"), body.get("type")]
    return (code for code in stated if type(code) is str)


def known_code(error: BaseException) -> str | None:
    """The first stated code that is in the table. Any `*_quota_exceeded` counts as `quota_exceeded`."""
    for code in stated_codes(error):
        if code in CODES:
            return code
        if code.endswith("_quota_exceeded"):
            return "quota_exceeded"
    return None
