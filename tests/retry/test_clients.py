"""The real client libraries against a scripted server, with the requests counted."""

import contextlib
import email.utils
import ssl

import aiohttp
import anthropic
import openai
import pytest
import trustme

from support.clients import ASK, CLIENTS, LLM, PLAIN, WITHOUT_BODY, call, llm
from support.server import DISCONNECT, HANG, Reply, Server, free_port
from telemetry_core.errors import Action, ApiError, classify
from telemetry_core.retry import RetryPolicy, TokenSource, current_attempt, retrying

every_client = pytest.mark.parametrize("client", CLIENTS)
clients_with_a_body = pytest.mark.parametrize(
    "client", [name for name in CLIENTS if name not in WITHOUT_BODY]
)


def requests_made(server, client, reply, policy=None, **options):
    server.requests.clear()
    server.answer = reply
    with pytest.raises(Exception) as raised:
        call(retrying(policy)(CLIENTS[client]), server.url, **options)
    assert not isinstance(raised.value, TypeError | AttributeError)
    return len(server.requests)


def error(status, code=None, headers=None, message="no", **more):
    return Reply(status, headers or {}, {"error": {"code": code, "message": message, **more}})


@every_client
def test_statuses(server, client):
    expected = dict.fromkeys((408, 429, 500, 502, 503, 504, 529), 3) | dict.fromkeys(
        (400, 401, 403, 404, 413), 1
    )
    expected[409] = 3 if client in LLM else 1
    assert {status: requests_made(server, client, error(status)) for status in expected} == expected


@every_client
def test_a_call_that_recovers_returns_and_backs_off(server, client, clock):
    server.script = [error(503)] * 2
    call(retrying()(CLIENTS[client]), server.url)
    assert len(server.requests) == 3
    assert 0.5 <= clock.sleeps[0] <= 0.625 < 1 <= clock.sleeps[1] <= 1.25


@every_client
def test_retry_after_wins_in_every_form_and_junk_is_ignored(server, client, clock):
    date = email.utils.formatdate(clock.now() + 40, usegmt=True)
    for headers, wait in [
        ({"Retry-After": date}, 40),
        ({"Retry-After": "7"}, 7),
        ({"retry-after-ms": "1500"}, 1.5),
    ]:
        assert requests_made(server, client, error(429, headers=headers), RetryPolicy(attempts=2)) == 2
        assert clock.sleeps.pop() == wait
    assert requests_made(server, client, error(429, headers={"Retry-After": "soon"})) == 3
    assert requests_made(server, client, error(429, headers={"Retry-After": "121"})) == 1
    assert requests_made(server, client, error(429, headers={"Retry-After": "70"})) == 2


@every_client
def test_x_should_retry_outranks_the_status(server, client):
    assert requests_made(server, client, error(500, headers={"x-should-retry": "false"})) == 1
    assert requests_made(server, client, error(409, headers={"x-should-retry": "false"})) == 1
    assert requests_made(server, client, error(409, headers={"x-should-retry": "true"})) == 3


@every_client
def test_a_failed_connection_is_retried_whatever_the_method(client, clock):
    with pytest.raises(Exception, match=r"(?i)connect|refused"):
        call(
            retrying()(CLIENTS[client]),
            f"http://127.0.0.1:{free_port()}",
            **({} if client in LLM else {"method": "POST"}),
        )
    assert len(clock.sleeps) == 2


@every_client
def test_a_bad_certificate_is_not_retried(client, clock):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with Server(tls=context) as server:
        assert requests_made(server, client, Reply()) == 0
    assert clock.sleeps == []


@pytest.mark.parametrize("fault", [DISCONNECT, HANG], ids=["disconnect", "read timeout"])
@every_client
def test_an_unknown_outcome_is_retried_only_where_that_is_safe(server, client, fault, clock):
    def attempts(policy=None, **options):
        clock.sleeps.clear()
        requests_made(server, client, fault, policy, timeout=0.1 if fault is HANG else 30, **options)
        return len(clock.sleeps) + 1

    assert attempts() == 3
    if client in PLAIN:
        assert attempts(method="POST") == len(server.requests) == 1
        assert attempts(method="POST", headers={"Idempotency-Key": "k"}) == 3
        assert attempts(RetryPolicy(idempotent=True), method="POST") == 3


@pytest.mark.parametrize("client", PLAIN)
def test_a_post_that_was_answered_with_a_redirect_or_an_unknown_result_is_not_sent_again(server, client):
    def posts(answer):
        server.script = [answer]
        requests_made(server, client, DISCONNECT, method="POST")
        return sum(request.method == "POST" for request in server.requests)

    for target in ("/next", f"http://127.0.0.1:{free_port()}/"):
        assert posts(Reply(303, {"Location": target})) == 1
    assert posts(Reply(*ApiError("result_unknown").encode())) == 1


