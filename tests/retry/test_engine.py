import asyncio
import math
import random
from datetime import timedelta

import pytest

from telemetry_core import Safe
from telemetry_core._base.backoff import retry_after
from telemetry_core.errors import (
    AbortError,
    ApiError,
    FallbackTriggered,
    InvalidOptions,
    PlatformRequestFailed,
)
from telemetry_core.recovery import Conversation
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
        lambda: retrying()(None),
        lambda: with_retry(stream),
        lambda: with_retry("a result"),
        lambda: with_retry(print, {"attempts": 2}),
        lambda: TokenSource("a token"),
        lambda: TokenSource(str, str),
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


@pytest.mark.parametrize("chooser", ["server", "predicate"])
def test_a_wait_that_we_did_not_choose_stays_on_the_machine(seen, chooser):
    errors = [status(429), status(429), status(400)]
    for error in errors:
        error.detail = {"retryAfterMs": 47_125} if chooser == "server" else {}
    on = (lambda error: error.status == 429 and 47.125) if chooser == "predicate" else None
    with pytest.raises(PlatformRequestFailed):
        retrying(on=on, unattended=True)(failing(*errors))()
    assert [event.fields["wait"] for event in seen.events[:2]] == [47.125, 17.125]
    (sent,) = seen.safe_events
    assert "wait" not in sent.fields
    assert [crumb.fields for crumb in sent.breadcrumbs[-2:]] == [
        {"attempt": 2, "status": 429, "code": None},
        {},
    ]


def test_a_number_that_is_no_http_status_stays_on_the_machine(seen):
    with pytest.raises(PlatformRequestFailed):
        retrying(attempts=2)(failing(status(90210), status(90210)))()
    (sent,) = seen.safe_events
    assert seen.events[-1].fields["status"] == 90210
    assert (sent.fields["attempt"], sent.breadcrumbs[-1].fields["attempt"]) == (2, 1)
    assert "status" not in sent.fields | sent.breadcrumbs[-1].fields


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


async def async_helper(*args):
    pass


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "attempts": [0, 2.5, "3", None, True, math.nan],
        "deadline": [-1, "60", None, math.nan, timedelta(seconds=1)],
        "max_delay": [-1, None],
        "token_floor": [-1, "9"],
        "min_tokens": [None],
        "on": [KeyboardInterrupt, int, [KeyError], (KeyError, "x"), KeyError(), async_helper],
        "idempotent": ["false"],
        "background": ["no"],
        "unattended": ["0"],
        "targets": ["ab", b"ab", 3, None],
        "tokens": ["a token", str],
        "compact": [True],
        "notify": [[]],
    }.items(),
)
def test_a_bad_value_is_refused_at_once_and_by_name(name, values):
    for value in values:
        with pytest.raises(InvalidOptions, match=f"^{name} must be"):
            retrying(**{name: value})


@pytest.mark.parametrize(
    "options", [{"compact": async_helper}, {"notify": async_helper}, {"tokens": TokenSource(async_helper)}]
)
def test_an_async_helper_of_a_sync_function_is_refused(options):
    with pytest.raises(InvalidOptions, match="async def"):
        retrying(**options)(failing())
    function = failing(status(413))
    might_have_been_async = retrying(**{"compact": list} | options)(lambda: function())
    with pytest.raises(InvalidOptions, match="async def"):
        might_have_been_async()


def test_a_new_token_and_a_compaction_use_up_no_attempt_and_lengthen_no_wait(clock):
    class Conversation:
        compactions = 0

        async def compact(self):
            await asyncio.sleep(0)
            self.compactions += 1

    conversation, fresh = Conversation(), iter("abc")
    policy = RetryPolicy(tokens=TokenSource(lambda: next(fresh)), compact=conversation.compact)
    *notices, done = drain(failing(status(401), status(500), status(500), status(413), status(401)), policy)
    assert [(n.attempt, n.upcoming, n.limit) for n in notices] == [
        (1, 1, 3), (2, 2, 3), (3, 3, 3), (4, 3, 3), (5, 3, 3),
    ]  # fmt: skip
    assert (done.value, conversation.compactions) == ("done", 1)
    assert 0.5 <= clock.sleeps[0] <= 0.625 < 1 <= clock.sleeps[1] <= 1.25


