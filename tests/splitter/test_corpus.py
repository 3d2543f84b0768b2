"""Real failures times eight kinds of private data."""

import json

import pytest

from corpus import cases, words_kept
from corpus.data import kinds
from corpus.environment import environment
from support.server import Server, free_port
from telemetry_core import boundary
from telemetry_core.testing import capture

SEED = 20261231
CASES = cases()

RUN_ALL = """
    from corpus import cases
    from corpus.data import kinds
    from corpus.environment import environment
    configure(CONFIG)
    with environment() as env:
        for datum in kinds(int(sys.argv[1])).values():
            log.info(f"working on {datum.text}", item=datum.text)
            for case in cases():
                with boundary("corpus"):
                    case.function(datum.text, env)
"""


def leaks(data, payload):
    return [marker for datum in data.values() for marker in datum.markers if marker.encode() in payload]


def test_nothing_leaks_into_the_outbox_or_onto_the_wire(app, pytestconfig):
    data, port = kinds(SEED), free_port()
    app.send_to(f"http://key@127.0.0.1:{port}/1", packages=["corpus", "__main__"], max_repeats_per_minute=0)
    done = app.run(RUN_ALL, SEED, env={"PYTHONPATH": str(pytestconfig.rootpath / "tests")})
    assert [line for line in done.stderr.splitlines() if "events wait" not in line] == []
    assert len(CASES) >= 200
    assert len(app.outbox) == len(CASES) * 8
    assert leaks(data, b"".join(file.read_bytes() for file in app.outbox)) == []
    with Server(port) as server:
        app.cli("flush", "--config", app.write_config(), "--timeout", 100)
    assert len(server.events) == len(CASES) * 8
    assert leaks(data, server.received) == []
    assert all(leaks({kind: datum}, b"".join(app.lines)) for kind, datum in data.items())


@pytest.fixture
def payload():
    with environment() as env, capture("corpus") as seen:

        def of(case, text):
            with boundary("case"):
                case.function(text, env)
            safe = seen.events.pop().safe.to_dict()
            return {key: safe[key] for key in safe.keys() - {"id", "timestamp", "session_id", "breadcrumbs"}}

        yield of


def test_the_payload_does_not_depend_on_the_data(payload):
    first, second = kinds(SEED + 1), kinds(SEED + 2)
    differing = []
    for case in CASES:
        everything = [[first[kind], second[kind]] for kind in first]
        for group in [sum(everything, [])] if case.same_for_all else everything:  # noqa: RUF017
            payloads = {json.dumps(payload(case, datum.text), sort_keys=True) for datum in group}
            if len(payloads) > 1:
                differing.append((case.name, {json.loads(text)["message"] for text in payloads}))
    assert differing == []


def test_two_words_survive_in_nine_of_ten_messages_that_have_them(payload):
    text = next(iter(kinds(SEED).values())).text
    messages = {case.name: payload(case, text)["message"] for case in CASES if case.constant}
    missed = [name for name, message in messages.items() if words_kept(message) < 2]
    assert len(missed) <= len(messages) / 10, missed
