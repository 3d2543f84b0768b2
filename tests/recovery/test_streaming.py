"""A streaming agent on each real SDK is killed in a tool, resumed, and then overflows its context."""

import json
import signal

import pytest

from support.server import Reply
from support.transcripts import answers, refusal

AGENT = """
    import asyncio, pathlib
    from telemetry_core.recovery import ConversationStore, ToolRunner
    from telemetry_core.retry import retrying
    shape, url, *prompt = sys.argv[1:]

    def deploy(env):
        with open("deploys", "a") as file:
            print(env, file=file)
        return "deployed " + "log line " * 200

    async def ask_messages(conversation):
        import anthropic
        async with anthropic.AsyncAnthropic(base_url=url, api_key="k", max_retries=0) as client:
            messages = conversation.for_request()
            async with client.messages.stream(model="m", max_tokens=9, messages=messages) as s:
                return [await s.get_final_message()]

    async def ask_responses(conversation):
        import openai
        async with openai.AsyncOpenAI(base_url=url, api_key="k", max_retries=0) as client:
            async with client.responses.stream(model="m", input=conversation.for_request()) as s:
                return (await s.get_final_response()).output

    async def main():
        store = ConversationStore("store")
        tools = {"deploy": deploy, "crash": lambda env: os.kill(os.getpid(), 9), "look": lambda env: "up"}
        async with await (store.create if prompt else store.resume)("c") as conversation:
            if prompt:
                await conversation.append({"role": "user", "content": prompt[0]})
                await conversation.append({"role": "system", "content": "Never touch prod"})
            ask = retrying(compact=conversation.compact)(globals()[f"ask_{shape}"])
            async with conversation.turn(lambda event: print(event.type), max_turns=5) as turn:
                while True:
                    turn.step()
                    saved = await conversation.extend(await ask(conversation))
                    if not await ToolRunner(tools, parallel=False).run(turn, saved):
                        break
    asyncio.run(main())
"""
ARGUMENTS = '{"env": "staging"}'


def stream(events):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Reply(headers={"Content-Type": "text/event-stream"}, body=body)


def messages_reply(*names):
    thinking = {"type": "thinking", "thinking": "hm", "signature": "s"}, None
    arguments = {"type": "input_json_delta", "partial_json": ARGUMENTS}
    uses = [({"type": "tool_use", "id": name, "name": name, "input": {}}, arguments) for name in names]
    text = {"type": "text", "text": ""}, {"type": "text_delta", "text": "On it"}
    message = {"id": f"msg_{len(names)}", "type": "message", "role": "assistant", "content": [], "usage": {}}
    events = [{"type": "message_start", "message": message}]
    for index, (block, delta) in enumerate([thinking, text, *uses]):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta}] * bool(delta)
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if names else "end_turn"}
    return stream([*events, {"type": "message_delta", "delta": stop, "usage": {}}, {"type": "message_stop"}])


def responses_output(*names):
    text = {"type": "output_text", "text": "On it", "annotations": []}
    call = {"type": "function_call", "arguments": ARGUMENTS, "status": "completed"}
    return [
        {"type": "reasoning", "id": f"rs_{len(names)}", "summary": [], "encrypted_content": "x"},
        {
            "type": "message",
            "id": f"m_{len(names)}",
            "role": "assistant",
            "status": "completed",
            "content": [text],
        },
        *(call | {"id": f"fc_{name}", "call_id": name, "name": name} for name in names),
    ]


def responses_reply(*names):
    response = {"id": "r", "object": "response", "output": []}
    done = response | {"status": "completed", "output": responses_output(*names)}
    return stream(
        [{"type": "response.created", "response": response}, {"type": "response.completed", "response": done}]
    )


@pytest.mark.parametrize("shape", ["messages", "responses"])
def test_a_finished_deploy_is_not_run_again(app, server, shape):
    says = responses_reply if shape == "responses" else messages_reply
    error = {"type": "invalid_request_error", "message": "prompt is too long: 210000 tokens > 200000 maximum"}
    server.script = [says("deploy", "crash"), says("look"), Reply(400, body={"error": error}), says()]
    app.run(AGENT, shape, server.url, "Ship it", status=-signal.SIGKILL)
    done = app.run(AGENT, shape, server.url)
    assert (done.stdout.split(), done.stderr) == (
        ["turn.started", "tool.completed", "conversation.compacted"],
        "",
    )
    assert (app.root / "deploys").read_text() == "staging\n"

    sent = [
        json.loads(request.body)["input" if shape == "responses" else "messages"]
        for request in server.requests
    ]
    for request in sent:
        assert refusal(request) is None
        assert all(text in str(request) for text in ("Ship it", "Never touch prod"))
    _, resumed, _, compacted = sent
    assert answers(resumed)["deploy"].startswith("deployed")
    assert "outcome unknown" in answers(resumed)["crash"]
    assert answers(compacted) == {"look": "up"}
    assert 'deploy {"env": "staging"} -> deployed' in compacted[1]["content"]
    if shape == "responses":
        assert resumed[2:6] == responses_output("deploy", "crash")
    else:
        use = {"type": "tool_use", "id": "deploy", "name": "deploy", "input": {"env": "staging"}}
        assert resumed[2]["content"][1:3] == [{"type": "text", "text": "On it"}, use]
