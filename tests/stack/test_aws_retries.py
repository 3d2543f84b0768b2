"""Retries of botocore's errors, against a server on loopback."""

import json
import ssl
import struct
import zlib
from functools import partial

import botocore.config
import botocore.exceptions
import botocore.session
import pytest
import trustme

from support.server import DISCONNECT, Reply, Server, free_port
from telemetry_core.errors import Action, classify, user_message
from telemetry_core.retry import current_attempt, retrying
from telemetry_core.testing import FakeClock, capture

AWS_ERRORS = botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError


@pytest.fixture
def aws(server, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    session = botocore.session.get_session()
    session.set_credentials("x", "x")

    def client(service, url=server.url, attempts=1):
        config = botocore.config.Config(retries={"total_max_attempts": attempts})
        return session.create_client(service, "us-east-1", endpoint_url=url, config=config)

    return client


def outcome(request, **options):
    """The waits between the attempts, and the last error."""
    with FakeClock() as clock, pytest.raises(AWS_ERRORS) as raised:
        retrying(**options)(request)()
    return clock.sleeps, raised.value


def refusal(status, code, message="jane", **headers):
    return Reply(status, headers, {"__type": f"com.amazonaws#{code}", "message": message})


@pytest.mark.parametrize(
    ("status", "code", "action", "attempts"),
    [
        (400, "ThrottlingException", Action.WAIT, 3),
        (400, "ProvisionedThroughputExceededException", Action.WAIT, 3),
        (400, "RequestTimeoutException", Action.BACK_OFF, 3),
        (500, "InternalServerError", Action.BACK_OFF, 3),
        (400, "TransactionInProgressException", Action.FIX, 1),
        (400, "ConditionalCheckFailedException", Action.FIX, 1),
        (409, "ConflictException", Action.FIX, 1),
    ],
)
def test_throttling_is_told_from_other_refusals(server, aws, status, code, action, attempts):
    server.answer = refusal(status, code)
    _, error = outcome(aws("dynamodb").list_tables)
    assert (classify(error)[:3], len(server.requests)) == ((action, status, code), attempts)


def test_throttling_is_a_rate_limit_whatever_its_status(server, aws):
    s3 = aws("s3")
    server.answer = Reply(
        503, {"Retry-After": "7200"}, "<Error><Code>SlowDown</Code><Message>jane</Message></Error>"
    )
    with capture("samples") as seen:
        waits, error = outcome(lambda: s3.get_object(Bucket="b", Key="k"), unattended=True)
    assert sum(waits) == 6 * 3600
    assert user_message(error).startswith("Too many requests")
    assert [event.fields["code"] for event in seen.safe_events] == ["SlowDown"]
    seen.assert_private("jane")


def event_stream_exception(name):
    pairs = {b":message-type": b"exception", b":exception-type": name, b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in pairs.items())
    payload = json.dumps({"message": "no"}).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return Reply(200, body=message + struct.pack(">I", zlib.crc32(message)))


def test_a_models_stream_that_is_throttled_or_too_long(server, aws):
    bedrock, compactions = aws("bedrock-runtime"), []
    server.script = [
        event_stream_exception(b"throttlingException"),
        event_stream_exception(b"serviceUnavailableException"),
        refusal(400, "ValidationException", "Input is too long for requested model."),
    ]
    server.answer = event_stream_exception(b"validationException")
    outcome(
        lambda: list(bedrock.converse_stream(modelId="m")["stream"]),
        attempts=9,
        compact=lambda: compactions.append(1),
    )
    assert (len(server.requests), compactions) == (4, [1])


def test_a_request_without_an_answer_is_repeated_only_if_that_is_safe(server, aws):
    server.answer = DISCONNECT
    assert len(outcome(aws("dynamodb", f"http://127.0.0.1:{free_port()}").list_tables)[0]) == 2
    assert len(outcome(aws("s3").list_buckets)[0]) == 2
    waits, error = outcome(aws("dynamodb").list_tables)  # a POST
    assert (waits, classify(error).action) == ([], Action.CHECK_OUTCOME)


def test_a_bad_certificate_is_not_retried(aws):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with Server(tls=context) as server:
        assert outcome(aws("s3", server.url).list_buckets, idempotent=True)[0] == []


@pytest.mark.parametrize("answer", [refusal(500, "InternalServerError"), DISCONNECT])
@pytest.mark.parametrize(
    ("service", "operation", "arguments", "token"),
    [
        ("ecs", "run_task", {"taskDefinition": "t"}, "clientToken"),
        ("amp", "put_alert_manager_definition", {"workspaceId": "w", "data": b"d"}, "clientToken"),  # a PUT
    ],
)
def test_an_operation_with_a_client_token_is_repeated_only_under_the_same_one(
    server, aws, answer, service, operation, arguments, token
):
    server.answer, send = answer, partial(getattr(aws(service), operation), **arguments)
    waits, error = outcome(send)
    assert (waits, classify(error).action) == ([], Action.CHECK_OUTCOME)
    assert len(outcome(lambda: send(**{token: current_attempt().key}))[0]) == 2
    assert len({request.body for request in server.requests[1:]}) == 1
    assert len(outcome(send, idempotent=True)[0]) == 2
    server.answer = refusal(503, "RequestLimitExceeded")
    assert len(outcome(send)[0]) == 2


def test_an_error_that_the_model_marks_as_retryable_is_retried_after_the_stated_wait(server, aws):
    server.answer = refusal(400, "ReplicatedWriteConflictException", **{"x-amz-retry-after": "2500"})
    dynamodb = aws("dynamodb")
    assert outcome(lambda: dynamodb.put_item(TableName="table", Item={}))[0] == [2.5, 2.5]
    assert outcome(dynamodb.list_tables)[0] == []  # its model has no such error


@pytest.mark.parametrize("answer", [refusal(500, "InternalServerError"), DISCONNECT])
def test_its_own_retries_are_told_of(server, aws, answer, monkeypatch, capsys):
    monkeypatch.setattr("telemetry_core._system.notices._reported", set())
    server.answer = answer
    for attempts in (1, 2):
        outcome(aws("dynamodb", attempts=attempts).list_tables)
        assert capsys.readouterr().err.count("total_max_attempts") == attempts - 1
