import asyncio
import gc
import threading
import weakref

import pytest

from support import ROOT
from telemetry_core import Safe, configure, log
from telemetry_core.testing import capture


def test_import_and_use_load_no_third_party_module_start_no_thread_and_touch_no_file(app):
    script = """
        import sys
        before = set(sys.modules)
        from telemetry_core import Safe, boundary, log
        guarded = boundary("c")(lambda: 1 / 0)
        seen = []
        watched = ("open", "os.", "import", "_thread")
        sys.addaudithook(lambda event, args: event.startswith(watched) and seen.append(event))
        with log.context(user="u"), boundary("b"):
            log.info("x https://u:p@h/?token=1", a=[1, object()], b=Safe(1))
            guarded()
            raise ValueError("x")
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(sorted(loaded - sys.stdlib_module_names), "threading" in loaded, seen)
    """
    assert app.python(app.write("bare.py", script)).stdout == "['telemetry_core'] False []\n"


def test_the_import_loads_none_of_the_slow_modules(app):
    script = f"""
        import sys
        sys.path.append({str(ROOT)!r})
        import telemetry_core
        print(sorted({{"collections", "enum", "functools", "re", "typing", "os"}} & set(sys.modules)))
    """
    assert app.python("-S", app.write("bare.py", script)).stdout == "['os']\n"


def test_the_queue_is_replayed_once_and_in_order_while_other_threads_log(app):
    app.run("""
        started = threading.Barrier(5)
        def work(name):
            for i in range(2000):
                if i == 500:
                    started.wait()
                log.info(name, i=i)
        threads = [threading.Thread(target=work, args=(str(n),)) for n in range(4)]
        sys.setswitchinterval(1e-5)
        import telemetry_core._runtime.lifecycle
        [t.start() for t in threads]
        started.wait()
        configure(CONFIG)
        [t.join() for t in threads]
    """)
    records = app.records
    for name in "0123":
        assert [r["fields"]["i"] for r in records if r["message"] == name] == list(range(2000))


def test_a_full_queue_gives_up_the_lowest_levels_first_and_says_how_many(app):
    done = app.run("""
        log.error("first")
        for i in range(3000):
            log.debug("noise")
        for i in range(10_004):
            log.info("line", i=i)
        print(configure(CONFIG).stats()["jsonl"].dropped)
    """)
    first, *lines, report = app.records
    assert first["message"] == "first"
    assert [r["fields"]["i"] for r in lines] == list(range(5, 10_004))
    assert report["fields"] == {"count": 5}
    assert done.stdout == "5\n"
    assert "5 events did not reach sink 'jsonl'" in done.stderr


def test_errors_go_to_stderr_at_exit_if_configure_never_runs(app):
    done = app.run("""
        log.info("routine")
        try:
            raise KeyError("lost\\x1b[2J")
        except KeyError as cause:
            log.error("it \\x1b[2J broke", exc=cause)
    """)
    assert "it \\x1b[2J broke" in done.stderr
    assert "KeyError" in done.stderr
    assert "routine" not in done.stderr
    assert "\x1b" not in done.stderr


def test_a_call_returns_the_id_and_a_disabled_level_returns_none(app):
    with configure(app.config):
        ids = [log.debug("x"), log.info("a {b} %s", message="m", level="l"), log.critical("c")]
    assert ids[0] is None
    assert [r["id"] for r in app.records] == ids[1:]
    assert all(len(bytes.fromhex(i)) == 16 for i in ids[1:])
    assert (app.records[0]["message"], app.records[0]["fields"]) == (
        "a {b} %s",
        {"message": "m", "level": "l"},
    )


def test_an_event_is_a_snapshot(app):
    items, error = [1], ValueError("before")
    log.error("x", exc=error, items=items)
    items.append(2)
    error.args = ("after",)
    configure(app.config).close()
    (record,) = app.records
    assert (record["fields"], record["exception"]["message"]) == ({"items": [1]}, "before")


class Local:
    pass


def log_failure_with_a_local():
    local = Local()
    try:
        raise ValueError
    except ValueError:
        log.exception("x", local=local)
    return weakref.ref(local)


def test_only_the_first_hundred_queued_errors_keep_their_frames_alive(app):
    references = [log_failure_with_a_local() for _ in range(105)]
    gc.collect()
    assert [ref() is not None for ref in references] == [True] * 100 + [False] * 5
    configure(app.config)
    references.append(log_failure_with_a_local())
    gc.collect()
    assert not any(ref() for ref in references)


def test_causes_contexts_notes_and_groups_are_kept():
    try:
        try:
            try:
                raise KeyError("context")
            except KeyError:
                raise OSError("cause")  # noqa: B904
        except OSError as cause:
            group = ExceptionGroup("group", [ValueError("a"), TypeError("b")])
            group.add_note("a note")
            raise group from cause
    except ExceptionGroup as error:
        with capture("app") as seen:
            log.error(error)
    info = seen.events[0].exception
    assert seen.events[0].message == "group (2 sub-exceptions)"
    assert info.notes == ("a note",)
    assert [member.type for member in info.members] == ["ValueError", "TypeError"]
    assert (info.cause.message, info.cause.context.type) == ("cause", "KeyError")
    assert info.frames[-1].function == "test_causes_contexts_notes_and_groups_are_kept"


def test_context_nests_and_keeps_threads_and_tasks_apart():
    async def task(name):
        with log.context(task=name):
            await asyncio.sleep(0)
            log.info(name)

    async def both():
        await asyncio.gather(task("a"), task("b"))

    def in_thread():
        with log.context(thread=True):
            entered.set()
            done.wait()

    entered, done = threading.Event(), threading.Event()
    with capture("app") as seen, log.context(request=1, task=None):
        threading.Thread(target=in_thread).start()
        entered.wait()
        asyncio.run(both())
        log.info("after", request=Safe(2))
        done.set()
    assert [event.fields for event in seen.events] == [
        {"request": 1, "task": "a"},
        {"request": 1, "task": "b"},
        {"request": 2, "task": None},
    ]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("GET https://bob:hunter2@host/a failed", "GET https://bob:***@host/a failed"),
        ("postgres://bob:p@ss@db/x and redis://:pw@r", "postgres://bob:***@db/x and redis://:***@r"),
        ("https://ghp_abc@host/repo.git", "https://***@host/repo.git"),
        ("url: /v1?q=1&api_key=abc==&page=2 (Caused", "url: /v1?q=1&api_key=***&page=2 (Caused"),
        ("'https://h/?X-Amz-Signature=f00&Token=b'", "'https://h/?X-Amz-Signature=***&Token=***'"),
        ("https://h/cb#access_token=abc", "https://h/cb#access_token=***"),
        ("https://h/users/a@b.c?monkey=1&key2=x", "https://h/users/a@b.c?monkey=1&key2=x"),
        ("what? the key=value pair", "what? the key=value pair"),
    ],
)
def test_url_credentials_are_masked_even_locally(text, masked):
    with capture("app") as seen:
        log.info(text, exc=ValueError(text), url=text, nested=[text])
    (event,) = seen.events
    assert (event.message, event.exception.message) == (masked, masked)
    assert event.fields == {"url": masked, "nested": [masked]}
