"""The example agent, on the real anthropic SDK, killed at many points."""

import json

import pytest

from support import ROOT
from support.server import Reply, Server
from support.transcripts import answers, refusal

SECRET = "zq81walrus"

# Forks spare each run the SDK's import time. A run is killed once its file has so many lines, a moment later.
HARNESS = """
    import asyncio, json, pathlib, random
    sys.path.insert(0, sys.argv[1])
    import agent, anthropic
    anthropic.Anthropic().messages
    def start(name, *prompt):
        if (pid := os.fork()) == 0:
            sys.stdout = open(os.devnull, "w")
            options = f"--id {name} --config telemetry.toml --model busy --model spare".split()
            os._exit(asyncio.run(agent.main(agent.parse([*options, *prompt]))))
        return pid
    chance = random.Random(5)
    for run in range(22):
        name, lines = f"c{run}", run % 11
        path = pathlib.Path("conversations", name, "conversation.jsonl")
        pid = start(name, f"read the note {sys.argv[2]}")
        while lines and not (path.exists() and path.read_bytes().count(b"\\n") >= lines):
            time.sleep(0.0005)
        time.sleep(chance.random() / 100 * (run >= 11))
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        saved = path.read_bytes().split(b"\\n")[1:-1] if path.exists() else []
        assert os.waitpid(start(name, *([] if saved else ["again"])), 0)[1] == 0
        final = path.read_bytes().splitlines()[1:]
        print(json.dumps([[json.loads(line) for line in found] for found in (saved, final)]))
    assert configure("telemetry.toml").flush(30)
"""


def model(request):
    body = json.loads(request.body)
    if problem := refusal(body["messages"]):
        return Reply(
            400, body={"type": "error", "error": {"type": "invalid_request_error", "message": problem}}
        )
    if body["model"] == "busy":
        error = {"type": "overloaded_error", "message": f"Overloaded by {SECRET}"}
        return Reply(529, {"Retry-After": "0"}, {"type": "error", "error": error})
    rounds = [
        [
            ("read_note", {"name": SECRET}),
            ("wait", {"seconds": 0.1}),
            ("read_note", {"name": f"no_{SECRET}"}),
        ],
        [("wait", {"seconds": SECRET}), (SECRET, {})],
    ]
    done = len(answers(body["messages"]))
    uses = {0: rounds[0], 3: rounds[1]}.get(done, [])
    content = [
        {"type": "tool_use", "id": f"t{done + n}", "name": t, "input": a} for n, (t, a) in enumerate(uses)
    ]
    message = {
        "id": f"msg_{done}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "usage": {},
    }
    return Reply(body=message | {"content": content or [{"type": "text", "text": f"It says {SECRET}."}]})


@pytest.fixture
def api(app, server):
    app.send_to(server.dsn, packages=["agent", "__main__"])
    app.write_config()
    app.write(f"notes/{SECRET}.txt", f"{SECRET} is ill")
    with Server() as running:
        running.answer = model
        app.env |= {"ANTHROPIC_BASE_URL": running.url, "ANTHROPIC_API_KEY": "test"}
        yield running


def test_an_undisturbed_run(app, api):
    done = app.python(ROOT / "examples/agent.py", "--id", "c", "--model", "busy", "--model", "spare", "hi")
    assert done.stdout.startswith(f"It says {SECRET}.\n! overloaded_error: The service is overloaded.")
    results = answers(json.loads(api.requests[-1].body)["messages"])
    assert results["t0"] == f"{SECRET} is ill"
    assert "`seconds` should be number, but is string" in results["t3"]


def test_killed_at_many_points_it_resumes_loses_nothing_and_leaks_nothing(app, server, api):
    runs = [json.loads(line) for line in app.run(HARNESS, ROOT / "examples", SECRET).stdout.splitlines()]
    assert len(runs) == 22
    for saved, final in runs:
        assert final[: len(saved)] == saved
        assert final[-1]["content"] == [{"type": "text", "text": f"It says {SECRET}."}]
    assert sum("outcome unknown" in json.dumps(final) for _, final in runs) >= 4
    assert {request.status for request in api.requests} == {200, 529}
    assert b"FileNotFoundError" in server.received
    assert SECRET.encode() not in server.received
