import asyncio
import json
import random

import httpx
import pytest

from support.clients import CLIENTS
from support.server import DISCONNECT, Reply, free_port
from telemetry_core.errors import (
    Action,
    ApiError,
    ContractUnavailable,
    InvalidOptions,
    PlatformRequestFailed,
    classify,
    user_message,
)
from telemetry_core.errors._envelope import ADVICE, HEADER, STATUSES
from telemetry_core.retry import (
    current_attempt,
    platform_request,
    replay,
    replay_async,
    retrying,
    service_reply,
)

HEADERS = {HEADER.title(): "unified-v1"}


def test_every_code_and_action_survives_a_round_trip():
    assert (len(STATUSES), len(ADVICE)) == (19, 6)
    detail = {"domainCode": "d", "domainStatus": 409, "reason": "r", "retryAfterMs": 250, "closureId": "c"}
    for code in STATUSES.keys() - {"result_unknown", "precondition_failed"}:
        for action in ADVICE:
            sent = ApiError(code, "m", retry_action=action, trace_id="t", request_id="k", detail=detail)
            assert vars(ApiError.decode(*sent.encode())) == vars(sent)
            assert (sent.retry_action, sent.retry_after, sent.advice) == (action, 0.25, ADVICE[action])
    assert json.loads(ApiError("gone", "m").encode()[2]) == {
        "contract": "unified-v1",
        "traceId": None,
        "requestId": None,
        "code": "gone",
        "status": 410,
        "retryAction": "none",
        "message": "m",
        "detail": {},
    }


@pytest.mark.parametrize(
    ("code", "stated", "detail", "action"),
    [
        ("result_unknown", "same-request", {}, "query-status"),
        ("internal_error", "same-request", {"domainCode": "commit_unknown"}, "query-status"),
        ("internal_error", "rebind", {"domainCode": "commit_unknown"}, "rebind"),
        ("precondition_failed", "same-request", {"reason": "if_match_stale"}, "refresh"),
        ("precondition_failed", "none", {"closureId": "c"}, "rediscover"),
        ("precondition_failed", "none", {"domainCode": "closure_stale"}, "rediscover"),
        ("precondition_failed", "refresh", {"domainCode": "closure_stale"}, "rediscover"),
        ("precondition_failed", "rediscover", {"domainCode": "stale_revision"}, "refresh"),
        ("precondition_failed", "none", {"domainCode": "revision_conflict", "closureId": "c"}, "refresh"),
        ("precondition_failed", "none", {"domainCode": "binding_conflict", "closureId": "c"}, "refresh"),
        ("precondition_failed", "rediscover", {"domainCode": "from_the_future"}, "rediscover"),
        ("conflict", "new-key", {"reason": "idempotency_key_reused"}, "none"),
    ],
)
def test_some_failures_allow_only_certain_actions(code, stated, detail, action):
    body = json.dumps({"contract": "unified-v1", "code": code, "retryAction": stated, "detail": detail})
    assert ApiError.decode(STATUSES[code], HEADERS, body).retry_action == action


def test_a_replay_waits_as_long_as_a_header_asks(clock):
    status, headers, body = ApiError("capacity_exceeded", retry_action="same-request").encode()
    error = ApiError.decode(status, headers | {"Retry-After": "7"}, body)
    assert (replay(error, lambda key, body: "sent", "k", b""), clock.sleeps) == ("sent", [7])


def test_what_is_not_the_contract_is_contract_unavailable():
    status, headers, body = ApiError("gone").encode("x-contract")
    assert ApiError.decode(status, headers, body, header="X-Contract").code == "gone"
    for reply in [
        ({}, body),
        (HEADERS, "<html>Bad Gateway"),
        (HEADERS, b" " * 10**7 + body),
        (HEADERS, "[" * 10**5),
    ]:
        assert type(ApiError.decode(502, *reply)) is ContractUnavailable


