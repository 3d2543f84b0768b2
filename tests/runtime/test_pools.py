"""An error that comes back from a process pool is reported by where it failed in the worker."""

import re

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

def grouped(user):
    try:
        int(user)
    except ValueError as error:
        raise ExceptionGroup("division by zero", [error])

def huge(user):
    try:
        check(user * 500_000)
    except ValueError as error:
        raise ValueError(f"cannot bill: {error}") from error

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


def test_a_traceback_that_a_message_quotes_is_passed_over(run):
    assert [in_jobs(safe) for safe in run("quoting", "quoting_in_a_note")] == [
        ["quoting"],
        ["quoting_in_a_note"],
    ]


def test_code_that_was_made_from_data_is_named_only_in_the_log(run, app):
    (safe,) = run("generated")
    assert [frame["function"] for frame in safe["exception"]["frames"][-2:]] == ["generated", "<other>"]
    assert safe["exception"]["message"] is None
    assert app.records[0]["exception"]["frames"][-1] == {"path": "jane.py", "function": "jane", "line": 1}


def test_the_frames_of_a_cause_never_stand_in_for_the_errors_own(run):
    sent = run("grouped", "huge")
    assert [(in_jobs(safe), safe["exception"]["message"]) for safe in sent] == [([], None)] * 2


STEPS = """
def fail(text):
    raise ValueError(text)

def unreached_key(u): return {}[u] > {}["jane"]
def unreached_attribute(u): return getattr(None, u), None.jane()
def unreached_argument(u): return fail(u) or fail("jane")
def key_in_a_call(u): return float({}["price"])
def first_of_two_keys(u): return {}["a"]["b"]
def asserted(u): assert len(u) == 1, f"too long a name: {u}"
def in_an_assert(u): assert int(u) == 1, "not one"

def unreached_assertion(u):
    assert 1 in map({}.__getitem__, [u]), "jane"

def in_a_loop(u):
    for _ in {"jane": map({}.__getitem__, [u])}["jane"]:
        pass

def imported(u):
    import no_such_module

def augmented(u):
    row = {}
    row["n"] += 1

def before_a_raise(u):
    if int(u) > 3: raise ValueError("too big")

def assigned(u):
    n = int(u)
    return n

def returned(u):
    return int(u)

def over_lines(u):
    raise ValueError(
        f"no account for {u}"
    )

def misspelt(user):
    try:
        {}[user]
    except KeyError:
        return usr

def chained_and_noted(u):
    try:
        {}[u]
    except KeyError:
        error = ValueError(f"no account for {u}")
        error.add_note("row 3")
        raise error

def recursive(u, left=50):
    if left:
        return recursive(u, left - 1)
    fail(f"too deep for {u}")
"""
BOTH_WAYS = """
    from concurrent.futures import ProcessPoolExecutor
    import steps

    if __name__ == "__main__":
        with configure(CONFIG | {"packages": ["steps", "__main__"]}), ProcessPoolExecutor(1) as pool:
            for name in sys.argv[2:]:
                with boundary("here"):
                    getattr(steps, name)(sys.argv[1])
                with boundary("there"):
                    pool.submit(getattr(steps, name), sys.argv[1]).result()
"""
NAMES = re.findall(r"^def (?!fail)(\w+)", STEPS, re.MULTILINE)


def test_the_title_and_the_last_frame_are_those_of_the_same_error_without_a_pool(app):
    app.write("steps.py", STEPS)
    assert app.run(BOTH_WAYS, "jane", *NAMES).stderr == ""
    sent = [record["safe"]["exception"] for record in app.records]
    told = [(exception["message"], exception["frames"][-1]) for exception in sent]
    assert dict(zip(NAMES, told[1::2], strict=True)) == dict(zip(NAMES, told[::2], strict=True))
    assert told[7][0] == "'price'"
    assert not any("jane" in (message or "") for message, _ in told)


def test_where_only_the_line_is_known_there_is_no_title_and_lines_stay_apart(app):
    app.write("steps.py", "def two(u):\n    if u == 'a': {}[u] > {}['a']\n    {}[u] > {}['b']\n")
    for data in "ab":
        app.run(BOTH_WAYS, data, "two", env={"PYTHONNODEBUGRANGES": "1", "PYTHONDONTWRITEBYTECODE": "1"})
    sent = [record["safe"] for record in app.records[1::2]]
    told = [(safe["exception"]["message"], safe["exception"]["frames"][-1]["line"]) for safe in sent]
    assert told == [(None, 2), (None, 3)]
    assert sent[0]["fingerprint"] != sent[1]["fingerprint"]


def test_the_host_gets_no_warning_about_the_workers_source(app):
    app.write("steps.py", 'import re\ndef matched(u):\n    return re.match("\\d+", u).group(0)\n')
    app.python("-W", "ignore", "-c", "import steps")  # so that the next run finds it compiled
    source = """
        import warnings
        from concurrent.futures import ProcessPoolExecutor
        import steps

        if __name__ == "__main__":
            configure(CONFIG | {"packages": ["steps", "__main__"]})
            with ProcessPoolExecutor(1, None, warnings.simplefilter, ["ignore"]) as pool:
                error = pool.submit(steps.matched, "jane").exception()
            warnings.simplefilter("always")
            log.error(error)
    """
    assert app.run(source).stderr == ""
    assert app.records[0]["safe"]["exception"]["frames"][-1]["function"] == "matched"
