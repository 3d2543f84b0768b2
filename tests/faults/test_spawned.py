"""Spawned and forkserver workers get their parent's settings."""

import pytest

from support.app import PRELUDE

both_methods = pytest.mark.parametrize("method", ["spawn", "forkserver"])

RUN = """
    def run(target, *args):
        import multiprocessing
        worker = multiprocessing.get_context(sys.argv[1]).Process(target=target, args=args)
        worker.start()
        worker.join()
        return worker.exitcode
"""


@both_methods
def test_every_kind_of_worker_records_and_sends_with_no_recipe(app, server, method):
    app.send_to(server.dsn)
    source = """
    import logging
    def job(user):
        logging.error("bad row of %s", user)
    def crash(user):
        raise ValueError(f"no account for {user}")
    def nest(user):
        run(job, user)
    if __name__ == "__main__":
        before = dict(os.environ)
        configure(CONFIG)
        assert "multiprocessing" not in sys.modules
        import concurrent.futures, multiprocessing
        context, user = multiprocessing.get_context(sys.argv[1]), sys.argv[2]
        assert (run(crash, user), run(nest, user)) == (1, 0)
        with context.Pool(1) as pool:
            pool.map(job, [user])
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            pool.submit(job, user).result()
        assert dict(os.environ) == before
    """
    assert "telemetry-core:" not in app.run(RUN + source, method, "jane").stderr
    assert len({record["pid"] for record in app.records}) == len(app.records) == server.occurrences == 4
    assert b"no account for <*>" in server.received
    assert b"bad row of" in server.received
    assert b"jane" not in server.received


@both_methods
@pytest.mark.parametrize("where", ["import", "target"])
def test_a_worker_that_configures_itself_doubles_nothing_and_is_not_warned(app, server, method, where):
    app.send_to(server.dsn)
    source = """
    class Locked:
        def __init__(self): self.lock = threading.Lock()
        @hookimpl
        def telemetry_start(self): pass
    def job():
        if sys.argv[2] == "target":
            configure(CONFIG, plugins=[Locked()])
        log.info("working")
        log.error("job failed")
        os._exit(0)
    if sys.argv[2] == "import" or __name__ == "__main__":
        configure(CONFIG, plugins=[Locked()])
    if __name__ == "__main__":
        run(job)
    """
    assert app.run(RUN + source, method, where).stderr == ""
    assert (app.messages, server.occurrences) == (["working", "job failed"], 1)
    assert b"job failed" in server.received  # the script is trusted


def test_what_counts_is_the_pipeline_as_the_worker_starts(app):
    done = app.run("""
        import multiprocessing
        def job(text):
            log.error(text)
        if __name__ == "__main__":
            Process = multiprocessing.get_context("spawn").Process
            early = Process(target=job, args=["made before configure"])
            with configure(CONFIG):
                late = Process(target=job, args=["started after close"])
                early.start(), early.join()
            late.start(), late.join()
    """)
    assert app.messages == ["made before configure"]
    assert "no sink was configured" in done.stderr


VETO = """
    class Veto:
        def __init__(self, extra=None):
            self.extra = extra
        @hookimpl
        def telemetry_before_send(self, event):
            return None if "walrus" in event.message else event
    class Fragile:
        def __reduce__(self): return int, ("not in the worker",)
    def job():
        log.error("the walrus failed")
        log.error("job failed")
    if __name__ == "__main__":
        import veto
        plugin = {
            "object": Veto(), "module": veto, "lock": Veto(threading.Lock()), "fragile": Veto(Fragile())
        }[sys.argv[2]]
        configure(CONFIG, plugins=[plugin])
        log.error("parent failed")
        assert run(job) == 0
"""
VETO_MODULE = """
@hookimpl
def telemetry_before_send(event):
    return None if "walrus" in event.message else event
"""


@pytest.mark.parametrize("plugin", ["object", "module", "lock", "fragile"])
def test_a_worker_has_its_parents_plugins_or_sends_nothing(app, server, plugin):
    app.send_to(server.dsn)
    app.write("veto.py", PRELUDE + VETO_MODULE)
    done = app.run(RUN + VETO, "spawn", plugin)
    is_handed_on = plugin in ("object", "module")
    assert {"the walrus failed", "job failed"} <= set(app.messages)
    assert b"walrus" not in server.received
    assert server.occurrences == 1 + is_handed_on
    assert done.stderr.count("keeps its errors locally") == (not is_handed_on)


def test_a_worker_that_cannot_import_the_library_still_runs(app):
    app.write("broken/telemetry_core.py", "raise ImportError")
    done = app.python(
        "-c",
        "import multiprocessing, sys, telemetry_core\n"
        f"telemetry_core.configure({app.config!r})\n"
        "sys.path.insert(0, 'broken')\n"
        "multiprocessing.get_context('spawn').Process(target=print, args=['ran']).start()",
    )
    assert done.stdout == "ran\n"
    assert "a worker records nothing" in done.stderr


@pytest.mark.parametrize(
    ("method", "where"), [("spawn", "inherited"), ("forkserver", "inherited"), ("spawn", "import")]
)
def test_a_module_that_the_parent_wrote_sends_no_text_from_a_worker(app, server, method, where):
    app.send_to(server.dsn, packages=["__main__", "shipped", "generated"])
    app.write("shipped.py", "def fail(): raise ValueError('the till is closed')")
    source = """
    def job():
        import generated, shipped
        for module in generated, shipped:
            with boundary("job"):
                module.fail()
    if __name__ == "__main__":
        configure(CONFIG)
        with open("generated.py", "w") as file:
            file.write(f"def fail(): raise ValueError('{sys.argv[3]} has no account')")
        time.sleep(0.3)
        run(job if sys.argv[2] == "inherited" else int)
    elif sys.argv[2] == "import" and os.path.exists("generated.py"):
        configure(CONFIG)
        job()
    """
    app.run(RUN + source, method, where, "jane")
    assert server.occurrences >= 2
    assert b"the till is closed" in server.received
    assert b"jane" not in server.received


def test_a_fork_server_sends_no_text_of_a_module_that_the_parent_wrote(app, server):
    app.send_to(server.dsn, packages=["shipped", "generated"])
    app.write("shipped.py", "def fail(): raise ValueError('the till is closed')")
    app.write("preloaded.py", PRELUDE + "configure(CONFIG)\nwith boundary('import'): import generated")
    source = """
    def job():
        import shipped
        shipped.fail()
    if __name__ == "__main__":
        import multiprocessing
        configure(CONFIG)
        with open("generated.py", "w") as file:
            file.write(f"raise ValueError('{sys.argv[2]} has no account')")
        time.sleep(0.3)
        multiprocessing.set_forkserver_preload(["preloaded"])
        run(job)
    """
    app.run(RUN + source, "forkserver", "jane")
    assert server.occurrences == 2
    assert b"the till is closed" in server.received
    assert b"jane" not in server.received