def test_junk_gives_a_classified_error_and_never_a_crash():
    chance = random.Random(3)
    junk = [
        None,
        True,
        -1,
        1e308,
        10**400,
        "",
        "x" * 9999,
        "\ud800",
        [],
        [[]],
        {},
        {"retryAfterMs": [1], "scope": {}},
    ]
    good = json.loads(ApiError("conflict", retry_action="same-request").encode()[2])
    for _ in range(3000):
        body = json.dumps(
            {key: chance.choice(junk) if chance.random() < 0.3 else value for key, value in good.items()}
        )
        if chance.random() < 0.3:
            body = body.encode()[: chance.randrange(200)] + chance.randbytes(3)
        status = chance.choice([400, 412, 429, 502])
        response = httpx.Response(status, content=body, request=httpx.Request("POST", "http://127.0.0.1"))
        raw = httpx.HTTPStatusError("x", request=response.request, response=response)
        for error in (ApiError.decode(status, HEADERS, body), raw):
            assert classify(error).action not in (Action.NONE, Action.ABORT)
            assert user_message(error)
        assert ApiError.decode(status, HEADERS, body).retry_action in ADVICE


def echoing(code, action):
    def answer(request):
        error = ApiError(code, retry_action=action, request_id=request.headers["Idempotency-Key"])
        return Reply(*error.encode())

    return answer


@pytest.mark.parametrize(
    ("code", "action", "stable_key", "expected"),
    [
        ("upstream_unavailable", "same-request", True, 3),
        ("upstream_unavailable", "same-request", False, 1),
        ("upstream_unavailable", "none", True, 1),
        ("result_unknown", "same-request", True, 1),
    ],
)
def test_retrying_obeys_the_envelope_and_never_resends_under_a_new_key(
    server, code, action, stable_key, expected
):
    server.answer = echoing(code, action)

    @retrying()
    def submit():
        key = current_attempt().key if stable_key else str(random.random())
        CLIENTS["httpx"](server.url, "POST", {"Idempotency-Key": key})

    with pytest.raises(httpx.HTTPStatusError):
        submit()
    assert len(server.requests) == expected


def test_replay_waits_and_sends_the_same_key_and_body(clock):
    async def send(*request):
        return request

    error = ApiError(
        "capacity_exceeded", retry_action="same-request", request_id="k", detail={"retryAfterMs": 1500}
    )
    assert replay(error, lambda *request: request, "k", b"body") == ("k", b"body")
    assert asyncio.run(replay_async(error, send, "k", b"body")) == ("k", b"body")
    assert clock.sleeps == [1.5, 1.5]
    with pytest.raises(InvalidOptions):
        replay(error, pytest.fail, "new", b"body")
    with pytest.raises(ApiError):
        replay(ApiError("result_unknown", retry_action="same-request"), pytest.fail, "k", b"body")


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [
        (429, "plan_concurrency_exceeded", (429, "rate_limited", "plan", "30")),
        (403, "plan_required", (403, "plan_required", "plan", None)),
        (403, "plan_tier_insufficient", (403, "plan_tier_insufficient", "plan", None)),
        (429, "rate_limited", (503, "upstream_unavailable", None, None)),
        (500, None, (503, "upstream_unavailable", None, None)),
        (DISCONNECT.status, None, (503, "upstream_unavailable", None, None)),
        (400, "bad_request", None),
        (504, "result_unknown", None),
    ],
)
def test_a_service_passes_errors_on(server, status, code, expected):
    server.answer = Reply(status, body={"error": {"code": code, "message": "jane"}})
    with pytest.raises(httpx.HTTPError) as raised:
        CLIENTS["httpx"](server.url, "POST")
    reply = service_reply(raised.value)
    error = reply and reply.body["error"]
    assert expected == (
        reply
        and (reply.status, error["code"], error["detail"].get("scope"), reply.headers.get("Retry-After"))
    )
    assert "jane" not in repr(reply)


def test_platform_request_failed_tells_what_is_known(server):
    def fail(url):
        with pytest.raises(PlatformRequestFailed) as raised, platform_request(key="k", task_id="t"):
            CLIENTS["requests"](url, "POST")
        return raised.value

    server.script = [Reply(402, body={"error": {"code": "insufficient_balance"}}), DISCONNECT]
    refused, unknown, unreached = fail(server.url), fail(server.url), fail(f"http://127.0.0.1:{free_port()}")
    assert (refused.code, refused.status, refused.platform_code) == (
        "platform_request_failed",
        402,
        "insufficient_balance",
    )
    assert (unknown.outcome_unknown, unknown.key, unknown.task_id) == (True, "k", "t")
    assert "may or may not" in str(unknown)
    assert (unreached.status, unreached.outcome_unknown) == (0, False)
    assert [classify(e).action for e in (refused, unknown, unreached)] == [
        "top_up",
        "check_outcome",
        "back_off",
    ]
