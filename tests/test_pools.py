"""An error that comes back from a process pool is reported by where it failed in the worker."""

import pytest

JOBS = r"""
import traceback

def price(user):
    return {"user": user}["price"]

def name(user):
    return {"user": user}["name"]

def check(user):
    raise ValueError(f"no account for {user}")

def total(user):
    raise ValueError(f"a bad total in the order of {user}")

def wrapped(user):
    try:
        price(user)
    except KeyError as error:
        raise RuntimeError(f"cannot bill {user}") from error

def noted(user):
    error = ValueError(f"no account for {user}")
    error.add_note(user)
    raise error

def printed(user):
    try:
        name(user)
    except KeyError:
        return "\n" + traceback.format_exc()

def quoting(user):
    raise RuntimeError(user + printed(user))

def quoting_in_a_note(user):
    error = RuntimeError()
    error.add_note(printed(user))
    raise error

def generated(user):
    exec(compile(f"def {user}(): raise ValueError('{user} has no account')\n{user}()", f"{user}.py", "exec"))
"""
MAIN = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    import jobs

    if __name__ == "__main__":
        kind, method, user, *names = sys.argv[1:]
        context = multiprocessing.get_context(method)
        with configure(CONFIG | {"packages": ["jobs", "__main__"]}) as telemetry:
            with context.Pool(1) if kind == "pool" else ProcessPoolExecutor(1, context) as pool:
                for name in names:
                    with boundary("job"):
                        list(pool.map(getattr(jobs, name), [user]))
            assert telemetry.flush(30)
"""


@pytest.fixture
def run(app, server):
    def run(*names, kind="executor", method="spawn"):
        app.write("jobs.py", JOBS)
        app.send_to(server.dsn)
        assert app.run(MAIN, kind, method, "jane", *names).stderr == ""
        assert len(server.events) == len(names)
        assert b"jane" not in server.received
        assert b"jane" in b"".join(app.lines)
        return [record["safe"] for record in app.records]

    return run


def in_jobs(safe):
    return [frame["function"] for frame in safe["exception"]["frames"] if frame["module"] == "jobs"]


@pytest.mark.parametrize(("kind", "method"), [("executor", "spawn"), ("pool", "spawn"), ("executor", "fork")])
def test_each_bug_has_its_own_title_frames_and_issue(run, server, kind, method):
    names = ["price", "name", "check", "total", "wrapped", "noted"]
    *sent, again = run(*names, "check", kind=kind, method=method)
    assert [safe["exception"]["message"] for safe in sent[:5]] == [
        "'price'",
        "'name'",
        "no account for <*>",
        "a bad total in the order of <*>",
        "cannot bill <*>",
    ]
    assert [in_jobs(safe) for safe in sent] == [[name] for name in names]
    assert len({safe["fingerprint"] for safe in sent}) == len(names)
    assert again["fingerprint"] == sent[2]["fingerprint"]
    assert b"cannot bill <*>" in server.received


def test_a_traceback_that_a_message_quotes_gives_no_frames(run):
    assert [in_jobs(safe) for safe in run("quoting", "quoting_in_a_note")] == [["quoting"], []]


def test_code_that_was_made_from_data_is_named_only_in_the_log(run, app):
    (safe,) = run("generated")
    assert [frame["function"] for frame in safe["exception"]["frames"][-2:]] == ["generated", "<other>"]
    assert safe["exception"]["message"] is None
    assert app.records[0]["exception"]["frames"][-1] == {"path": "jane.py", "function": "jane", "line": 1}
