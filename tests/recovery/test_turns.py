import asyncio
import json
import subprocess
import threading

import pydantic
import pytest
from openai.types.chat import ChatCompletionMessage

from support import in_a_loop
from support.transcripts import answers, assistant, calls, refusal, user
from telemetry_core.errors import AbortError, InvalidOptions, PlatformRequestFailed, code_of
from telemetry_core.errors.messages import SAVE_FAILED
from telemetry_core.recovery import Conversation, ErrorResult, ProviderSwitched, ToolRunner, TurnView
from telemetry_core.retry import current_attempt, retrying
from telemetry_core.testing import FakeClock, capture


@pytest.fixture(autouse=True)
def seen():
    with capture("samples") as captured, FakeClock():
        yield captured


@in_a_loop
async def test_retries_are_notices_and_giving_up_is_the_last_error(seen):
    conversation, view = Conversation(), TurnView()
    async with conversation.turn(view.apply) as turn:

        @retrying(notify=turn.notice)
        async def ask():
            raise PlatformRequestFailed("jane", 429, "rate_limited")

        await ask()
    assert [(e.type, getattr(e, "recoverable", None)) for e in turn.events[1:]] == [
        ("turn.error", recoverable) for recoverable in (True, True, False)
    ]
    error = view.last_error
    assert (len(view.notices), error.scope, error.kind, code_of(error)) == (
        2,
        "model",
        "wait",
        "rate_limited",
    )
    assert view.notices[0].startswith("rate_limited: Too many requests were made. Trying again in ")
    assert view.notices[1].endswith(" s (attempt 3 of 3).")
    assert [e.id for e in seen.events if e.safe and not e.same_as] == [error.detail["event_id"]]
    async with conversation.turn(view.apply):
        assert view == TurnView()


@in_a_loop
async def test_a_bug_becomes_an_event_a_developers_code_is_not_shown_and_misuse_is_raised():
    conversation = Conversation()
    for error, scope in [
        (KeyError("jane"), "turn"),
        (PlatformRequestFailed("", 403, "plan_required"), "model"),
    ]:
        async with conversation.turn() as turn:
            raise error
        assert (turn.events[-1].scope, code_of(turn.events[-1])) == (scope, None)
    assert turn.events[-1].detail["code"] == "plan_required"
    with pytest.raises(InvalidOptions):
        async with conversation.turn():
            await conversation.append({})
    await conversation.idle()


def client_gone(event):
    if event.type == "turn.error":
        raise ConnectionResetError


@pytest.mark.parametrize(
    ("options", "action", "reason"),
    [
        ({"max_turns": 2}, lambda turn: None, "max_turns"),
        ({"budget": 1}, lambda turn: turn.spend(0.6), "budget_exceeded"),
        ({}, lambda turn: asyncio.get_running_loop().call_soon(turn.abort), "aborted_by_user"),
        ({}, lambda turn: turn.abort("aborted_by_hook"), "aborted_by_hook"),
        ({"on_event": client_gone}, lambda turn: turn.notice(TimeoutError()), "client_gone"),
    ],
)
@in_a_loop
async def test_an_abort_ends_the_turn_and_the_program_goes_on(options, action, reason, seen):
    steps = 0
    async with Conversation().turn(**options) as turn:
        for _ in range(9):
            turn.step()
            steps += 1
            action(turn)
            await asyncio.sleep(0)
    await asyncio.sleep(0)
    assert (turn.events[-1].type, turn.events[-1].reason, steps <= 2) == ("turn.aborted", reason, True)
    assert (asyncio.current_task().cancelling(), seen.safe_events) == (0, [])


@in_a_loop
async def test_cancellation_from_outside_is_reported_and_passes_on_and_the_transcript_stays_valid():
    conversation, view, started = Conversation(), TurnView(), asyncio.Event()

    async def run():
        started.set()
        await asyncio.sleep(99)

    async def work():
        async with conversation.turn(view.apply) as turn:
            await ToolRunner({"run": run}).run(turn, await conversation.append(calls("anthropic", "a")))

    task = asyncio.create_task(work())
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), view.aborted) == (True, "aborted_by_caller")
    await conversation.append(user("never mind"))
    assert refusal(conversation.for_request()) is None


