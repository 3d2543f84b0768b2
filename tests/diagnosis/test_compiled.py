"""Errors that libraries make in compiled code, or out of the stack's sight, keep their complaint."""

import json
import random

import pytest

from corpus.compiled_errors import CASES, echoed_by_duckdb, echoed_by_sqlite, raised_by_the_app
from telemetry_core import log
from telemetry_core.testing import capture

SEED = 20261231
NAMES = ["Jane Okafor", "Minh Tran", "New York", "Acme Holdings Ltd", "12 High Street", "type 2 diabetes"]
# Sentences that start as error messages do, since those are the ones that could select a constant.
STARTS = ["Could not find", "Unable to reach", "Failed to pay", "The order of", "Expected a call from", "No"]
STARTS += ["Invalid card for", "Cannot deliver to", "Table for", "Please ask", "Out of office:", "File on"]
ENDS = ["", ".", " today", " is not valid", " does not exist", ", see the notes", ": out of range"]


def ordinary(rng):
    name = rng.choice(NAMES)
    sentence = f"{rng.choice(STARTS)} {name}{rng.choice(ENDS)}"
    return rng.choice([name, name.lower().replace(" ", ".") + "@example.com", sentence, sentence])


@pytest.fixture
def sent():
    with capture("corpus") as seen:

        def of(action, text):
            try:
                action(text)
            except Exception as error:
                log.error(error)
            event = seen.events.pop().safe
            payload = json.dumps(event.to_dict()).lower().replace(".", " ")
            assert not [name for name in NAMES if name.lower() in payload]
            return event.exception.message

        yield of


@pytest.mark.parametrize("complaint", CASES)
def test_the_complaint_arrives_whatever_the_data(sent, complaint):
    rng = random.Random(SEED)
    messages = {sent(CASES[complaint], ordinary(rng)) for _ in range(40)}
    assert len(messages) == 1, messages
    assert messages.pop().startswith(complaint)


def test_ordinary_data_that_is_the_whole_message_selects_no_constant(sent):
    rng = random.Random(SEED)
    selected = {text: sent(echoed_by_duckdb, text) for text in (ordinary(rng) for _ in range(500))}
    assert {text: message for text, message in selected.items() if message} == {}
    # The control, and the limit that the docs state: data that copies a constant does select it.
    assert (
        sent(echoed_by_duckdb, "NOT NULL constraint failed: Minh Tran") == "NOT NULL constraint failed: <*>"
    )


def test_the_apps_own_raise_is_not_matched_against_a_binary(sent):
    assert sent(raised_by_the_app, "gather indices are out of bounds") == "<text>"


def test_a_library_that_is_no_suspect_is_not_read(sent):
    assert "gather" not in sent(echoed_by_sqlite, "gather indices are out of bounds")


def test_a_message_from_a_table_of_the_class(app):
    source = """
        import django.conf, django.forms
        from telemetry_core.testing import capture
        django.conf.settings.configure(USE_I18N=False)
        with capture("__main__") as seen, boundary("form"):
            django.forms.ChoiceField().clean(sys.argv[1])
        print(seen.safe_events[0].exception.message)
    """
    assert app.run(source, NAMES[0]).stdout.startswith("Select a valid choice. <*> is not one")
