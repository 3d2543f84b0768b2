"""What each value of `variables` keeps and sends, in a real program."""

import pytest

SHOP = """
    import addon, json

    class Order:
        total = None

    def tax(order, customer, extra):
        return order.total * len(customer), order, extra

    def checkout(customer, extra=None):
        addon.run(tax, Order(), customer, extra)
"""
ADDON = """
    class Diagnosis(dict):
        pass

    def run(*addon_arguments):
        call(*addon_arguments)

    def call(step, *addon_arguments):
        step(*addon_arguments)
"""
PROGRAM = """
    import addon, shop
    configure(CONFIG, plugins=[{plugins}])
    for extra in {extras}:
        try:
            shop.checkout("jane", extra)
        except TypeError as error:
            log.error(error)
    print("telemetry_core._runtime.variables" in sys.modules)
"""


@pytest.fixture
def run(app, server):
    app.write("shop.py", SHOP)
    app.write("addon.py", ADDON)

    def run(extras="[None]", plugins="", **settings):
        app.send_to(server.dsn, packages=["shop"], **settings)
        return app.run(PROGRAM.format(extras=extras, plugins=plugins)).stdout.strip()

    return run


def kept(record):
    return {frame["function"]: frame.get("variables") for frame in record["exception"]["frames"]}


def sent(event):
    frames = event["exception"]["values"][-1]["stacktrace"]["frames"]
    return {frame["function"]: frame["vars"] for frame in frames if "vars" in frame}


def test_by_default_nothing_is_kept_or_even_loaded(app, run):
    assert run() == "False" and b"jane" not in app.lines[0]
    assert run(variables="local") == "True" and b"jane" in app.lines[1]


def test_local_values_are_shown_and_stay_here(app, server, run):
    run(variables="local", extras="['<script>']")
    assert kept(app.records[0])["tax"]["customer"] == "'jane'"
    assert sent(server.events[0]) == {} and b"jane" not in server.received and b"tax" in server.received
    assert "customer = 'jane'" in app.cli("show", app.records[0]["id"], "--dir", app.directory).stdout
    app.cli("report", "-o", "full.html", "--dir", app.directory)
    app.cli("report", "--safe", "-o", "safe.html", "--dir", app.directory)
    assert "extra = &#x27;&lt;script&gt;&#x27;" in (app.root / "full.html").read_text()
    assert "jane" not in (app.root / "safe.html").read_text()


def test_types_leave_for_the_apps_frames_alone(app, server, run):
    run(variables="types")
    assert sent(server.events[0]) == {
        "checkout": {"customer": "str", "extra": "NoneType"},
        "tax": {"order.total": "NoneType", "customer": "str", "order": "shop.Order", "extra": "NoneType"},
    }
    assert "addon_arguments" in kept(app.records[0])["call"]
    assert b"jane" not in server.received and b"addon_arguments" not in server.received
    assert "order: shop.Order" in app.cli("show", app.records[0]["id"], "--dir", app.directory).stdout


def test_a_trusted_librarys_variables_stay_here(app, server, run):
    run(variables="types", trusted_packages=["addon"])
    assert sent(server.events[0]).keys() == {"checkout", "tax"}
    assert b'"addon"' in server.received and "addon_arguments" in kept(app.records[0])["call"]


def test_a_type_is_named_only_if_trusted_code_defines_it(app, server, run):
    extras = (
        "addon.Diagnosis(), type('Jane', (shop.Order,), {'__module__': 'shop'})(), shop.json.JSONDecoder()"
    )
    run(variables="types", extras=extras)
    names = {sent(event)["tax"]["extra"] for event in server.events}
    assert names == {"dict", "shop.Order", "json.decoder.JSONDecoder"}
    assert [kept(record)["tax"]["extra"] for record in app.records[:2]] == ["Diagnosis()", "<Jane>"]


def test_types_do_not_change_the_fingerprint(server, run):
    run()
    run(variables="types", extras="1, 'one'")
    assert {sent(event).get("tax", {}).get("extra") for event in server.events} == {None, "int", "str"}
    assert len({event["fingerprint"][0] for event in server.events}) == 1


def test_a_plugins_mask_applies(app, run):
    mask = "hookimpl(lambda self, text: text.replace('jane', '<name>'))"
    run(variables="local", plugins=f"type('Names', (), {{'telemetry_mask': {mask}}})()")
    assert kept(app.records[0])["tax"]["customer"] == "'<name>'" and b"jane" not in app.lines[0]


def test_naming_a_type_runs_no_code_of_its_metaclass(app, server):
    app.send_to(server.dsn, variables="types")
    result = app.run("""
        class Meta(type):
            def __hash__(cls):
                print("hashed")
                return 1

        class Rows(list, metaclass=Meta):
            pass

        configure(CONFIG)
        rows = Rows()
        with boundary("first row"):
            rows[0]
    """)
    assert (result.stdout, sent(server.events[0])["<module>"]) == ("", {"rows": "list"})
