"""Django and its REST framework on a real PostgreSQL, in a process of their own."""

import json
from pathlib import Path

from support.facts import DATA
from support.postgres import postgres
from support.server import free_port

PROGRAM = """
    import json, django
    from django.conf import settings
    from telemetry_core.testing import capture

    database = {"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "USER": "postgres"}
    ports = zip(("default", "down"), sys.argv[1:])
    databases = {name: database | {"NAME": "postgres", "PORT": port} for name, port in ports}
    settings.configure(INSTALLED_APPS=["samples.store"], DATABASES=databases)
    django.setup()
    from samples.store.failures import DATA, FAILURES, set_up

    set_up()
    with capture("samples") as seen:
        for fail in FAILURES.values():
            with boundary("job"):
                fail()
    seen.assert_private(DATA)
    print(json.dumps({name: e.exception.message for name, e in zip(FAILURES, seen.safe_events, strict=True)}))
"""
TITLES = {
    "duplicate": (
        "unique violation (23505), table store_customer, column email, constraint store_customer_email_key"
    ),
    "null": "not null violation (23502), table store_customer, column email",
    "check": "check violation (23514), table store_customer, constraint customer_was_born",
    "foreign key": "foreign key violation (23503), table store_invoice, column customer_id",
    "no table": "undefined table (42P01), table store_coupon",
    "computed table": "undefined table (42P01)",
    "generated table": "undefined table (42P01)",
    "added column": "not null violation (23502), table store_customer",
    "refused": "[Errno 111] Connection refused",
    "no row": "Customer matching query does not exist.",
    "two rows": "get() returned more than one Customer -- it returned <*>!",
    "no related row": "model Customer",
    "generated row": "<*> matching query does not exist.",
    "full_clean": "invalid Customer: invalid, null in age, email",
    "serializer": "invalid CustomerSerializer: invalid, required in age, email",
    "many": "invalid CustomerSerializer: unique in email",
    "nested": "invalid BatchSerializer: invalid, required in customers.email, limits.*",
    "own code": "invalid BatchSerializer: custom",
}


def test_the_title_has_the_complaint_and_the_declared_names(app):
    with postgres() as server:
        env = {"DATA": DATA, "PYTHONPATH": str(Path(__file__).parents[1])}
        result = app.run(PROGRAM, server.port, free_port(), env=env)
    assert json.loads(result.stdout) == TITLES
    assert not result.stderr