class Typed(pydantic.BaseModel):
    n: int


def raising(error):
    def tool():
        raise error

    return tool


TOOLS = {
    "add": lambda a, b: {"sum": a + b},
    "typed": lambda n: n,
    "builds": lambda: Typed(),
    "exits": raising(SystemExit(2)),
    "exhausts": raising(StopIteration()),
    "cancels": raising(asyncio.CancelledError()),
    "slow": lambda: asyncio.sleep(99),
    "broken": raising(OSError("jane")),
    "shell": lambda: subprocess.run("echo no >&2; exit 2", shell=True, capture_output=True, check=True),
    "declines": lambda: ErrorResult("sold out", "sold_out"),
    "gateway": lambda: {"data": {"errorCode": "insufficient_balance"}},
    "delete": lambda: "deleted",
    "stop": raising(AbortError()),
}


async def run_tool(shape, name, arguments, **options):
    message = assistant([{"type": "tool_use", "id": "1", "name": name, "input": arguments}])
    if shape == "openai":
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        message = assistant(None, tool_calls=[{"id": "1", "function": {"name": name, "arguments": text}}])
    conversation, runner = (
        Conversation(),
        ToolRunner(TOOLS, validators={"typed": Typed.model_validate}, needs_permission=["delete"], **options),
    )
    async with conversation.turn() as turn:
        await runner.run(turn, await conversation.append(message))
    assert refusal(conversation.for_request()) is None
    return turn.events[1:], answers(conversation.for_request())["1"]


@pytest.mark.parametrize("shape", ["anthropic", "openai"])
@pytest.mark.parametrize(
    ("name", "arguments", "outcome", "said"),
    [
        ("add", {"a": 1, "b": 2}, (False, None), '{"sum": 3}'),
        ("declines", {}, (True, "sold_out"), "sold out"),
        ("gateway", {}, (True, "insufficient_balance"), "errorCode"),
        ("shell", {}, (True, None), "Exit code 2\\nno"),
        ("jane", {}, "unknown_tool", "Use one of: add"),
        ("add", {"a": 1}, "invalid_arguments", "missing a required argument: 'b'"),
        ("add", '{"a": ', "invalid_arguments", "invalid arguments"),
        ("typed", {"n": "jane"}, "invalid_arguments", "`n` should be integer, but is string"),
        ("slow", {}, "timeout", "ran out of time"),
        ("broken", {}, "exception", "OSError: jane"),
        ("builds", {}, "exception", "ValidationError"),
        ("exits", {}, "exception", "SystemExit(2)"),
        ("exhausts", {}, "exception", "StopIteration"),
        ("cancels", {}, "exception", "CancelledError"),
        ("delete", {}, "permission_denied", "denied"),
    ],
)
@in_a_loop
async def test_every_call_gets_a_result_and_an_event(shape, name, arguments, outcome, said, seen):
    (*_, event), content = await run_tool(shape, name, arguments, timeout=0.05 if name == "slow" else 30)
    assert said in content
    if event.type == "tool.completed":
        assert (event.is_error, event.code) == outcome
    else:
        assert event.error_type == json.loads(content)["error"]["type"] == outcome
        assert seen.events[-1].fields == {"tool": name, "error_type": outcome}
    assert "jane" not in repr(seen.safe_events)


@pytest.mark.parametrize(
    ("ask", "allow", "source"),
    [(None, False, "policy"), (lambda name, arguments: "no", False, "user"), (lambda *_: True, True, "user")],
)
@in_a_loop
async def test_permission(ask, allow, source):
    (decided, _), content = await run_tool("anthropic", "delete", {}, ask=ask)
    assert (decided.type, decided.allow, decided.source) == ("tool.permission.decided", allow, source)
    assert (content == "deleted") == allow
    with pytest.raises(InvalidOptions):
        ToolRunner(TOOLS, needs_permission=["delte"])


@in_a_loop
async def test_a_tool_can_abort_the_turn():
    events, content = await run_tool("openai", "stop", {})
    assert (events[-1].reason, "outcome unknown" in content) == ("aborted_by_user", True)


