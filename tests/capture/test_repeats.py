"""A repeat of a failure is only its shape and its messages. Nothing may tell it from a first occurrence."""

import json

import pytest

FAILURES = """
    from telemetry_core._capture import chains, router
    from telemetry_core.hooks import hookimpl

    def plain(name):
        raise RuntimeError(f"no account for {name}")

    def caused(name):
        try:
            int(name)
        except ValueError as error:
            raise RuntimeError(f"cannot bill {name}") from error

    def while_handling(name):
        try:
            plain(name)
        except RuntimeError:
            raise LookupError(f"100% of {name} is lost")

    def hidden(name):
        try:
            plain(name)
        except RuntimeError:
            raise LookupError(f"nobody is called {name}") from None

    def linked_in_two_ways(name):
        try:
            plain(name)
        except RuntimeError as error:
            outer = LookupError(f"nobody is called {name}")
            outer.__cause__ = error if name == "john" else None
            raise outer

    def in_two_wordings(name):
        int(name, 99 if name == "john" else 10)

    def sometimes_noted(name):
        error = RuntimeError(f"no account for {name}")
        if name == "john":
            error.add_note("twice")
        raise error

    def sometimes_with_facts(name):
        plain("the one with facts" if name == "john" else name)

    class Facts:
        @hookimpl
        def telemetry_facts(self, exception):
            return {"rare": Safe(True)} if "with facts" in str(exception) else None

    def sometimes_with_a_password(name):
        plain("https://john:hunter2@example.com" if name == "john" else name)

    def sometimes_not_text(name):
        raise RuntimeError([name] if name == "john" else name)

    def sometimes_empty(name):
        raise RuntimeError(f"{'' if name == 'john' else name}")

    def in_a_cycle(name):
        error = RuntimeError(f"no account for {name}")
        error.__cause__ = error
        raise error

    configure(CONFIG | {"packages": ["__main__"], "version": "1"}, plugins=[Facts()])
    deliver, without_a_tree = router.deliver, []

    def watched(call):
        deliver(call)
        without_a_tree.append(call.event.chain.tree is None)

    router.deliver = watched
    for name in ("jane", "joan", "john"):
        if sys.argv[2] == "afresh":
            chains._shapes.clear()
        try:
            globals()[sys.argv[1]](name)
        except Exception as error:
            if name == "joan":
                log.error(error)
            else:
                log.error("billing failed", exc=error)
    print(*without_a_tree[1:])
"""


def without_what_differs_between_runs(pairs):
    return [(key, value) for key, value in pairs if key not in ("id", "timestamp", "session_id", "pid")]


@pytest.mark.parametrize(
    ("failure", "spared_a_tree"),
    [
        ("plain", "True True"),
        ("caused", "True True"),
        ("while_handling", "True True"),
        ("hidden", "True True"),
        ("linked_in_two_ways", "True False"),
        ("in_two_wordings", "True False"),
        ("sometimes_noted", "True False"),
        ("sometimes_with_facts", "True False"),
        ("sometimes_with_a_password", "True False"),
        ("sometimes_not_text", "False False"),
        ("sometimes_empty", "False False"),
        ("in_a_cycle", "False False"),
    ],
)
def test_a_repeat_gives_the_line_of_a_first_occurrence(app, failure, spared_a_tree):
    assert app.run(FAILURES, failure, "repeated").stdout == f"{spared_a_tree}\n"
    assert app.run(FAILURES, failure, "afresh").stdout == "False False\n"
    lines = [json.loads(line, object_pairs_hook=without_what_differs_between_runs) for line in app.lines]
    assert len(lines) == 6
    assert lines[:3] == lines[3:]
    assert "joan" in json.dumps(app.records[1]["exception"])
    assert not any(name in json.dumps(r["safe"]) for r in app.records for name in ("joan", "john"))


STRICTER_SPLITTER = """
    from telemetry_plugins.redaction import Redaction

    def withholding(ask):
        return lambda info, event: None if "private" in event.fields else ask(info, event)

    class Delegating:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def exception_message(self, exception, event):
            return withholding(self.inner.exception_message)(exception, event)

    def patched(inner):
        inner.exception_message = withholding(inner.exception_message)
        return inner

    def subclassed(inner):
        class Base:
            def __getattr__(self, name):
                return getattr(inner, name)

            def exception_message(self, exception, event):
                return inner.exception_message(exception, event)

            def usual_message(self, site):
                return inner.usual_message(site)

        class Stricter(Base):
            def exception_message(self, exception, event):
                return withholding(super().exception_message)(exception, event)

        return Stricter()

    class Plugin:
        built_in = Redaction()

        @hookimpl
        def telemetry_splitter(self, config):
            return globals()[sys.argv[1]](self.built_in.telemetry_splitter(config))

    configure(CONFIG | {"packages": ["__main__"], "disable": ["splitter"]}, plugins=[Plugin()])
    for fields in ({"private": True}, {"private": True}, {}):
        try:
            raise RuntimeError(f"no account for {os.getpid()}")
        except RuntimeError as error:
            log.error(error, **fields)
"""


@pytest.mark.parametrize("how", ["Delegating", "patched", "subclassed"])
def test_a_splitter_built_on_another_is_asked_about_repeats_too(app, how):
    app.run(STRICTER_SPLITTER, how)
    sent = [record["safe"]["exception"].get("message") for record in app.records]
    assert sent == [None, None, "no account for <*>"]


def test_an_exception_that_changes_during_the_snapshot_leaves_no_wrong_shape(app):
    """The changes stand for another thread, which raises the same exception elsewhere."""
    app.run("""
        from telemetry_core._capture import chains

        def here():
            raise RuntimeError("it failed here")

        def there():
            raise RuntimeError("it failed there")

        def caught(function):
            try:
                function()
            except RuntimeError as error:
                return error

        def disturbed(error):
            own, error.__traceback__ = error.__traceback__, caught(there).__traceback__
            try:
                return snapshot(error)
            finally:
                error.__traceback__ = own

        configure(CONFIG)
        snapshot, chains.snapshot_exception = chains.snapshot_exception, disturbed
        log.error(caught(here))
        chains.snapshot_exception = snapshot
        log.error(caught(here))
    """)
    assert [record["exception"]["frames"][-1]["function"] for record in app.records] == ["there", "here"]


def test_a_warning_that_adds_nothing_does_not_keep_its_exception_alive(app):
    result = app.run("""
        import weakref

        class Failure(Exception):
            pass

        def from_a_server(event):
            event.handled, event.logger = False, "server"

        configure(CONFIG | {"remote_level": "warning"})
        error = Failure("no account")
        log.emit("error", error, error, {}, sys._getframe(), log.unhandled)
        log.emit("warning", error, error, {}, sys._getframe(), from_a_server)
        is_alive = weakref.ref(error)
        del error
        print(is_alive())
    """)
    assert (result.stdout, app.messages) == ("None\n", ["no account"])
