"""Retries of google-genai's errors, against a server on loopback."""

import httpx
import pytest
from google import genai
from google.genai import errors

from support.clients import call
from support.server import DISCONNECT, Reply
from telemetry_core.errors import Action, classify
from telemetry_core.retry import retrying
from telemetry_core.testing import FakeClock

WAIT = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7.5s"}


def gemini(server, **options):
    return genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": server.url, **options})


def refusal(status, message="no", *details):
    return Reply(status, {}, {"error": {"code": status, "message": message, "details": list(details)}})


def outcome(request):
    """The waits between the attempts, and the last error."""
    with FakeClock() as clock, pytest.raises(Exception) as raised:
        call(retrying()(request))
    return clock.sleeps, raised.value


def test_the_wait_in_the_body_is_obeyed(server):
    server.answer, client = refusal(429, "no", {"@type": "other"}, WAIT), gemini(server)
    for request in (
        lambda: client.models.generate_content(model="m", contents="hi"),
        lambda: list(client.models.generate_content_stream(model="m", contents="hi")),
        lambda: client.aio.models.generate_content(model="m", contents="hi"),
        lambda: httpx.get(server.url).raise_for_status(),
    ):
        waits, error = outcome(request)
        assert (waits, classify(error).status) == ([7.5, 7.5], 429)


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        (refusal(503), Action.BACK_OFF),
        (refusal(403), Action.ENABLE),
        (refusal(400), Action.FIX),
        (refusal(400, "API key not valid. Please pass a valid API key."), Action.LOG_IN),
        (refusal(400, "The input token count (9) exceeds the maximum number of tokens"), Action.COMPACT),
    ],
)
def test_errors_are_classified(server, reply, action):
    server.answer, client = reply, gemini(server)
    _, error = outcome(lambda: client.models.generate_content(model="m", contents="hi"))
    assert (isinstance(error, errors.APIError), classify(error).action) == (True, action)


@pytest.mark.parametrize(
    ("tool", "requests"), [({"function_declarations": [{"name": "f"}]}, 3), ({"code_execution": {}}, 1)]
)
def test_a_disconnect_is_retried_unless_the_provider_runs_tools(server, tool, requests):
    server.answer, client = DISCONNECT, gemini(server)
    outcome(lambda: client.models.generate_content(model="m", contents="hi", config={"tools": [tool]}))
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    "send",
    [
        lambda client: client.models.generate_content(model="m", contents="hi"),
        lambda client: client.interactions.create(model="m", input="hi"),
    ],
)
def test_its_own_retries_are_told_of(server, monkeypatch, capsys, send):
    monkeypatch.setattr("telemetry_core._system.notices._reported", set())
    server.answer = refusal(503)
    for attempts in (1, 2):
        client = gemini(
            server, retry_options={"attempts": attempts, "initial_delay": 0.001, "max_delay": 0.001}
        )
        outcome(lambda client=client: send(client))
        assert capsys.readouterr().err.count("retry_options") == attempts - 1
