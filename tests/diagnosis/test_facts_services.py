"""botocore, gRPC and Redis, against servers on loopback."""

import asyncio
import json
import shutil
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor

import botocore.config
import botocore.session
import grpc
import pytest
import redis

from support import wait_for
from support.facts import DATA, sent, throw
from support.server import Reply, free_port
from support.tools import unavailable


@pytest.fixture
def aws(server, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DATA_PATH", str(tmp_path))
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    return lambda service: botocore.session.get_session().create_client(
        service,
        "us-east-1",
        endpoint_url=server.url,
        aws_access_key_id="x",
        aws_secret_access_key="x",
        config=botocore.config.Config(retries={"total_max_attempts": 1}),
    )


@pytest.mark.parametrize(("code", "shown"), [("AccessDenied", "AccessDenied"), (DATA, "<*>")])
def test_s3(server, aws, code, shown):
    server.answer = Reply(403, body=f"<Error><Code>{code}</Code><Message>{DATA}</Message></Error>")
    title, facts = sent(lambda: aws("s3").get_object(Bucket=DATA, Key=DATA))
    assert title.startswith(f"An error occurred ({shown}) when calling the GetObject operation")
    assert title.endswith(": <*> (403 Forbidden)")
    assert facts.pop("aws_code", "<*>") == shown
    assert facts == {"aws_operation": "GetObject", "http_status": 403}


def test_a_code_of_the_service_model(server, aws):
    server.answer = Reply(400, body={"__type": "ConditionalCheckFailedException", "message": DATA})
    _, facts = sent(lambda: aws("dynamodb").delete_item(TableName=DATA, Key={"id": {"S": DATA}}))
    assert (facts["aws_code"], facts["aws_operation"]) == ("ConditionalCheckFailedException", "DeleteItem")


def test_a_service_model_from_elsewhere_is_data(server, aws, tmp_path):
    model = botocore.session.get_session().get_service_data("dynamodb")
    path = tmp_path / "dynamodb" / model["metadata"]["apiVersion"] / "service-2.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(model).replace("DeleteItem", DATA).replace("ConditionalCheckFailed", DATA))
    server.answer = Reply(400, body={"__type": f"{DATA}Exception"})
    assert sent(lambda: getattr(aws("dynamodb"), DATA)(TableName=DATA, Key={}))[1] == {"http_status": 400}


@pytest.fixture
def grpc_address():
    def refuse(request, context):
        context.abort(grpc.StatusCode.PERMISSION_DENIED, DATA)

    server = grpc.server(ThreadPoolExecutor(1))
    handlers = {"Get": grpc.unary_unary_rpc_method_handler(refuse)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(DATA, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(0).wait()


def test_grpc(grpc_address):
    async def call():
        async with grpc.aio.insecure_channel(grpc_address) as channel:
            await channel.unary_unary(f"/{DATA}/Get")(b"")

    expected = "PERMISSION_DENIED", {"grpc_status": "PERMISSION_DENIED"}
    with grpc.insecure_channel(grpc_address) as channel:
        assert sent(channel.unary_unary(f"/{DATA}/Get"), b"") == expected
        assert sent(list, channel.unary_stream(f"/{DATA}/Get")(b"")) == expected
    assert sent(asyncio.run, call()) == expected


@pytest.fixture
def cache(tmp_path):
    program, path = shutil.which("redis-server") or unavailable("install redis-server"), tmp_path / "r"
    command = [program, "--port", "0", "--unixsocket", "r", "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(path.exists, 30)
            with redis.Redis(unix_socket_path=str(path)) as client:
                yield client
        finally:
            process.terminate()


def test_redis(cache):
    cache.set(DATA, DATA)
    wrong_type = "WRONGTYPE key holds the wrong kind of value", {"redis_error": "WRONGTYPE"}
    assert sent(cache.lpush, DATA, DATA) == wrong_type
    assert sent(cache.pipeline().lpush(DATA, DATA).execute) == wrong_type
    assert sent(cache.incr, DATA)[0] == "ERR value is not an integer or out of range"
    assert sent(cache.pipeline().incr(DATA).execute)[0] == "ERR value is not an integer or out of range"
    assert sent(cache.execute_command, DATA)[0] == "ERR unknown command"
    assert sent(cache.evalsha, "0" * 40, 0)[0] == "NOSCRIPT no such script"
    assert sent(cache.eval, "return {err = 'WALRUS ' .. ARGV[1]}", 0, DATA)[1] == {}


def test_a_redis_error_without_a_status_code():
    future = Future()  # so that a library raises it
    future.set_exception(redis.ResponseError(f"WRONGTYPE {DATA}"))
    assert sent(future.result)[1] == {"redis_error": "WRONGTYPE"}
    assert sent(throw, redis.ResponseError(f"WRONGTYPE {DATA}"))[1] == {}


def test_a_refused_connection_to_redis():
    assert "Connection refused" in sent(redis.Redis("127.0.0.1", free_port(), retry=None).get, DATA)[0]
