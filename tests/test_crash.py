import signal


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
