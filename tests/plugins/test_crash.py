import signal

import pytest


def test_crashes_of_threads_finalizers_and_the_main_thread_are_recorded_and_earlier_hooks_run(app):
    done = app.run(
        """
        sys.excepthook = lambda *args: print("earlier hook", args[1])
        configure(CONFIG)
        configure(CONFIG)
        def fail(text):
            raise ValueError(text)
        class Finalized:
            def __del__(self):
                fail("in del")
        thread = threading.Thread(target=fail, args=("in thread",))
        thread.start()
        thread.join()
        Finalized()
        fail("in main")
        """,
        status=1,
    )
    seen = [(r["level"], r["exception"]["message"], r["safe"]["handled"]) for r in app.records]
    assert seen == [("error", "in thread", False), ("error", "in del", False), ("critical", "in main", False)]
    assert done.stdout == "earlier hook in main\n"
    assert "ValueError: in thread" in done.stderr
    assert "ValueError: in del" in done.stderr


def test_exits_and_aborts_are_not_crashes_and_keep_their_status(app):
    app.run("configure(CONFIG); threading.Thread(target=sys.exit).start(); sys.exit(3)", status=3)
    app.run("configure(CONFIG); raise KeyboardInterrupt", status=-signal.SIGINT)
    assert app.records == []


def test_close_puts_the_hooks_back(app):
    done = app.run("""
        hooks = lambda: (sys.excepthook, threading.excepthook, sys.unraisablehook)
        before = hooks()
        with configure(CONFIG):
            print(hooks() == before)
        print(hooks() == before)
    """)
    assert done.stdout == "False\nTrue\n"


WORKER = """
    import multiprocessing, traceback
    method, where = sys.argv[1:]
    def job():
        if where == "target":
            configure(CONFIG)
        try:
            int("handled")
        except ValueError:
            traceback.print_exc(file=sys.stdout)
        raise KeyError("in worker")
    if where == "import":
        configure(CONFIG)
    if __name__ == "__main__":
        for target in (job, sys.exit):
            (worker := multiprocessing.get_context(method).Process(target=target)).start()
            worker.join()
            print(worker.exitcode, flush=True)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_process_that_crashes_is_recorded_once_and_prints_and_exits_as_before(app, method):
    plain = app.run(WORKER, method, "nowhere")
    for count, where in enumerate(["import", "target"], 1):
        done = app.run(WORKER, method, where)
        assert (done.stdout, done.stderr) == (plain.stdout, plain.stderr)
        seen = [(r["exception"]["type"], r["safe"]["handled"]) for r in app.records]
        assert seen == [("KeyError", False)] * count


def test_multiprocessing_is_not_imported_for_a_program_that_does_not_use_it(app):
    done = app.run("configure(CONFIG); os.fork() and os.wait(); print('multiprocessing' in sys.modules)")
    assert done.stdout == "False\nFalse\n"
