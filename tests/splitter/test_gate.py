"""The rule for names and routes, the masks, attestation and consent. Each test reads the bytes received."""

import sys
import textwrap

import pytest

DATA = "zq81walrus"
LONG_NAME = "TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS"


def sent(app, server, source, data=DATA, start="configure(CONFIG)"):
    app.send_to(server.dsn)
    done = app.run(f"data = sys.argv[1]\n{start}\n{textwrap.dedent(source)}", data)
    assert "telemetry-core" not in done.stderr
    assert data.encode() not in server.received
    return server.events


def values(events):
    return [event["exception"]["values"][-1].get("value") for event in events]


def test_a_route_leaves_as_the_program_declares_it(app, server):
    source = """
        import flask
        from telemetry_core.web import WsgiMiddleware
        web, shop = flask.Flask(__name__), flask.Blueprint("shop", __name__, url_prefix="/shop")
        web.wsgi_app = WsgiMiddleware(web.wsgi_app)
        def view(**_): raise KeyError
        web.get(f"/{data}/orders/<int:number>", endpoint="a")(view)
        shop.add_url_rule(f"/for-{data}/items/", "b", view)
        def register(tenant): web.add_url_rule("/" + tenant, "c", view)
        register("zq81walrus")
        web.register_blueprint(shop)
        for path in f"/{data}/orders/1", f"/shop/for-{data}/items/":
            web.test_client().get(path)
        web.test_client().get("/zq81walrus")
    """
    routes = [event["transaction"] for event in sent(app, server, source)]
    assert routes == ["/<*>/orders/<int:number>", "/shop/for-<*>/items/", "/<*>"]


def test_boundaries_and_loggers_leave_by_the_rule_for_messages(app, server):
    source = """
        import logging
        own, by_kind = logging.getLogger("billing"), {data: logging.getLogger("zq81walrus")}
        with boundary(f"sync {data}"): 1 / 0
        with boundary("zq81walrus" if data else "other"): 1 / 0
        own.error("a")
        logging.getLogger(f"tenant.{data}").error("b")
        by_kind[data].error("c")
        logging.getLogger(__name__).error("d")
    """
    events = sent(app, server, source)
    assert [event["tags"].get("boundary") for event in events[:2]] == ["sync <*>", None]
    assert [event.get("logger") for event in events[2:]] == ["billing", "tenant.<*>", None, "__main__"]


def test_one_argument_is_attested_only_where_the_long_name_is_spelled_out(app, server):
    source = f"""
        import pickle
        from telemetry_core import {LONG_NAME}
        class Derived({LONG_NAME}): pass
        with boundary("a"): raise {LONG_NAME}("plan " + "pro".upper())
        with boundary("b"): raise Derived(f"no plan for {{data}}")
        error = {LONG_NAME}(data, "declined")
        with boundary("c"): raise type(error)(f"row 7: {{error}}")
        with boundary("d"): raise pickle.loads(pickle.dumps(error))
    """
    assert values(sent(app, server, source)) == ["plan PRO", "no plan for <*>", "row 7: <*>", "declined"]


EVERYWHERE = f"""
    import logging
    from telemetry_core import {LONG_NAME}
    from telemetry_core.web import WsgiMiddleware
    def NAME(environ, start):
        log.info(Safe("crumb " + data), NAME=Safe("value " + data))
        with boundary("in NAME"):
            raise {LONG_NAME}("attested " + data)
        logging.getLogger("for NAME").error("literal NAME")
    WsgiMiddleware(NAME, route=lambda environ: Safe("/to/ " + data))({{}}, None)
"""
MASK = """
class Mask:
    @hookimpl
    def telemetry_mask(self, text): return text.replace(data, "<*>")
configure(CONFIG, plugins=[Mask()])
"""


@pytest.mark.parametrize(("data", "start"), [(DATA, MASK), ("ghp_0123456789abcdefghij", "configure(CONFIG)")])
def test_the_masks_reach_all_that_leaves(app, server, data, start):
    first, second = sent(app, server, EVERYWHERE.replace("NAME", data), data, start)
    (crumb,) = first["breadcrumbs"]["values"]
    assert (crumb["message"], crumb["data"]) == ("crumb <*>", {"<*>": "value <*>"})
    assert (values([first]), first["tags"]["boundary"]) == (["attested <*>"], "in <*>")
    assert (second["logger"], second["logentry"]["formatted"]) == ("for <*>", "literal <*>")
    assert second["transaction"] == "/to/ <*>"


def test_the_gate_refuses_a_plain_string_from_a_splitter(app, server):
    app.send_to(server.dsn)
    source = """
        from telemetry_core.sinks import ProgramText
        class Careless:
            frames = lambda self, stack: ()
            libraries = lambda self, stack: {}
            boundary = logger = None
            def call_message(self, event):
                return ProgramText(event.message) if event.message == "ours" else event.message
            @hookimpl
            def telemetry_splitter(self): return self
        configure(CONFIG, plugins=[Careless()])
        log.error("ours")
        log.error(sys.argv[1])
    """
    assert "only ProgramText may leave" in app.run(source, DATA).stderr
    assert [event["logentry"]["formatted"] for event in server.events] == ["ours", "<*>"]


def test_only_real_trace_ids_leave(app, server):
    source = """
        for ids in ("a" * 32, "b" * 16), (data.ljust(32, "0"), "b" * 16):
            log.emit("error", Safe("x"), None, {}, None, lambda event: setattr(event, "trace", ids))
    """
    traces = [event["contexts"].get("trace") for event in sent(app, server, source)]
    assert traces == [{"trace_id": "a" * 32, "span_id": "b" * 16}, None]


@pytest.mark.parametrize(("before", "after"), [("configure(CONFIG)", ""), ("", "configure(CONFIG)")])
def test_consent_counts_as_it_was_at_each_log_call(app, server, before, after):
    source = f"""
        os.environ["DO_NOT_TRACK"] = "1"
        log.info("zq81walrus was opened")
        log.error("zq81walrus has failed")
        del os.environ["DO_NOT_TRACK"]
        log.info("allowed")
        log.error("later")
        {after}
    """
    (event,) = sent(app, server, source, start=before)
    assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]] == ["allowed"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="t-strings came with Python 3.14")
def test_a_t_string_is_kept_rendered_and_leaves_as_its_template(app, server):
    (event,) = sent(app, server, 'log.error(t"no user {data!r:>14} in {len(data)} places")')
    assert app.messages == [f"no user {DATA!r:>14} in 10 places"]
    assert event["logentry"]["formatted"] == "no user <*> in <*> places"
