import pytest

from telemetry_core import Safe, configure, log
from telemetry_core.errors import InvalidOptions
from telemetry_core.testing import capture


def test_capture_sets_a_running_pipeline_aside(app):
    with configure(app.config):
        with capture("app") as seen:
            log.info("inside")
            event_id = log.error("failed")
        log.info("outside")
    assert [event.message for event in seen.events] == ["inside", "failed"]
    assert [event.id for event in seen.safe_events] == [event_id]
    assert app.messages == ["outside"]


def test_assert_private_passes_for_what_stays_and_fails_for_what_leaves():
    with capture(config={"packages": ["app"], "safe_fields": ["user"]}) as seen:
        log.error(Safe('say "\u00e9"'), exc=KeyError("hunter2"), user="jane")
    seen.assert_private("hunter2")
    for text, where in [("jane", "fields.user"), ('"\u00e9"', "message")]:
        with pytest.raises(AssertionError, match=where):
            seen.assert_private(text)


def test_a_check_that_could_not_fail_is_refused():
    with capture("app") as seen, pytest.raises(AssertionError, match="proves nothing"):
        seen.assert_private("hunter2")
    with pytest.raises(InvalidOptions, match="packages"), capture():
        pass
