"""A run's first error loads the splitter, while signals arrive and other threads run."""

import pytest

HANDLERS = """
    from functools import partial

    class Limit(Exception):
        pass

    def plain(number, frame):
        raise Limit

    def resetting(number, frame):
        signal.signal(number, signal.SIG_DFL)
        raise Limit

    def resetting_any(*arguments):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        raise Limit

    class Object:
        def __call__(self, number, frame):
            del number, frame
            raise Limit

        def method(self, number, frame):
            resetting(number, frame)

    class WhileImporting:
        def find_spec(self, name, *rest):
            if name.startswith("telemetry_plugins.splitter."):
                sys.meta_path.remove(self)
                signal.raise_signal(signal.SIGALRM)

    class WhileCopying:
        def __repr__(self):
            signal.raise_signal(signal.SIGALRM)
"""


@pytest.mark.parametrize("moment", ["sys.meta_path.insert(0, WhileImporting())", "WhileCopying()"])
@pytest.mark.parametrize(
    "handler", ["plain", "resetting", "resetting_any", "Object()", "Object().method", "partial(Object())"]
)
def test_what_a_handler_raises_reaches_the_host(app, handler, moment):
    done = app.run(f"""{HANDLERS}
    configure(CONFIG)
    signal.signal(signal.SIGALRM, {handler})
    try:
        log.error("interrupted", value={moment})
    except Limit:
        print("stopped")
    log.error(f"no row {{sys.argv}}")
    """)
    assert (done.stdout, done.stderr) == ("stopped\n", "")
    assert app.records[-1]["safe"]["message"] == "no row <*>"


def test_a_fault_in_a_function_that_takes_its_callers_frame_is_no_signal(app):
    app.run("""
        def look(frame):
            raise ValueError
        class Broken:
            def __repr__(self):
                look(sys._getframe())
        configure(CONFIG)
        log.error("failed", value=Broken())
    """)
    assert "raised ValueError" in app.records[0]["fields"]["value"]


def test_threads_wait_for_a_slow_load_that_goes_on(app):
    app.run("""
        class Slow:
            left = 6
            def find_spec(self, name, *rest):
                if name.startswith("telemetry_plugins.splitter.") and self.left:
                    self.left -= 1
                    time.sleep(0.5)
        def fail():
            log.error(f"no row {sys.argv}")
        configure(CONFIG)
        sys.meta_path.insert(0, Slow())
        for _ in range(4):
            threading.Thread(target=fail).start()
    """)
    assert [record["safe"]["message"] for record in app.records] == ["no row <*>"] * 4
