"""The unified error envelope, `unified-v1`: encode and decode."""

import json
from collections.abc import Mapping
from typing import Any

from .._base import InvalidOptions, TelemetryError
from .._base.backoff import from_milliseconds, retry_after
from .._base.http_errors import json_object

CONTRACT = "unified-v1"
HEADER = "tansr-contract"
MAX_BYTES = 1_000_000

STATUSES = {
    "invalid_request": 400, "protocol_mismatch": 400, "not_canonical": 400, "unauthorized": 401,
    "forbidden": 403, "not_found": 404, "method_not_allowed": 405, "conflict": 409, "stale_generation": 409,
    "gap": 409, "gone": 410, "precondition_failed": 412, "payload_too_large": 413, "rejected": 422,
    "capacity_exceeded": 429, "internal_error": 500, "capability_unavailable": 501,
    "upstream_unavailable": 503, "result_unknown": 504,
}  # fmt: skip
"""The codes, each with the status that it gets unless another is given."""

ADVICE = {
    "none": "Do not send this request again as it is.",
    "same-request": "Send the same body under the same key, after any stated wait.",
    "query-status": "Ask what became of the request. Never resend it under a new key.",
    "rebind": "Bind again, then ask what became of the request.",
    "refresh": "Fetch the current version, and build the request anew from it.",
    "rediscover": "Run discovery again, then build the request anew.",
}
"""The retry actions."""

_DETAIL_KEYS = ("domainCode", "domainStatus", "reason", "retryAfterMs", "closureId")
_STALE_VERSION_CODES = ("binding_conflict", "revision_conflict", "stale_revision")


class ApiError(TelemetryError):
    """An error in the unified envelope. A service calls `encode()`, and its client `ApiError.decode()`.

    `retry_action` says what the client may do next. `detail` has the envelope's keys, such as `domainCode`.
    """

    __module__ = "telemetry_core.errors"

    def __init__(
        self,
        code: str,
        message: str = "",
        *,
        status: int | None = None,
        retry_action: str = "none",
        trace_id: str | None = None,
        request_id: str | None = None,
        detail: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = self.platform_code = code
        self.message = message
        self.status = STATUSES.get(code, 500) if status is None else status
        self.trace_id = trace_id
        self.request_id = request_id
        """The idempotency key of the request."""
        self.detail = dict(detail or {})
        self.retry_action = self._permitted(retry_action)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @property
    def advice(self) -> str:
        return ADVICE[self.retry_action]

    @property
    def retry_after(self) -> float | None:
        return from_milliseconds(self.detail.get("retryAfterMs"))

    def encode(self, header: str = HEADER) -> tuple[int, dict[str, str], bytes]:
        """The status, headers and body of a response."""
        if self.code not in STATUSES:
            raise InvalidOptions(f"'{self.code}' is not a code of {CONTRACT}; put it in detail['domainCode']")
        envelope = {
            "contract": CONTRACT,
            "traceId": self.trace_id,
            "requestId": self.request_id,
            "code": self.code,
            "status": self.status,
            "retryAction": self.retry_action,
            "message": self.message,
            "detail": {key: self.detail[key] for key in _DETAIL_KEYS if key in self.detail},
        }
        headers = {"Content-Type": "application/json", header: CONTRACT}
        return self.status, headers, json.dumps(envelope).encode()

    @classmethod
    def decode(
        cls, status: int, headers: Mapping[str, str], body: bytes | str, header: str = HEADER
    ) -> "ApiError":
        """Never raises. What is not this contract gives `ContractUnavailable`."""
        if not any(name.lower() == header.lower() for name in headers):
            return ContractUnavailable(f"the reply lacks the header {header}", status)
        if len(body) > MAX_BYTES:
            return ContractUnavailable(f"the reply is larger than {MAX_BYTES} bytes", status)
        error = cls.from_object(json_object(body), status)
        if error is None:
            return ContractUnavailable("the reply is no envelope", status)
        if error.retry_after is None and (wait := retry_after(headers)) is not None:
            error.detail["retryAfterMs"] = wait * 1000
        return error

    @staticmethod
    def from_object(data: Mapping[str, Any], status: int | None) -> "ApiError | None":
        def of_type(key: str, kind: type) -> Any:
            return data.get(key) if type(data.get(key)) is kind else None

        if data.get("contract") != CONTRACT or not of_type("code", str):
            return None
        return ApiError(
            data["code"],
            of_type("message", str) or "",
            status=of_type("status", int) or status,
            retry_action=of_type("retryAction", str),
            trace_id=of_type("traceId", str),
            request_id=of_type("requestId", str),
            detail=of_type("detail", dict),
        )

    def _permitted(self, action: str) -> str:
        """Some failures allow only certain actions, whatever the sender wrote."""
        domain_code = self.detail.get("domainCode")
        if self.code == "result_unknown":
            return "query-status"
        if domain_code == "commit_unknown":
            return "rebind" if action == "rebind" else "query-status"
        if self.status != 412:
            return action if action in ADVICE else "none"
        # A stale fence calls for `rediscover`, and a stale version for `refresh`.
        if domain_code == "closure_stale":
            return "rediscover"
        if domain_code in _STALE_VERSION_CODES or self.detail.get("reason") == "if_match_stale":
            return "refresh"
        if action in ("refresh", "rediscover"):
            return action
        return "rediscover" if "closureId" in self.detail else "refresh"


class ContractUnavailable(ApiError):
    """The reply does not follow the contract, as when a proxy answers. Do not fall back to an older API."""

    __module__ = "telemetry_core.errors"

    def __init__(self, why: str, status: int) -> None:
        super().__init__("contract_unavailable", why, status=status)
        self.args = why, status
