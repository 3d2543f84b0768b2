"""All that release 0.1.0 stored still opens and is delivered. The files in `0.1.0/` never change."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from formats.made_with_0_1_0 import CONFIG, CONVERSATIONS
from support import in_a_loop
from telemetry_core.recovery import ConversationStore
from telemetry_core.sinks import SafeEvent
from telemetry_core.store import LogReader

SAMPLES = Path(__file__).with_name("0.1.0")
LINES = [json.loads(line) for file in SAMPLES.glob("state/logs/*") for line in file.read_bytes().splitlines()]
ERRORS = [line for line in LINES if line["level"] == "error"]
SENT = [line["id"] for line in ERRORS[:6]]  # the last of these stands for two more, which were folded


@pytest.fixture(autouse=True)
def stored(app):
    shutil.copytree(SAMPLES, app.root, dirs_exist_ok=True)
    (journal,) = app.root.glob("state/journals/*.gz")  # mostly zeros
    journal.with_suffix("").write_bytes(gzip.decompress(journal.read_bytes()))
    for_ever = {"max_days": 100_000}
    plugins = CONFIG["plugins"] | {"jsonl": {"retention": for_ever}}
    app.config = CONFIG | {"outbox": for_ever, "plugins": plugins}


def test_the_log_and_the_journal_are_read_whole(app):
    *records, last = reader = LogReader(app.directory)
    assert (records, last["message"], reader.torn) == (LINES, "left in the journal", 0)
    assert len(ERRORS) == 8
    for line in ERRORS:
        assert holds(SafeEvent.from_dict(line["safe"]).to_dict(), line["safe"])


def holds(new, old):
    """Whether `new` has every value of `old`. It may leave out an empty one."""
    if isinstance(old, dict):
        return all(holds(new[key], value) if key in new else not value for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_the_commands_show_it(app):
    shown = app.cli("show", ERRORS[0]["id"], "--dir", app.directory).stdout
    assert "cannot bill jane" in shown and "cannot bill <*>" in shown and "jane.card" in shown
    issues = app.cli("issues", "--dir", app.directory, "--since", "100000d").stdout
    assert all(title in issues for title in ("cannot bill", "two things failed", "no stock of", "is late"))


def test_what_waited_reaches_sentry_and_the_collector(app, server):
    done = app.run("assert configure(CONFIG).flush(60)", env={"http_proxy": server.url})
    assert (done.stderr, app.outbox) == ("", [])

    events = [request.event for request in server.requests if "sentry.invalid" in request.path]
    assert sorted(event["event_id"] for event in events) == sorted(SENT)
    assert sum(event["contexts"].get("repeats", {"count": 1})["count"] for event in events) == len(ERRORS)
    (billing,) = (event for event in events if event["event_id"] == SENT[0])
    assert [value["type"] for value in billing["exception"]["values"]] == [
        "FileNotFoundError",
        "RuntimeError",
    ]
    assert billing["fingerprint"] == [ERRORS[0]["fingerprint"]]

    bodies = [request.body for request in server.requests if "otel.invalid" in request.path]
    exported = "".join(str(ExportLogsServiceRequest.FromString(body)) for body in bodies)
    assert [event_id for event_id in SENT if event_id not in exported] == []
    assert b"cannot bill <*>" in b"".join(bodies)
    for private in (b"jane.card", b"jane's tea"):
        assert private in b"".join(app.lines) and private not in server.received


@pytest.mark.parametrize("name", CONVERSATIONS)
@in_a_loop
async def test_a_conversation_and_its_checkpoint_open_whole(app, name):
    def entries(conversation):
        kept = conversation.messages[: len(CONVERSATIONS[name])]
        return [{key: value for key, value in entry.items() if key != "entry_id"} for entry in kept]

    async with await ConversationStore(app.root / "conversations").resume(name) as conversation:
        assert entries(conversation) == CONVERSATIONS[name]
        request = str(conversation.for_request())
        assert ("déployé" if name == "messages" else "outcome unknown") in request
        (checkpoint,) = await conversation.checkpoints.list()
        await conversation.append({"role": "user", "content": "Again"})
        await conversation.checkpoints.restore(checkpoint.id)
        assert entries(conversation) == CONVERSATIONS[name]
        assert "Again" not in str(conversation.messages)