def call_of(name, **arguments):
    return assistant([{"type": "tool_use", "id": "a", "name": name, "input": arguments}])


@in_a_loop
async def test_a_tool_gets_the_values_that_its_validator_made():
    class Arguments(pydantic.BaseModel):
        dry_run: bool

    got, conversation = [], Conversation()
    for validate in (Arguments.model_validate, lambda arguments: {"dry_run": 0}, lambda arguments: None):
        runner = ToolRunner({"f": lambda dry_run: got.append(dry_run)}, validators={"f": validate})
        async with conversation.turn() as turn:
            await runner.run(turn, await conversation.append(call_of("f", dry_run="false")))
    assert list(map(repr, got)) == ["False", "0", "'false'"]


@in_a_loop
async def test_a_turn_that_its_own_task_aborted_starts_no_tool_and_can_still_be_interrupted():
    ran, conversation = [], Conversation()
    async with conversation.turn() as turn:
        turn.abort("client_gone")
        await ToolRunner({"f": lambda: ran.append("tool")}).run(turn, await conversation.append(call_of("f")))
    async with conversation.turn() as turn:
        turn.abort("client_gone")
        asyncio.get_running_loop().call_soon(turn.abort)
        await asyncio.sleep(5)
        ran.append("to the end")
    assert (ran, turn.events[-1].reason) == ([], "client_gone")


@in_a_loop
async def test_the_runner_takes_an_sdks_message_and_an_async_listener_is_refused():
    reply = ChatCompletionMessage.model_validate(calls("openai", "a"))
    conversation = Conversation()
    await conversation.append(reply)
    async with conversation.turn() as turn:
        await ToolRunner({"run": lambda: "ok"}).run(turn, reply)
    assert conversation.messages[-1]["content"] == "ok"
    with pytest.raises(InvalidOptions, match="not awaited"):
        conversation.turn(asyncio.Queue().put)


@in_a_loop
async def test_a_model_neither_drops_nor_adds_nor_renames_an_argument():
    class Arguments(pydantic.BaseModel):
        as_json: bool = pydantic.Field(alias="json")
        limit: int | None = None

    got, conversation = [], Conversation()
    runner = ToolRunner({"f": lambda **given: got.append(given)}, validators={"f": Arguments.model_validate})
    async with conversation.turn() as turn:
        await runner.run(turn, await conversation.append(call_of("f", json="no", dry_run=True)))
    assert got == [{"json": False, "dry_run": True}]


@pytest.mark.parametrize("in_a_thread", [False, True])
@in_a_loop
async def test_the_switch_to_a_fallback_is_an_event_of_the_turn_alone(in_a_thread):
    @retrying(targets=["large", "small"])
    def ask():
        if current_attempt().target == "large":
            raise PlatformRequestFailed("", 502, "upstream_error")

    view, loops = TurnView(), []
    async with Conversation().turn(
        lambda e: (view.apply(e), loops.append(asyncio.get_running_loop()))
    ) as turn:
        await asyncio.to_thread(ask) if in_a_thread else ask()
    ask()
    assert turn.events[1:] == [view.switched]
    assert view.switched == ProviderSwitched("large", "small", "upstream_error", 3, ("upstream_error",) * 3)
    assert loops == [asyncio.get_running_loop()] * 2


@in_a_loop
async def test_a_sync_tool_may_give_notice_and_abort_from_its_thread():
    conversation, threads = Conversation(), set()

    def run():
        turn.notice(TimeoutError())
        turn.abort()

    async with conversation.turn(lambda event: threads.add(threading.current_thread())) as turn:
        await ToolRunner({"run": run}).run(turn, await conversation.append(calls("openai", "a")))
        turn.step()
    types = [event.type for event in turn.events if event.type != "tool.completed"]
    assert (types, threads) == (["turn.started", "turn.error", "turn.aborted"], {threading.current_thread()})


@in_a_loop
async def test_only_a_known_scope_leaves(seen):
    async with Conversation().turn() as turn:
        turn.survive("jane", SAVE_FAILED, KeyError())
        turn.survive("save", SAVE_FAILED, OSError())
    assert [event.fields["scope"] for event in seen.safe_events] == ["other", "save"]
