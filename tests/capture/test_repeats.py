"""A repeat of a failure reuses earlier work. Nothing may tell it from a first occurrence."""

import json

import pytest

FAILURES = """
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

    for name in ("jane", "joan", "john"):
        if name == "jane" or sys.argv[2] == "afresh":
            configure(CONFIG | {"packages": ["__main__"], "version": "1"}, plugins=[Facts()])
        try:
            globals()[sys.argv[1]](name)
        except Exception as error:
            if name == "joan":
                log.error(error)
            else:
                log.error("billing failed", exc=error)
"""


def without_what_differs_between_runs(pairs):
    return [(key, value) for key, value in pairs if key not in ("id", "timestamp", "session_id", "pid")]


@pytest.mark.parametrize(
    "failure",
    [
        "plain",
        "caused",
        "while_handling",
        "hidden",
        "linked_in_two_ways",
        "in_two_wordings",
        "sometimes_noted",
        "sometimes_with_facts",
        "sometimes_with_a_password",
        "sometimes_not_text",
        "sometimes_empty",
        "in_a_cycle",
    ],
)
def test_a_repeat_gives_the_line_of_a_first_occurrence(app, failure):
    app.run(FAILURES, failure, "repeated")
    app.run(FAILURES, failure, "afresh")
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
