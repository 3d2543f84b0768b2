"""`telemetry audit`, as a reviewer and a CI job use it."""

import pytest

SHOP = """
    import logging, sentry_sdk
    from telemetry_core import Safe as Fine, boundary, log
    from telemetry_core import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as Verified
    open("imported", "w")

    @app.get("/orders/<int:n>")
    @app.task(name="billing.charge")
    @sentry_sdk.monitor(monitor_slug="nightly")
    def pay(who, plan):
        log.info(f"billing {who}", plan=Fine(plan.name))
        logging.getLogger("till").error("no row %s", who)
        with boundary(f"sync {who}"), sentry_sdk.start_transaction(name="checkout"):
            sentry_sdk.capture_message(f"odd total for {who}")
            sentry_sdk.add_breadcrumb({"message": f"weighed {who}"})
            sentry_sdk.set_tag("tier", Fine(plan.tier))
            sentry_sdk.get_current_scope().fingerprint = ["payments", Fine(plan.kind)]
        if who["name"]:
            raise ValueError(NO_USER)
        if plan:
            raise Verified(who, plan.code)
        raise ValueError("refused sk-a1B2c3D4e5F6g7H8i9J0")
"""
CONFIG = 'packages = ["shop"]\nenable = ["sentry_sdk"]\nsafe_fields = ["region"]\n'


@pytest.fixture
def audit(app):
    app.write("src/shop/__init__.py", SHOP)
    app.write("shop.toml", CONFIG)
    return lambda *more, **options: app.cli("audit", "--config", "shop.toml", *more, **options)


def test_it_lists_each_kind_and_runs_nothing(app, audit):
    app.write("src/shop/broken.py", "def (")
    lines = audit().stdout.splitlines()
    expected = """\
setting safe_fields: "region"
secret shop: "refused <*>"
attested shop.pay: Fine(plan.kind)
attested shop.pay: Verified(who, plan.code)
attested shop.pay: plan=Fine(plan.name)
attested shop.pay: sentry_sdk.set_tag('tier', Fine(plan.tier))
unread shop.broken: "SyntaxError"
message shop: "billing <*>"
message shop: "no row <*>"
message shop: "odd total for <*>"
message shop: "weighed <*>"
route shop: "/orders/<int:n>"
task shop: "billing.charge"
logger shop: "till"
boundary shop: "sync <*>"
transaction shop: "checkout"
transaction shop: "nightly"
fingerprint shop: "payments, <*>"
key shop: "name"
wordless shop.pay: raise ValueError(<NO_USER>)""".splitlines()
    assert [line for line in lines if line in expected] == expected
    assert "a1B2" not in "".join(lines)
    assert [*app.root.rglob("imported"), *app.root.rglob("__pycache__")] == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("    import logging", "    # a remark\n\n    import logging", None),
        ("ValueError(NO_USER)", "ValueError(NO_PLAN)", None),
        ('logging.getLogger("till").error("no row %s", who)', "pass", None),
        ("billing {who}", "charging {who}", 'message shop: "charging <*>"'),
        ("plan.name", "who", "attested shop.pay: plan=Fine(who)"),
        ("def pay", "def refund", "attested shop.refund: plan=Fine(plan.name)"),
        ("if plan:", "if Fine(plan.kind):", "attested shop.pay: Fine(plan.kind)"),
        ('"region"', '"region", "email"', 'setting safe_fields: "email"'),
    ],
)
def test_the_check_fails_only_if_something_new_can_leave(app, audit, old, new, complaint):
    app.write("audit.txt", audit().stdout)
    app.write("src/shop/__init__.py", SHOP.replace(old, new))
    app.write("shop.toml", CONFIG.replace(old, new))
    output = audit("--check", "audit.txt", status=1 if complaint else 0).stdout
    assert (complaint or "Nothing new can leave.") in output.splitlines()


@pytest.mark.parametrize(
    ("package", "complaint"), [("shoop", "not found"), ("__main__", "path of the script")]
)
def test_code_that_is_not_found_is_an_error(app, audit, package, complaint):
    app.write("shop.toml", f'packages = ["shop", "{package}"]')
    assert complaint in audit(status=1).stderr


def test_a_script_is_read(app, audit):
    app.write("shop.toml", 'packages = ["__main__"]')
    assert 'message __main__.go: "no way"' in audit(app.write("go.py", 'raise OSError("no way")')).stdout


WITH_THE_SDK = """
    import sentry_sdk
    telemetry = configure(CONFIG)
    sentry_sdk.init(dsn=sys.argv[1])
    def note(text):
        sentry_sdk.capture_message(text, level="error")
    def work(who):
        sentry_sdk.get_current_scope().set_transaction_name(f"checkout of {who}")
        sentry_sdk.add_breadcrumb(message=f"weighed {who}")
        note(f"odd total for {who}")
    work("jane")
    assert telemetry.flush(30)
"""


def test_what_is_sent_through_sentry_sdk_is_listed(app, server):
    app.send_to(server.dsn, packages=["__main__"], enable=["sentry_sdk"])
    app.run(WITH_THE_SDK, server.dsn)
    listed = app.cli("audit", "--config", app.write_config(), "main.py").stdout
    for text in ("checkout of <*>", "weighed <*>", "odd total for <*>"):
        assert text.encode() in server.received
        assert f'"{text}"' in listed