def test_a_proxy_that_takes_a_post_and_disconnects_may_have_passed_it_on(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.delenv("no_proxy")
    assert requests_made(server, "requests", DISCONNECT, method="POST") == 1


RETRIED = {
    "rate_limited": 429,
    "upstream_error": 502,
    "upstream_disconnected": 502,
    **{f"upstream_{kind}timeout": 504 for kind in ("", "connect_", "ttfb_", "idle_", "total_")},
    "plan_gate_unavailable": 503,
    "a_code_from_the_future": 503,
}
NOT_RETRIED = {
    **dict.fromkeys(("plan_concurrency_exceeded", "plan_end_users_exceeded"), (429, Action.PLAN_LIMIT)),
    **dict.fromkeys(("quota_exceeded", "image_quota_exceeded", "insufficient_quota"), (429, Action.QUOTA)),
    **dict.fromkeys(("unauthorized", "token_expired"), (401, Action.NEW_TOKEN)),
    "insufficient_balance": (402, Action.TOP_UP),
    **dict.fromkeys(("model_not_authorized", "forbidden"), (403, Action.ENABLE)),
    **dict.fromkeys(("plan_required", "plan_tier_insufficient"), (403, Action.DEVELOPER)),
    "payload_too_large": (413, Action.SHRINK),
    **dict.fromkeys(("validation_failed", "bad_request", "another_from_the_future"), (400, Action.FIX)),
    "session_archived": (410, Action.START_ANEW),
    "context_window_exceeded": (400, Action.COMPACT),
}


@clients_with_a_body
def test_every_gateway_code(server, client, clock):
    for code, status in RETRIED.items():
        known = {"x-should-retry": "false"} if "future" not in code else {}
        assert (code, requests_made(server, client, error(status, code, known))) == (code, 3)
        assert (clock.sleeps[-1] == 5) == (code == "plan_gate_unavailable")
    for code, (status, action) in NOT_RETRIED.items():
        tempting = {"Retry-After": "30", "x-should-retry": "true"} if "future" not in code else {}
        reply = error(status, code, tempting | {"Deprecation": "true", "Link": "<x>; rel=deprecation"})
        assert (code, requests_made(server, client, reply, RetryPolicy(unattended=True))) == (code, 1)
        with pytest.raises(Exception) as raised:
            call(CLIENTS[client], server.url)
        assert classify(raised.value)[:3] == (action, status, code)


@clients_with_a_body
def test_plan_scope_forbids_a_retry_and_detail_can_state_the_wait(server, client, clock):
    assert requests_made(server, client, error(429, "rate_limited", detail={"scope": "plan"})) == 1
    assert requests_made(server, client, error(429, "rate_limited", detail={"retryAfterMs": 2500})) == 3
    assert clock.sleeps == [2.5, 2.5]


@pytest.mark.parametrize("client", LLM)
@pytest.mark.parametrize(
    "body",
    [
        {"type": "insufficient_quota"},
        {"code": "project_spend_limit_exceeded", "type": "rate_limit_error"},
        {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
    ],
)
def test_a_spent_quota_is_not_retried(server, client, body):
    assert requests_made(server, client, Reply(429, body={"error": {"message": "no", **body}})) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"message": "You have reached your specified API usage limits. Access returns on 2027-02-01."},
        {"message": "You have reached your specified workspace API usage limits."},
        {"details": {"error_code": "linked_organization_spend_limit_reached"}},
    ],
)
def test_a_spend_limit_that_comes_as_a_400_moves_on_to_the_next_target(server, fields):
    notices = []
    policy = RetryPolicy(targets=["a", "b"], notify=notices.append)
    assert requests_made(server, "anthropic", error(400, type="invalid_request_error", **fields), policy) == 2
    assert [str(notice) for notice in notices] == [
        "Your usage limit has been reached. Switching to a fallback."
    ]


@pytest.mark.parametrize("fields", [{"code": "server_is_overloaded"}, {"type": "service_unavailable_error"}])
def test_a_503_that_says_so_is_an_overload(server, fields):
    assert requests_made(server, "openai", error(503, **fields), RetryPolicy(background=True)) == 1
    assert requests_made(server, "openai", error(503, **fields), RetryPolicy(targets=[1, 2], attempts=4)) == 7


