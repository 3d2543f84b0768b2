"""All that earlier releases stored still opens and is delivered. Their files never change."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from formats import made_with_0_1_0, made_with_0_2_1
from support import in_a_loop
from telemetry_core.recovery import ConversationStore
from telemetry_core.sinks import SafeEvent
from telemetry_core.store import LogReader

PROGRAMS = {"0.1.0": made_with_0_1_0, "0.2.1": made_with_0_2_1}


class Release:
    def __init__(self, version):
        self.samples, self.program = Path(__file__).with_name(version), PROGRAMS[version]
        (log,) = self.samples.glob("state/logs/*")
        self.lines = [json.loads(line) for line in log.read_bytes().splitlines()]
        self.errors = [line for line in self.lines if line["level"] == "error"]


@pytest.fixture(params=PROGRAMS)
def release(request, app):
    release = Release(request.param)
    config = release.program.CONFIG
    shutil.copytree(release.samples, app.root, dirs_exist_ok=True)
    (journal,) = app.root.glob("state/journals/*.gz")  # mostly zeros
    journal.with_suffix("").write_bytes(gzip.decompress(journal.read_bytes()))
    for_ever = {"max_days": 100_000}
    plugins = config["plugins"] | {"jsonl": {"retention": for_ever}}
    app.config = config | {"outbox": for_ever, "plugins": plugins}
    return release


def test_the_log_and_the_journal_are_read_whole(app, release):
    *records, last = reader = LogReader(app.directory)
    assert (records, last["message"], reader.torn) == (release.lines, "left in the journal", 0)
    assert len(release.errors) == 8
    for line in release.errors:
        assert holds(SafeEvent.from_dict(line["safe"]).to_dict(), line["safe"])


def holds(new, old):
    """Whether `new` has every value of `old`. It may leave out an empty one."""
    if isinstance(old, dict):
        return all(holds(new[key], value) if key in new else not value for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_the_commands_show_it(app, release):
    shown = app.cli("show", release.errors[0]["id"], "--dir", app.directory).stdout
    assert "cannot bill jane" in shown and "cannot bill <*>" in shown and "jane.card" in shown
    issues = app.cli("issues", "--dir", app.directory, "--since", "100000d").stdout
    assert all(title in issues for title in ("cannot bill", "two things failed", "no stock of", "is late"))


def test_what_waited_reaches_sentry_and_the_collector(app, release, server):
    # The last of these stands for two more, which were folded.
    sent = [line["id"] for line in release.errors[:6]]
    done = app.run("assert configure(CONFIG).flush(60)", env={"http_proxy": server.url})
    assert (done.stderr, app.outbox) == ("", [])

    events = [request.event for request in server.requests if "sentry.invalid" in request.path]
    assert sorted(event["event_id"] for event in events) == sorted(sent)
    assert sum(event["contexts"].get("repeats", {"count": 1})["count"] for event in events) == len(
        release.errors
    )
    (billing,) = (event for event in events if event["event_id"] == sent[0])
    assert [value["type"] for value in billing["exception"]["values"]] == [
        "FileNotFoundError",
        "RuntimeError",
    ]
    assert billing["fingerprint"] == [release.errors[0]["fingerprint"]]

    bodies = [request.body for request in server.requests if "otel.invalid" in request.path]
    exported = "".join(str(ExportLogsServiceRequest.FromString(body)) for body in bodies)
    assert [event_id for event_id in sent if event_id not in exported] == []
    assert b"cannot bill <*>" in b"".join(bodies)
    for private in (b"jane.card", b"jane's tea"):
        assert private in b"".join(app.lines) and private not in server.received


@pytest.mark.parametrize("name", made_with_0_1_0.CONVERSATIONS)
@in_a_loop
async def test_a_conversation_and_its_checkpoint_open_whole(app, release, name):
    stored = release.program.CONVERSATIONS[name]

    def entries(conversation):
        kept = conversation.messages[: len(stored)]
        return [{key: value for key, value in entry.items() if key != "entry_id"} for entry in kept]

    async with await ConversationStore(app.root / "conversations").resume(name) as conversation:
        assert entries(conversation) == stored
        request = str(conversation.for_request())
        assert ("déployé" if name == "messages" else "outcome unknown") in request
        (checkpoint,) = await conversation.checkpoints.list()
        await conversation.append({"role": "user", "content": "Again"})
        await conversation.checkpoints.restore(checkpoint.id)
        assert entries(conversation) == stored
        assert "Again" not in str(conversation.messages)
