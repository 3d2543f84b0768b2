"""One bug, one issue: what the fingerprint tells apart, and what it does not."""

import pytest


@pytest.fixture
def groups(app):
    """Run `JOBS`, and number their fingerprints in the order in which they first appear."""

    def run(source):
        app.write("jobs.py", source)
        app.run("""
            configure(CONFIG | {"packages": ["jobs", "__main__"]})
            from jobs import JOBS
            for job in JOBS:
                with boundary("job"):
                    job()
        """)
        found = [record["fingerprint"] for record in app.records if "fingerprint" in record]
        return [list(dict.fromkeys(found)).index(one) for one in found]

    app.env["PYTHONDONTWRITEBYTECODE"] = "1"
    return run


def test_the_statements_of_one_function_are_different_bugs(groups):
    assert groups("""
        from functools import partial
        def check(n):
            assert n != "a"
            assert n != "b"
            assert n > 0
            assert n < 10
        JOBS = [partial(check, n) for n in ("a", "b", 0, -5, 11)]
    """) == [0, 1, 2, 2, 3]


def test_an_edit_around_the_statement_changes_nothing(groups):
    groups("""
        def pay(amount=-1):
            if amount < 0:
                raise ValueError(f"cannot pay {amount}")
        JOBS = [pay]
    """)
    assert groups("""
        import os

        def pay(amount=-7):
            if amount > 100:
                raise ValueError(f"too much: {amount}")
            if amount < 0:
                raise ValueError(
                    f"cannot pay {amount}"
                )
        JOBS = [pay]
    """) == [0, 0]


def test_a_secret_in_the_statement_cannot_be_guessed_from_the_fingerprint(groups):
    source = "def check(pin=0):\n    assert pin in ({}, {})\nJOBS = [check]"
    for secrets in ('"hunter2"', 4711), ('"swordfish"', 950), ('"hunter2"', "int"):
        found = groups(source.format(*secrets))
    assert found == [0, 0, 1]


def test_the_callers_of_a_helper_are_different_bugs(groups):
    assert groups("""
        def number(text): return int(text)
        def price(): number("x")
        def weight(): number("x")
        JOBS = [price, weight, price]
    """) == [0, 1, 0]


def test_the_depth_of_a_recursion_plays_no_part(groups):
    assert groups("""
        from functools import partial
        def walk(n): return [walk(n - 1) for _ in "a"] if n else 1 / n
        def ping(n): return pong(n)
        def pong(n): return str(n) and ping(n)
        def start(n): return start(n - 1) if n else ping(n)
        JOBS = [partial(walk, n) for n in (0, 1, 200)] + [partial(start, n) for n in (0, 1, 2)]
    """) == [0, 0, 0, 1, 1, 1]


def test_recursions_in_other_code_are_told_apart_by_the_way_in(groups):
    assert groups("""
        import copy, functools, json
        def nested(wrap): return functools.reduce(lambda inner, _: wrap(inner), range(200_000), 0)
        lists, dicts = nested(lambda x: [x]), nested(lambda x: {"a": x})
        def export(): json.dumps(lists)
        def back_up(value): copy.deepcopy(value)
        def undo(): copy.deepcopy(lists)
        JOBS = [export, functools.partial(back_up, lists), functools.partial(back_up, dicts), undo]
    """) == [0, 1, 1, 2]


def test_the_order_of_nesting_in_the_data_plays_no_part(groups):
    assert groups("""
        from functools import partial
        def render(kinds): kinds[0](kinds[1:])
        def table(rest): render(rest)
        def quote(rest): render(rest)
        def text(rest): rest.strip()
        JOBS = [partial(render, kinds) for kinds in ([table, quote, text], [quote, table, text])]
    """) == [0, 0]


def test_combinations_of_bad_fields_are_one_bug(groups):
    assert groups("""
        import functools, pydantic
        class Row(pydantic.BaseModel):
            a: int
            b: int
            c: int
        def load(keys): Row(**dict.fromkeys(keys, 1))
        JOBS = [functools.partial(load, keys) for keys in ("ab", "bc", "a", "b", "")]
    """) == [0, 1, 2, 2, 2]


def test_a_huge_body_is_not_read_but_its_bugs_stay_apart(groups, app):
    steps = "".join(f"    if n == {i}: raise ValueError(f'step {{n}} failed')\n" for i in range(6000))
    assert groups(f"def run(n):\n{steps}JOBS = [lambda n=n: run(n) for n in (1, 5999, 1)]") == [0, 1, 0]
    assert app.records[0]["safe"]["exception"]["message"] is None


def test_causes_and_members_count_but_not_their_number(groups):
    assert groups("""
        from functools import partial
        def caught(kind):
            try: raise kind("it broke")
            except Exception as error: return error
        def wrap(kind): raise RuntimeError("sync failed") from caught(kind)
        def group(*kinds): raise ExceptionGroup("several failed", [caught(kind) for kind in kinds])
        slow, bug = TimeoutError, TypeError
        JOBS = [partial(wrap, slow), partial(wrap, bug), partial(group, slow), partial(group, *[slow] * 40),
                partial(group, bug, slow), partial(group, *[slow] * 40, bug)]
    """) == [0, 1, 2, 2, 3, 3]


def test_facts_tell_kinds_of_failure_apart(groups):
    assert groups("""
        import subprocess
        from functools import partial
        def run(status): raise subprocess.CalledProcessError(status, "convert")
        JOBS = [partial(run, status) for status in (1, 127, 1)]
    """) == [0, 1, 0]


def test_without_an_app_frame_the_route_counts(app):
    app.write("foreign.py", "def view(environ, start_response): raise ValueError")
    app.run("""
        import foreign
        from telemetry_core.web import WsgiMiddleware
        configure(CONFIG)
        site = WsgiMiddleware(foreign.view, route=lambda environ: Safe(environ["PATH_INFO"]))
        for path in "/a", "/b", "/a":
            try: list(site({"REQUEST_METHOD": "GET", "PATH_INFO": path}, lambda *args: None))
            except ValueError: pass
    """)
    a, b, a_again = (record["fingerprint"] for record in app.records)
    assert a == a_again != b


def test_stacklevel_and_stack_info_are_honoured(app, server):
    app.send_to(server.dsn)
    app.run("""
        import logging
        configure(CONFIG)
        def report(**options): logging.getLogger("shop").error("a part is stuck", **options)
        def pump(**options): report(**options)
        def valve(**options): report(**options)
        for options in {}, {"stacklevel": 2}, {"stack_info": True}:
            pump(**options), valve(**options)
    """)
    found = [record["fingerprint"] for record in app.records]
    assert [found.index(one) for one in found] == [0, 0, 2, 3, 4, 5]
    stacks = {
        event["event_id"]: event["threads"]["values"][0]["stacktrace"]["frames"] for event in server.events
    }
    assert [[frame["function"] for frame in stacks[record["id"]]] for record in app.records[::2]] == [
        ["report"],
        ["pump"],
        ["<module>", "pump", "report"],
    ]
    assert "in pump" in app.records[4]["fields"]["stack_info"]


def test_a_helper_that_logs_no_words_is_told_apart_by_its_callers(groups):
    assert groups("""
        import os
        from telemetry_core import log
        def report(text): log.error(text)
        def pump(): report(os.getcwd())
        def valve(): report(os.getcwd())
        JOBS = [pump, valve, pump]
    """) == [0, 1, 0]