@every_client
def test_given_a_token_source_any_401_gets_a_new_token_and_no_attempt_is_used(server, client):
    def request():
        used.append(current_attempt().token)
        return CLIENTS[client](server.url)

    used, fresh = [], iter("bc")
    server.script = [error(401, type="authentication_error"), Reply(401, {"x-should-retry": "true"}, "no")]
    call(retrying(tokens=TokenSource(lambda: next(fresh), "a"), attempts=1)(request))
    assert used == ["a", "b", "c"]


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_an_overload_in_the_middle_of_a_stream(server, sdk):
    data = '{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}'
    event = f"event: error\ndata: {data}\n\n"
    server.answer = Reply(200, {"Content-Type": "text/event-stream"}, event)

    def stream():
        if sdk == "openai":
            return list(llm(openai.OpenAI, server.url).chat.completions.create(stream=True, **ASK))
        return list(llm(anthropic.Anthropic, server.url).messages.create(stream=True, max_tokens=1, **ASK))

    for policy, expected in [(RetryPolicy(), 3), (RetryPolicy(background=True), 1)]:
        server.requests.clear()
        with pytest.raises((anthropic.APIError, openai.APIError)) as raised:
            retrying(policy)(stream)()
        assert (len(server.requests), classify(raised.value).action) == (expected, Action.OVERLOADED)


@every_client
def test_a_chain_gives_each_target_three_attempts_and_three_overloads_end_one_early(server, client):
    assert requests_made(server, client, error(503), RetryPolicy(targets=["a", "b"])) == 6
    assert requests_made(server, client, error(529), RetryPolicy(targets=["a", "b"], attempts=5)) == 3 + 5
    assert requests_made(server, client, error(400), RetryPolicy(targets=["a", "b"])) == 1


@clients_with_a_body
def test_tokens_and_compaction(server, client):
    fresh, compactions = iter("bcdef"), []
    tokens = TokenSource(lambda: next(fresh), "a")
    assert (
        requests_made(server, client, error(401, "token_expired"), RetryPolicy(tokens=tokens, attempts=9))
        == 3
    )
    assert requests_made(server, client, Reply(), RetryPolicy(tokens=tokens)) == 0
    policy = RetryPolicy(compact=lambda: compactions.append(1))
    too_long = error(400, message="prompt is too long: 250000 tokens > 200000 maximum")
    for reply in (error(413), too_long, error(400, "context_length_exceeded")):
        assert requests_made(server, client, reply, policy) == 2
    assert requests_made(server, client, error(413, "payload_too_large"), policy) == 1
    assert len(compactions) == 3


@pytest.mark.parametrize(
    ("used", "policy", "expected"),
    [
        (188_059, RetryPolicy(), [20_000, 10_941]),
        (196_500, RetryPolicy(), [20_000]),
        (188_059, RetryPolicy(min_tokens=16_001), [20_000]),
        (188_059, RetryPolicy(compact=pytest.fail), [20_000, 10_941]),
        (196_500, RetryPolicy(compact=list, attempts=1), [20_000, 20_000]),
        (188_059, RetryPolicy(compact=list, min_tokens=16_001), [20_000, 20_000]),
    ],
)
def test_a_context_overflow_lowers_max_tokens_or_else_is_compacted(server, used, policy, expected):
    text = f"input length and `max_tokens` exceed context limit: {used} + 20000 > 200000"
    server.script = [error(400, message=text, type="invalid_request_error")]
    client = llm(anthropic.Anthropic, server.url)
    with contextlib.suppress(anthropic.BadRequestError):
        retrying(policy)(
            lambda: client.messages.create(max_tokens=current_attempt().max_tokens or 20_000, **ASK)
        )()
    assert [request.event["max_tokens"] for request in server.requests] == expected


@every_client
def test_six_unattended_hours(server, client, clock, monkeypatch):
    monkeypatch.setenv("TELEMETRY_UNATTENDED_RETRY", "1")
    assert requests_made(server, client, error(429, headers={"Retry-After": "3600"})) == 7
    assert sum(clock.sleeps) == 6 * 3600
    assert requests_made(server, client, error(500)) == 3


def test_an_sdks_async_method_can_be_wrapped_directly(server):
    server.script = [error(500)]
    call(retrying()(llm(anthropic.AsyncAnthropic, server.url).messages.create), max_tokens=1, **ASK)
    assert len(server.requests) == 2


@pytest.mark.parametrize(("method", "redirects", "expected"), [("GET", 0, 3), ("POST", 0, 1), ("POST", 1, 2)])
def test_an_aiohttp_body_that_breaks_off_is_fetched_again_if_the_first_request_can_be(
    server, method, redirects, expected
):
    async def fetch():
        async with aiohttp.ClientSession() as session, session.request(method, server.url) as response:
            await response.read()

    server.script = [Reply(303, {"Location": "/next"})] * redirects
    server.answer = Reply(200, {"Content-Length": 99, "Connection": "close"})
    with pytest.raises(aiohttp.ClientPayloadError):
        call(retrying()(fetch))
    assert len(server.requests) == expected
