"""Only a literal that is written as the message leaves. The stack decides which; the data never does.

The programs are generated and run once. Each test reads what the server received.
"""

import json
from collections import defaultdict

import pytest

from support.app import App
from support.programs import DATA, SENT, WITHHELD, generate
from support.server import Server

SEED = 1
PROGRAMS = generate(SEED)

# Each run ends in one event. Where the program logs no error, ours carries its breadcrumb.
RUNNER = """
    import importlib, json, logging, pathlib
    logging.getLogger().addHandler(logging.NullHandler())
    telemetry = configure(CONFIG)
    for number, inputs in enumerate(json.loads(pathlib.Path("inputs.json").read_text())):
        program = importlib.import_module(f"app.program_{number}")
        for data in inputs:
            levels = []
            with log.unit_of_work(lambda event: levels.append(event.level)), log.context(program=number):
                try:
                    program.run(data)
                except Exception as error:
                    log.error(error)
                if not levels:
                    log.error("the program ended")
        if number % 50 == 0:  # lest the outbox fill up
            assert telemetry.flush(60)
    assert telemetry.flush(60)
"""


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    app = App(tmp_path_factory.mktemp("rule"))
    app.write("app/__init__.py", "")
    for number, program in enumerate(PROGRAMS):
        app.write(f"app/program_{number}.py", program.source)
    app.write("inputs.json", json.dumps([program.inputs for program in PROGRAMS]))
    with Server() as server:
        app.send_to(server.dsn, packages=["app"], safe_fields=["program"], max_repeats_per_minute=10_000)
        try:
            done = app.run(RUNNER, env={"no_proxy": "127.0.0.1"})
        finally:
            app.stop()
    assert "telemetry-core" not in done.stderr  # a broken splitter would reveal nothing too
    return server


@pytest.fixture(scope="module")
def runs(receiver):
    """Each program, with its events."""
    events = defaultdict(dict)
    for event in receiver.events:
        events[event["extra"]["program"]][event["event_id"]] = event
    return [(program, list(events[number].values())) for number, program in enumerate(PROGRAMS)]


def exceptions(event):
    return event.get("exception", {}).get("values", [])


def stack(event):
    """The exceptions' types and frames or, for a log call, its frames."""
    holders = exceptions(event) or event["threads"]["values"]
    return json.dumps([(holder.get("type"), holder.get("stacktrace")) for holder in holders])


def texts(event):
    """The text that an event has, by its place."""
    places = {
        "exception": [exception.get("value") for exception in exceptions(event)],
        "message": [event.get("logentry", {}).get("formatted")],
        "breadcrumbs": [crumb["message"] for crumb in event.get("breadcrumbs", {}).get("values", [])],
        "boundary": [event["tags"].get("boundary")],
        "logger": [event.get("logger")],
        "field keys": sorted(event["extra"].keys() - {"program"}),
    }
    return {place: tuple(found) for place, found in places.items() if set(found) - {None, "<*>"}}


def fail_if_any(failures):
    """Name every program that failed, and show the first few with what they sent."""
    lines = [f"{len(failures)} of {len(PROGRAMS)} programs, with seed {SEED}:"]
    lines += [f"  {program.title}" for program, _ in failures]
    for program, events in failures[:5]:
        lines += ["", f"# {program.title}", program.source, *(f"sent {texts(event)}" for event in events)]
    if failures:
        pytest.fail("\n".join(lines), pytrace=False)


def test_each_run_fails_once_and_in_the_way_that_was_meant(runs):
    def is_sound(program, events):
        types = {exception["type"] for event in events for exception in exceptions(event)}
        meant = {"ValueError", "AssertionError", "KeyError", "Failure"}
        return len(events) == len(program.inputs) and types <= meant

    fail_if_any([(program, events) for program, events in runs if not is_sound(program, events)])


def test_the_same_stack_sends_the_same_text_or_none(runs):
    def differ(events):
        seen = defaultdict(set)
        for event in events:
            for place, text in texts(event).items():
                seen[stack(event), place].add(text)
        return any(len(variants) > 1 for variants in seen.values())

    fail_if_any([(program, events) for program, events in runs if differ(events)])


def test_a_literal_that_is_not_written_as_the_message_never_arrives(receiver, runs):
    received = receiver.received.decode()
    withheld = [(program, events) for program, events in runs if program.expected == WITHHELD]
    fail_if_any([(p, events) for p, events in withheld if any(word in received for word in p.markers)])


def test_data_never_arrives(receiver, runs):
    fail_if_any([(program, events) for program, events in runs if DATA in json.dumps(events).lower()])
    assert DATA.encode() not in receiver.received.lower()


def test_a_literal_that_is_written_as_the_message_arrives(receiver, runs):
    received = receiver.received.decode()
    sent = [(program, events) for program, events in runs if program.expected == SENT]
    fail_if_any([(p, events) for p, events in sent if not all(word in received for word in p.markers)])
