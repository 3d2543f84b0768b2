import asyncio
import math
import random

import pytest

from telemetry_core import Safe
from telemetry_core._remote.waits import retry_after
from telemetry_core.errors import AbortError, FallbackTriggered, InvalidOptions, PlatformRequestFailed
from telemetry_core.retry import (
    Done,
    Heartbeat,
    NotConnected,
    RetryPolicy,
    Switched,
    TokenSource,
    Waiting,
    current_attempt,
    retry_delay,
    retrying,
    with_retry,
)
from telemetry_core.testing import capture


def failing(*errors):
    """Raises each error in turn, and then returns. Its `attempts` are recorded."""

    def function(*args):
        function.attempts.append(current_attempt())
        if len(function.attempts) <= len(errors):
            raise errors[len(function.attempts) - 1]
        return "done"

    function.attempts = []
    return function


def status(number, code=None):
    return PlatformRequestFailed("the server said jane", number, code)


def drain(function, policy):
    async def collect():
        return [step async for step in with_retry(function, policy)]

    return asyncio.run(collect())


def test_delays_double_are_capped_and_never_overflow():
    chance = random.Random(1)
    for attempt in [*range(1, 40), *(chance.randrange(10**n) + 1 for n in range(2, 400, 7))]:
        ceiling = chance.uniform(0.1, 300)
        base = min(0.5 * 2 ** min(attempt - 1, 50), ceiling)
        assert base <= retry_delay(attempt, max_delay=ceiling, chance=chance.random) <= base * 1.25
    assert retry_delay(5, retry_after=77.5) == 77.5
    assert all(0.5 <= retry_delay(1, junk) <= 0.625 for junk in (-1, math.nan, math.inf, "soon"))


def test_retry_after_is_a_sane_number_or_nothing():
    chance, now = random.Random(2), 1_800_000_000
    for form in (
        "Fri, 15 Jan 2027 08:00:30 GMT",
        "Friday, 15-Jan-27 08:00:30 GMT",
        "Fri Jan 15 08:00:30 2027",
    ):
        assert retry_after({"Retry-After": form}, now) == 30
        for _ in range(1000):
            text = "".join(
                c if chance.random() < 0.9 else chance.choice(["", "9" * 30, "-", ":", "\0", "e"])
                for c in form
            )
            wait = retry_after({chance.choice(["Retry-After", "retry-after-ms"]): text}, now)
            assert wait is None or 0 <= wait < math.inf
    assert [retry_after({"retry-after": text}) for text in ("-1", "nan", "1e999", "")] == [None] * 4


@pytest.mark.parametrize(
    "error",
    [
        TypeError(),
        KeyError("forbidden"),
        FileNotFoundError(),
        StopIteration(),
        AbortError(),
        KeyboardInterrupt(),
    ],
)
def test_a_bug_or_an_abort_is_raised_at_once_and_not_logged(error, seen):
    function = failing(error)
    with pytest.raises(type(error)) as raised:
        retrying()(function)()
    assert (raised.value, len(function.attempts), seen.events) == (error, 1, [])


def test_cancellation_during_a_wait_is_not_retried():
    function = failing(*[status(503)] * 9)

    async def main():
        @retrying(attempts=9)
        async def work():
            function()

        task = asyncio.create_task(work())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main())
    assert len(function.attempts) == 1


def test_a_plain_function_that_returns_a_coroutine_runs_once_per_attempt():
    attempts = []

    async def finish():
        if len(attempts) == 1:
            raise status(503)

    asyncio.run(retrying()(lambda: attempts.append(current_attempt()) or finish())())
    assert [(attempt.number, attempt.key) for attempt in attempts] == [(n, attempts[0].key) for n in (1, 2)]


def test_misuse_is_refused():
    async def stream():
        yield

    for misuse in (
        lambda: retrying()(lambda: (yield)),
        lambda: retrying()(stream),
        lambda: retrying(print),
        lambda: retrying(attempts=0),
        lambda: retrying(targets="ab"),
        current_attempt,
    ):
        with pytest.raises(InvalidOptions):
            misuse()


