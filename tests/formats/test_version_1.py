"""What format version 1 stored must open whole in every release. The files in `v1/` never change."""

import gzip
import shutil
from pathlib import Path

import pytest

from support import in_a_loop
from telemetry_core import configure
from telemetry_core.hooks import hookimpl
from telemetry_core.recovery import ConversationStore
from telemetry_core.sinks import SafeEvent
from telemetry_core.store import LogReader


@pytest.fixture
def stored(tmp_path):
    copy = shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "v1")
    (journal,) = copy.glob("state/journals/*.gz")  # mostly zeros
    journal.with_suffix("").write_bytes(gzip.decompress(journal.read_bytes()))
    return copy


def test_the_log_and_the_journal(stored):
    records = [record for record in LogReader(stored / "state") if "logger" not in record]
    expected = ["started", *["billing failed (1 sub-exception)"] * 3, "left in the journal"]
    assert [record["message"] for record in records] == expected
    assert records[1]["exception"]["members"][0]["message"] == "no card for jane"
    assert SafeEvent.from_dict(records[1]["safe"]).breadcrumbs[0].fields == {"port": 80}


class Sample:
    name = destination = "sample"

    def __init__(self):
        self.events = []

    def send(self, events):
        self.events += events

    @hookimpl
    def telemetry_remote_sinks(self):
        return [self]


def test_the_outbox_and_a_tally(stored):
    sink = Sample()
    config = {"app": "shop", "directory": stored / "state", "outbox": {"max_days": 100_000}}
    assert configure(config, plugins=[sink]).flush(30)
    assert sorted((event.folded, event.exception.members[0].message) for event in sink.events) == [
        (0, "no card for <*>"),
        (2, "no card for <*>"),
    ]


@in_a_loop
async def test_a_conversation_and_its_checkpoint(stored):
    async with await ConversationStore(stored / "conversations").resume("first") as conversation:
        assert [entry["content"] for entry in conversation.for_request()] == ["hello", "hi"]
        (checkpoint,) = await conversation.checkpoints.list()
        assert (checkpoint.label, checkpoint.entries) == ("greeted", 2)
