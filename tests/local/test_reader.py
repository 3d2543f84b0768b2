import asyncio
import gzip
import json

import pytest

from support import in_a_loop
from telemetry_core import configure, log
from telemetry_core.store import LogReader, UnreadableLog


def line(message, **more):
    record = {
        "v": 1,
        "id": "0" * 32,
        "timestamp": "2026-01-01T00:00:00Z",
        "level": "info",
        "message": message,
    }
    return json.dumps(record | more, ensure_ascii=False).encode() + b"\n"


def messages(records):
    return [record["message"] for record in records]


CLEAN = line("caf\u00e9 \u2028") + line("x" * 600_000) + line("last")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("crlf.jsonl", CLEAN.replace(b"\n", b"\r\n")),
        ("bom.jsonl", b"\xef\xbb\xbf" + CLEAN),
        ("blank lines.jsonl", b"\n" + CLEAN.replace(b"\n", b"\n \r\n")),
        ("no newline.jsonl", CLEAN[:-1]),
        ("2026-01-01.jsonl.gz", gzip.compress(CLEAN[:50]) + gzip.compress(CLEAN[50:])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@in_a_loop
async def test_a_log_that_a_customer_sent_back_reads_like_a_clean_one(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    for source in (tmp_path, tmp_path / name):
        reader = LogReader(source)
        assert (
            list(reader)
            == [record async for record in reader]
            == list(map(json.loads, CLEAN.split(b"\n")[:-1]))
        )
        assert reader.torn == 0


def test_torn_lines_are_skipped_and_counted_and_files_are_read_in_order(tmp_path):
    files = {
        "2026-01-02.jsonl": "d",
        "2026-01-01.10.jsonl": "c",
        "2026-01-01.2.jsonl": "b",
        "2026-01-01.jsonl": "a",
    }
    for name, message in files.items():
        (tmp_path / name).write_bytes(line(message) + b'[1]\n{"v": 1}\n\xff\n' + line(message)[:30])
    (tmp_path / "2026-01-03.jsonl.gz").write_bytes(gzip.compress(line("e") + line("cut off"))[:-12])
    reader = LogReader(tmp_path)
    assert (messages(reader), reader.torn) == (list("abcde"), 18)
    assert messages(reader.last(2)) == ["d", "e"]


@pytest.mark.parametrize(
    "value",
    [b"[" * 1_000_000, b"1" * 5000, b'"\\ud800"', b'"\xff"'],
    ids=["deep", "digits", "surrogate", "byte"],
)
def test_a_line_that_the_decoder_refuses_is_only_a_torn_line(tmp_path, value):
    (tmp_path / "a.jsonl").write_bytes(line("bad", x=None).replace(b"null", value) + line("good"))
    reader = LogReader(tmp_path)
    assert (messages(reader), reader.torn) == (["good"], 1)


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.jsonl", line("x", v=2), "format version 2"),
        ("a.jsonl", line("x").decode().encode("utf-16"), "UTF-16"),
        ("a.jsonl.gz", line("x"), "Not a gzipped file"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name, data, said):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UnreadableLog, match=f"{name}.*{said}"):
        list(LogReader(tmp_path))


def test_reading_restores_what_a_killed_process_had_buffered(app):
    app.run("configure(CONFIG); log.info('buffered'); os._exit(0)")
    assert (app.messages, messages(LogReader(app.directory))) == ([], ["buffered"])


def test_a_foreign_journal_cannot_name_a_file_elsewhere(app):
    app.run("configure(CONFIG); log.info('buffered'); os._exit(0)")
    (journal,) = app.directory.glob("journals/*")
    data = journal.read_bytes()
    day = data.index(b'"timestamp":"') + 13
    journal.write_bytes(data[:day] + b"../../evil" + data[day + 10 :])
    assert list(LogReader(app.directory)) == list(app.root.rglob("evil*")) == []


@in_a_loop
async def test_following_goes_on_from_the_last_read_across_files_and_half_written_lines(app):
    def append(name, data):
        with open(app.directory / "logs" / name, "ab") as file:
            file.write(data)

    async def following():
        return (await asyncio.wait_for(anext(stream), 30))["message"]

    with configure(app.config):
        log.info("old")
    append("2020-01-01.jsonl", line("older") + line("skipped too"))
    append("2999-01-01.jsonl", line("newest") + line("half")[:20])
    reader = LogReader(app.directory)
    assert messages(reader.last(2)) == ["old", "newest"]
    stream = reader.follow(0.01)
    for name, data, expected in [
        ("2999-01-01.jsonl", line("half")[20:], "half"),
        ("2999-01-01.1.jsonl", line("rolled"), "rolled"),
        ("2999-01-02.jsonl", line("midnight"), "midnight"),
        ("2020-01-01.jsonl", line("a slow writer"), "a slow writer"),
    ]:
        append(name, data)
        assert await following() == expected