def test_retries_are_warnings_and_giving_up_is_one_error_with_safe_fields_and_no_argument(seen):
    errors = [status(429, "rate_limited"), status(503, "jane"), status(503)]
    with pytest.raises(PlatformRequestFailed) as raised:
        retrying()(failing(*errors))("hunter2")
    assert raised.value is errors[-1]
    assert [event.level for event in seen.events] == ["warning", "warning", "error"]
    (sent,) = seen.safe_events
    assert (sent.message, sent.fields["attempt"], sent.fields["status"]) == ("giving up", 3, 503)
    crumbs = [crumb.fields for crumb in sent.breadcrumbs[-2:]]
    assert [(f["attempt"], f["status"], f["code"]) for f in crumbs] == [
        (1, 429, "rate_limited"),
        (2, 503, None),
    ]
    assert all(f["wait"] >= 0.5 for f in crumbs)
    seen.assert_private("jane")
    assert "hunter2" not in repr([event.fields for event in seen.events])


def test_a_switch_is_reported_and_the_call_learns_its_target():
    function = failing(*[status(529)] * 3, status(402), FallbackTriggered())
    with capture("samples", config={"remote_level": "warning"}) as seen:
        steps = drain(function, RetryPolicy(targets=[Safe("large"), "customer-model", "small", "last"]))
    assert [type(step) for step in steps] == [Waiting, Waiting, Switched, Switched, Switched, Done]
    assert (steps[2], steps[-1].value) == (Switched("large", "customer-model", "overloaded", None), "done")
    assert [a.target for a in function.attempts] == ["large"] * 3 + ["customer-model", "small", "last"]
    assert [a.number for a in function.attempts] == [1, 2, 3, 4, 5, 6]
    assert len({a.key for a in function.attempts}) == 1
    event = next(event for event in seen.events if event.message == "cost.provider.switched")
    assert event.fields == {
        "from": "large",
        "to": "customer-model",
        "reason": "overloaded",
        "attempts": 3,
        "failures": "overloaded, overloaded, overloaded",
    }
    assert set(event.safe.fields) == {"from", "reason", "attempts", "failures"}


def test_a_chains_backoff_stops_at_thirty_seconds(clock):
    retrying(targets=["a"], attempts=12, deadline=999)(failing(*[status(503)] * 11))()
    assert max(clock.sleeps) == 30


def test_six_unattended_hours_with_a_heartbeat_every_thirty_seconds(clock):
    notices = []
    function = failing(*(status(429 if n % 2 else 529) for n in range(10_000)))
    with pytest.raises(PlatformRequestFailed):
        retrying(unattended=True, notify=notices.append)(function)()
    waits = [notice.seconds for notice in notices if isinstance(notice, Waiting)]
    assert 6 * 3600 - 300 < sum(clock.sleeps) <= 6 * 3600
    assert (max(waits), max(clock.sleeps)) == (300, 30)
    assert sum(isinstance(notice, Heartbeat) for notice in notices) == sum(wait // 30 for wait in waits) > 700


def test_unattended_mode_extends_the_deadline_for_rate_limits_alone(clock):
    def asking_for(code, seconds):
        error = status(code)
        error.detail = {"retryAfterMs": seconds * 1000}
        return error

    with pytest.raises(PlatformRequestFailed):
        retrying(unattended=True)(failing(asking_for(503, 20_000)))()
    assert clock.sleeps == []
    retrying(unattended=True)(failing(asking_for(429, 3_000), asking_for(503, 7)))()
    assert sum(clock.sleeps) == 3_007


def test_a_misspelt_option_is_refused_by_name():
    with pytest.raises(InvalidOptions, match=r"'atempts'.*attempts"):
        retrying(atempts=3)


def test_an_expired_token_is_never_replayed_and_the_source_stays_failed_until_reconnected():
    fetched = iter(["a", "a", "b", "c"])

    async def fetch():
        return next(fetched)

    policy = RetryPolicy(tokens=TokenSource(fetch))
    function = failing(status(401, "token_expired"), status(401, "unauthorized"))
    with pytest.raises(PlatformRequestFailed):
        drain(function, policy)
    with pytest.raises(NotConnected):
        drain(function, policy)
    assert [attempt.token for attempt in function.attempts] == ["a", "b"]
    policy.tokens.reconnect()
    assert drain(function, policy) == [Done("done")]
    assert function.attempts[-1].token == "c"


def test_concurrent_calls_ask_for_one_new_token_between_them():
    asked = []

    async def fetch():
        asked.append(1)
        await asyncio.sleep(0)
        return f"new{len(asked)}"

    @retrying(tokens=TokenSource(fetch, "old"))
    async def request():
        token = current_attempt().token
        await asyncio.sleep(0)
        if token == "old":
            raise status(401, "token_expired")
        return token

    async def main():
        return await asyncio.gather(*(request() for _ in range(5)))

    assert asyncio.run(main()) == ["new1"] * 5
    assert asked == [1]
