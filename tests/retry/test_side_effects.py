"""What may have had an effect is not sent again, through the real SDKs."""

import asyncio
import contextlib
import json

import anthropic
import httpx
import openai
import pytest
import requests

from support.clients import ASK, CLIENTS, call, llm
from support.server import DISCONNECT, Reply, free_port
from telemetry_core.errors import Action, PlatformRequestFailed, classify, raise_if_failed
from telemetry_core.retry import retrying

MCP = {"type": "mcp", "server_label": "pay", "server_url": "https://pay.invalid", "require_approval": "never"}
BROKEN = {"Content-Length": 99, "Connection": "close"}


def requests_made(server, reply, send, sdk=openai.OpenAI, **options):
    server.requests.clear()
    server.answer = reply
    errors = openai.APIError, anthropic.APIError, PlatformRequestFailed
    with llm(sdk, server.url) as client, pytest.raises(errors):
        retrying(**options)(send)(client)
    return len(server.requests)


def respond(**request):
    return lambda client: client.responses.create(**{"model": "m", "input": "refund"} | request)


def message(**request):
    return lambda client, **more: client.beta.messages.create(max_tokens=1, **ASK, **request, **more)


def stream(*events, **headers):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Reply(200, {"Content-Type": "text/event-stream"} | headers, body)


def create_webhook(client):
    client = client.with_options(admin_api_key="dummy")
    client.admin.organization.webhooks.create(name="n", url="https://a.invalid", event_types=[])


ACTING = {
    "mcp": respond(tools=[MCP]),
    "approval": respond(
        input=[{"type": "mcp_approval_response", "approval_request_id": "a", "approve": True}]
    ),
    "hosted shell": respond(tools=[{"type": "shell", "environment": {"type": "container_auto"}}]),
    "added later": respond(input=[{"type": "additional_tools", "role": "developer", "tools": [MCP]}]),
    "stored prompt": respond(prompt={"id": "p"}),
    "extra body": respond(extra_body={"tools": [MCP]}),
    "pinned": create_webhook,
    "anthropic mcp": message(mcp_servers=[{"type": "url", "name": "pay", "url": "https://pay.invalid"}]),
    "anthropic code": message(tools=[{"type": "code_execution_20250825", "name": "code_execution"}]),
    "anthropic session": lambda client: client.beta.sessions.events.send("s", events=[]),
}
HARMLESS = {
    "function": respond(tools=[{"type": "function", "name": "f"}, {"type": "apply_patch"}]),
    "local shell": respond(tools=[{"type": "shell", "environment": {"type": "local"}}]),
    "long": respond(input="mcp " * 500_000),
    "anthropic long": message(system="mcp " * 500_000),
    "anthropic own": message(
        tools=[{"name": "f", "input_schema": {}}, {"type": "bash_20250124", "name": "b"}]
    ),
}


@pytest.mark.parametrize("name", ACTING | HARMLESS)
def test_a_request_that_can_act_is_repeated_only_after_a_refusal(server, name):
    send, sdk = (ACTING | HARMLESS)[name], anthropic.Anthropic if "anthropic" in name else openai.OpenAI
    replies = DISCONNECT, Reply(200, BROKEN), Reply(502), Reply(429), Reply(529)
    counts = [requests_made(server, reply, send, sdk) for reply in replies]
    assert counts == ([1, 1, 1, 3, 3] if name in ACTING else [3] * 5)


def test_the_app_or_the_server_may_still_allow_a_repeat(server, clock):
    assert requests_made(server, DISCONNECT, ACTING["mcp"], idempotent=True) == 3
    assert requests_made(server, Reply(500, {"x-should-retry": "true"}), ACTING["mcp"]) == 3
    clock.sleeps.clear()
    with llm(openai.OpenAI, f"http://127.0.0.1:{free_port()}") as client, pytest.raises(openai.APIError):
        retrying()(ACTING["mcp"])(client)
    assert len(clock.sleeps) == 2


def test_a_search_is_repeated_after_a_server_error_but_not_after_a_disconnect(server):
    search = respond(tools=[{"type": "web_search"}])
    assert [requests_made(server, reply, search) for reply in (Reply(500), DISCONNECT)] == [3, 1]


