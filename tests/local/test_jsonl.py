import json
import os
import stat
import urllib.request
from datetime import UTC, datetime

import httpx
import pytest
import requests

from support import wait_for
from support.clients import CLIENTS, LLM, WITHOUT_BODY, call
from support.server import Reply
from telemetry_core import configure, log


def slow_timer(app):
    return app.config | {"plugins": {"jsonl": {"flush_interval": 1000}}}


def test_a_line_has_the_documented_keys_in_a_private_dated_file(app):
    before = datetime.now(UTC)
    with configure(app.config | {"version": "1.4"}) as telemetry:
        assert not app.directory.exists()
        event_id = log.info("h\u00e9llo", n=1)
    (record,) = app.records
    moment = datetime.fromisoformat(record.pop("timestamp"))
    assert before <= moment <= datetime.now(UTC)
    assert record == {
        "v": 1,
        "id": event_id,
        "level": "info",
        "message": "h\u00e9llo",
        "session_id": telemetry.config.session_id,
        "cwd": os.getcwd(),
        "version": "1.4",
        "pid": os.getpid(),
        "fields": {"n": 1},
    }
    file = app.directory / f"logs/{moment:%Y-%m-%d}.jsonl"
    assert [stat.S_IMODE(p.stat().st_mode) for p in (file, file.parent, app.directory)] == [
        0o600,
        0o700,
        0o700,
    ]


def test_the_buffer_is_flushed_at_50_entries_and_at_once_by_an_error(app):
    configure(slow_timer(app))
    for _ in range(49):
        log.info("x")
    assert len(app.lines) == 0
    log.info("x")
    assert len(app.lines) == 50
    log.warning("x")
    log.error("x")
    assert len(app.lines) == 52


def test_any_local_sink_gets_the_http_details_and_no_remote_one_does(app, server):
    app.send_to(server.dsn, disable=["jsonl"])
    app.config["enable"].append("console")
    app.config["plugins"]["console"] = {"format": "json", "stream": "stdout"}
    source = """
        import io, urllib.error
        configure(CONFIG)
        log.error("sync failed", exc=urllib.error.HTTPError(sys.argv[1], 503, "busy", {}, io.BytesIO()))
    """
    url = "http://127.0.0.1/orders/jane"
    assert json.loads(app.run(source, url).stdout)["http"] == {"url": url, "status": 503, "body": None}
    assert b"sync failed" in server.received and b"jane" not in server.received


def test_an_idle_program_is_flushed_and_then_has_no_thread_of_ours(app):
    app.start("""
        configure(CONFIG)
        log.info("idle")
        while len(sys._current_frames()) > 1:
            time.sleep(0.01)
        open("alone", "w").close()
        input()
    """)
    wait_for((app.root / "alone").exists)
    assert app.messages == ["idle"]


def test_a_directory_that_cannot_be_made_is_one_notice_and_no_error(app):
    app.config["directory"] = str(app.write("a-file", "") / "state")
    done = app.run("configure(CONFIG); [log.error('x') for _ in range(5)]; print('ran on')")
    assert done.stdout == "ran on\n"
    assert done.stderr.count("NotADirectoryError") == 1
    assert "6 events did not reach sink 'jsonl'" in done.stderr


BODY = '{"error": {"message": "no such thing"}}'


@pytest.mark.parametrize("client", CLIENTS)
def test_http_errors_add_url_status_and_body(app, server, client):
    server.answer = Reply(404, {"Content-Type": "application/json"}, BODY)
    query, options = ("", {}) if client in LLM else ("?token=hunter2", {"headers": {"X-Api-Key": "hunter2"}})
    with pytest.raises(Exception, match=r"404|no such thing") as raised:
        call(CLIENTS[client], f"{server.url}/things{query}", **options)
    wrapper = RuntimeError("wrapped")
    wrapper.__cause__ = raised.value
    log.error("before configure", exc=wrapper, again=raised.value)
    configure(app.config).close()
    http = app.records[0]["http"]
    assert http["url"].startswith(f"{server.url}/things")
    assert (http["status"], http["body"]) == (404, None if client in WITHOUT_BODY else BODY)
    assert b"hunter2" not in app.lines[0]


def test_a_stream_is_left_for_the_application_to_read(app, server):
    server.answer = Reply(500, body="still there")
    configure(app.config)
    with requests.get(server.url, stream=True) as response, pytest.raises(requests.HTTPError) as raised:
        try:
            response.raise_for_status()
        finally:
            log.exception("requests")
            assert response.raw.read() == b"still there"
    with httpx.stream("GET", server.url) as response:
        with pytest.raises(httpx.HTTPStatusError) as raised:
            response.raise_for_status()
        log.error(raised.value)
        assert list(response.iter_raw()) == [b"still there"]
    with pytest.raises(urllib.error.HTTPError) as raised:
        urllib.request.urlopen(server.url)
    log.error(raised.value)
    assert raised.value.read() == b"still there"
    assert [(r["http"]["status"], r["http"]["body"]) for r in app.records] == [(500, None)] * 3


def test_no_client_library_is_imported(app):
    done = app.run("""
        configure(CONFIG)
        log.error(OSError("x"))
        libraries = "httpx httpx2 requests aiohttp anthropic openai urllib3 sentry_sdk rich".split()
        print(set(libraries) & set(sys.modules))
    """)
    assert done.stdout == "set()\n"