def test_a_lowered_max_tokens_that_still_overflows_is_compacted_and_then_forgotten():
    overflow = PlatformRequestFailed("input and max_tokens exceed the limit: 188059 + 20000 > 200000", 400)
    function = failing(overflow, overflow)
    retrying(compact=list)(function)()
    assert [attempt.max_tokens for attempt in function.attempts] == [None, 10_941, None]


def attempts_made(error, **options):
    function = failing(*[error] * 9)
    with pytest.raises(type(error)):
        retrying(**options)(function)()
    return len(function.attempts)


@pytest.mark.parametrize("on", [LookupError, (OSError, KeyError), lambda error: isinstance(error, KeyError)])
def test_on_selects_what_is_retried_in_place_of_the_usual(on):
    assert attempts_made(KeyError(), on=on) == 3
    assert attempts_made(KeyError(), on=on, targets=["a", "b"]) == 6
    assert attempts_made(ValueError(), on=on) == attempts_made(status(503), on=on) == 1


def test_on_can_vouch_for_a_timeout_or_rule_it_out():
    assert attempts_made(TimeoutError()) == attempts_made(TimeoutError(), on=KeyError, idempotent=True) == 1
    assert attempts_made(TimeoutError(), on=TimeoutError) == 3


@pytest.mark.parametrize(
    "error",
    [
        AbortError(),
        status(401, "token_expired"),
        status(429, "quota_exceeded"),
        status(429, "plan_concurrency_exceeded"),
        status(400, "context_window_exceeded"),
        ApiError("result_unknown"),
        ApiError("upstream_unavailable", retry_action="same-request", request_id="another key"),
    ],
    ids=str,
)
def test_on_does_not_repeat_what_must_not_be_repeated(error):
    assert attempts_made(error, on=Exception) == 1


def test_a_predicate_can_set_the_wait_but_not_shorten_the_servers(clock):
    throttled = status(429)
    throttled.detail = {"retryAfterMs": 9000}
    waits = iter([2.5, timedelta(seconds=4), 0.0, 1.0])
    retrying(on=lambda error: next(waits), attempts=5)(failing(*[KeyError()] * 3, throttled))()
    assert clock.sleeps == [2.5, 4, 9]


@pytest.mark.parametrize("option", ["on", "compact"])
def test_a_helper_that_fails_does_not_hide_the_first_error(option):
    error = status(413 if option == "compact" else 503)
    with pytest.raises(ZeroDivisionError) as raised:
        retrying(**{option: lambda *args: 1 / 0})(failing(error))()
    assert raised.value.__context__ is error


def test_an_async_notify_is_awaited_before_the_wait(clock):
    heard, function = [], failing(status(503), FallbackTriggered())

    async def notify(notice):
        await asyncio.sleep(0)
        heard.append((type(notice), len(clock.sleeps)))

    @retrying(notify=notify, targets=["a", "b"])
    async def work():
        return function()

    assert (asyncio.run(work()), heard) == ("done", [(Waiting, 0), (Switched, 1)])


def test_notices_give_the_wait_and_the_attempt_and_no_advice():
    throttled, notices = status(429), []
    throttled.detail = {"retryAfterMs": 45_000}
    function = failing(status(529), status(402), throttled)
    retrying(targets=["a", "b"], unattended=True, notify=notices.append)(function)()
    assert [str(notice) for notice in notices] == [
        "The service is overloaded. Trying again in 0.6 s (attempt 2 of 3).",
        "Your credit is too low. Switching to a fallback.",
        "Too many requests were made. Trying again in 45 s (attempt 2).",
        "Still waiting. Trying again in 15 s.",
    ]
    wording = {"REPEATED_OVERLOAD": "Busy.", "RETRYING": "{attempt}/{limit} in {seconds}"}
    assert notices[0].text(wording) == "Busy. 2/3 in 0.6"


def test_a_turn_can_hear_of_a_switch():
    conversation = Conversation()

    async def in_a_turn():
        async with conversation.turn() as turn:
            retrying(targets=[Safe("a"), "b"])(failing(status(503), status(402)))()
        return turn.events

    _, switched = asyncio.run(in_a_turn())
    assert (switched.source, switched.target, switched.reason) == ("a", "b", "top_up")
    assert (switched.attempts, switched.failures) == (2, ("back_off", "top_up"))