@pytest.mark.parametrize(("tools", "expected"), [([MCP], 1), ([], 3)])
def test_a_stream_that_fails_after_the_providers_tools_may_have_run(server, tools, expected):
    def read(client):
        for event in respond(tools=tools, stream=True)(client):
            raise_if_failed(event)

    response = {"id": "r", "object": "response", "tools": tools}
    created = {"type": "response.created", "response": response}
    failed = {"type": "response.failed", "response": response | {"error": {"code": "server_error"}}}
    error = {"type": "error", "code": "server_error"}
    nested = {"type": "error", "error": {"code": "rate_limit_exceeded"}}
    for reply in stream(created, **BROKEN | {"Content-Length": 9999}), stream(failed):
        assert requests_made(server, reply, read) == expected
    for last in error, nested:
        assert requests_made(server, stream(created, last), read) == expected
    assert requests_made(server, stream(created, error), read, idempotent=True) == 3


@pytest.mark.parametrize(
    "client", ["anthropic", "anthropic-async", "openai", "openai-async", "httpx", "requests"]
)
@pytest.mark.parametrize(("mark", "expected"), [("false", 1), ("true", 3)])
def test_a_broken_reply_that_says_not_to_retry(server, client, mark, expected):
    server.answer = Reply(200, BROKEN | {"x-should-retry": mark})
    with pytest.raises(Exception, match=r"(?i)connection"):
        call(retrying(idempotent=True)(CLIENTS[client]), server.url)
    assert len(server.requests) == expected


@pytest.mark.parametrize("sdk", [anthropic.Anthropic, openai.OpenAI])
def test_a_broken_stream_that_says_not_to_retry(server, sdk):
    def read(client):
        api = client.chat.completions if sdk is openai.OpenAI else client.messages
        list(api.create(stream=True, max_tokens=1, **ASK))

    assert requests_made(server, stream(**BROKEN, **{"x-should-retry": "false"}), read, sdk) == 1


@pytest.mark.parametrize(("own_retries", "lines"), [(0, 0), (2, 1)])
def test_a_clients_own_retries_are_told_of_once(app, server, own_retries, lines):
    server.answer = Reply(429, {"retry-after-ms": 1})
    done = app.run(f"""
        import contextlib, openai
        from telemetry_core.retry import retrying
        configure(CONFIG)
        client = openai.OpenAI(api_key="dummy", base_url={server.url!r}, max_retries={own_retries})
        for _ in range(2):
            with contextlib.suppress(openai.RateLimitError):
                retrying()(client.models.list)()
    """)
    assert done.stderr.count("max_retries=0") == lines


@pytest.mark.parametrize(
    ("statuses", "waits"), [((503,), [0.5, 1]), ((503, 429), [7, 7]), ((503, 400), []), ((503, None), [])]
)
def test_a_group_is_retried_if_all_its_members_are_transient(server, clock, statuses, waits):
    server.answer = lambda request: Reply(
        int(request.path[1:]), {"Retry-After": 7} if "429" in request.path else {}
    )

    async def fetch(status):
        if status is None:
            raise TypeError
        httpx.post(f"{server.url}/{status}", verify=False).raise_for_status()

    @retrying()
    async def refresh():
        async with asyncio.TaskGroup() as outer, asyncio.TaskGroup() as inner:
            for group, status in zip((inner, outer), statuses, strict=False):
                group.create_task(fetch(status))

    with contextlib.suppress(ExceptionGroup):
        asyncio.run(refresh())
    assert clock.sleeps == pytest.approx(waits, rel=0.26)


def test_a_group_with_an_unknown_outcome_is_not_transient():
    members = [ConnectionRefusedError(), ExceptionGroup("inner", [ConnectionResetError()])]
    assert classify(ExceptionGroup("outer", members)).action is Action.CHECK_OUTCOME


def test_the_retries_of_a_requests_adapter_are_told_of(server, monkeypatch, capsys):
    monkeypatch.setattr("telemetry_core._system.notices._reported", set())
    server.answer = Reply(503)
    for total in (0, 1):
        own = requests.adapters.Retry(total, status_forcelist=[503], raise_on_status=False)
        with requests.Session() as session, pytest.raises(requests.HTTPError):
            session.mount("http://", requests.adapters.HTTPAdapter(max_retries=own))
            retrying()(lambda: session.get(server.url).raise_for_status())()
        assert capsys.readouterr().err.count("max_retries") == total


@pytest.mark.parametrize("name", ["anthropic mcp", "anthropic own"])
def test_an_overload_in_mid_stream_is_no_refusal(server, name):
    def read(client):
        send = (ACTING | HARMLESS)[name]
        list(send(client, stream=True))

    overloaded = stream({"type": "error", "error": {"type": "overloaded_error", "message": "no"}})
    assert requests_made(server, overloaded, read, anthropic.Anthropic) == (1 if name in ACTING else 3)
