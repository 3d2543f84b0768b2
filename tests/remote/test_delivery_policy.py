import pytest

from telemetry_core._remote import policy
from telemetry_core._remote.outbox import Entry
from telemetry_core._remote.policy import Outcome, Schedule
from telemetry_core.sinks import Rejected, RetryLater


@pytest.mark.parametrize(
    ("error", "size", "outcome"),
    [
        (Rejected(), 1, Outcome.DONE),
        (Rejected(), 2, Outcome.BATCH_REJECTED),
        (Rejected(count=1), 2, Outcome.DONE),
        (RetryLater(5), 1, Outcome.PAUSED),
        (RetryLater(), 1, Outcome.DOWN),
        (ConnectionError(), 1, Outcome.DOWN),
        (PermissionError(), 1, Outcome.REFUSED),
        (ValueError(), 1, Outcome.SOME_FAILED),
    ],
)
def test_what_an_answer_means(error, size, outcome):
    assert policy.meaning(error, size) is outcome


def test_backoff_grows_to_a_minute_and_a_new_event_cuts_it_short_unless_refused():
    schedule = Schedule()
    for _ in range(20):
        schedule = schedule.after_round(Outcome.DOWN, False, 1000)
    assert 1060 <= schedule.retry_at <= 1075
    assert (schedule.hurried().retry_at, schedule.hurried(at_once=True).retry_at) == (1001, 0)
    assert schedule.after_round(Outcome.DOWN, True, 2000).retry_at < 2001
    assert schedule.after_round(Outcome.REFUSED, False, 2000).hurried(at_once=True).retry_at == 2900


def test_a_pause_lasts_a_day_at_most_even_if_the_clock_is_set_back():
    state = {"paused_until": policy.pause_end(RetryLater(10**6), 500)}
    assert [policy.pause_left(state, now) for now in (500, 86_899, 86_901, 0)] == [86_400, 1, 0, 0]


def test_events_that_failed_go_last_and_the_blamed_go_alone():
    blamed, tried, new = Entry(1, "a", 1, tries=1, blamed=1), Entry(2, "b", 1, tries=1), Entry(3, "c", 1)
    assert list(policy.batches([blamed, tried, new], 10)) == [[new, tried], [blamed]]
