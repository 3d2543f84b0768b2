"""A Django service on PostgreSQL fails in 30 ways, and someone on call has only Bugsink.

With SCREENSHOTS=some/name.png, the issue list is saved there, and an issue's page as some/name-issue.png.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest
import requests

from support import wait_for
from support.app import App
from support.bugsink import bugsink
from support.postgres import postgres
from support.server import Reply, Server, free_port, is_listening
from support.tools import unavailable

SECRET_KEY = "signing-key-Vq83hTz1"


class Person(NamedTuple):
    name: str
    email: str
    phone: str
    address: str
    card: str
    money: str


PEOPLE = [
    Person("Marisol", "mquintero@clinic.example", "+34655501234", "Calle Zurbano", "4929123456781", "731.57"),
    Person("Tadashi", "okonogi@lawfirm.example", "+81905550987", "Kagurazaka", "5425233430109", "86420.19"),
]
PRIVATE = [SECRET_KEY, *(part for person in PEOPLE for value in person for part in value.split("@"))]


class Failure(NamedTuple):
    path: str
    form: dict | str
    kept: str
    """Part of the local record, which shows that the service failed in the way that was meant."""
    partner: Reply | None = None


def failures(person, number):
    """Those that share a path differ only in the data, as they would in production."""
    name, email, phone, address, card, money = person
    new = {"name": name, "email": f"new.{email}", "phone": f"{phone}1"}
    order = {"customer": number, "address": address, "quantity": 1}
    parcel, payment = {"recipient": name, "parcels": 1}, {"card": card, "amount": money}
    down, rate = Reply(503, body=name), Reply(body={"price": 5})
    declined, in_yen = {"approved": False, "reason": name}, {"approved": True, "currency": "JPY"}
    return {
        "duplicate email": Failure("customers", new | {"email": email}, "one_account_per_email"),
        "duplicate phone": Failure("customers", new | {"phone": phone}, "one_account_per_phone"),
        "null name": Failure("customers", new | {"name": None}, "null value in column"),
        "long name": Failure("customers", new | {"name": name * 9}, "value too long"),
        "invalid email": Failure("invitations", new | {"email": name}, "Enter a valid email"),
        "blank phone": Failure("invitations", new | {"phone": ""}, "cannot be blank"),
        "unknown field": Failure("invitations", new | {card: name}, "unexpected keyword"),
        "no customer": Failure(f"customers/old.{email}", {}, "Customer matching query"),
        "protected customer": Failure(f"customers/{email}/close", {}, "ProtectedError"),
        "foreign key": Failure("orders", order | {"customer": int(card)}, "violates foreign key"),
        "check": Failure("orders", order | {"quantity": -number}, "violates check"),
        "overflow": Failure("orders", order | {"quantity": int(card)}, "integer out of range"),
        "not a number": Failure("orders", order | {"quantity": name}, "expected a number"),
        "malformed request": Failure("orders", f'{{"address": "{address}', "Unterminated string"),
        "no order": Failure("orders/track", {"address": f"{address} 2"}, "Order matching query"),
        "several orders": Failure("orders/track", {"address": address}, "returned more than one"),
        "bad date": Failure("orders/reschedule", {"day": phone}, "Invalid isoformat"),
        "missing table": Failure("reviews", {"text": name}, "UndefinedTable"),
        "first assert": Failure("refunds", {"amount": f"-{money}", "paid": money}, "AssertionError"),
        "second assert": Failure("refunds", {"amount": money, "paid": "1"}, "AssertionError"),
        "bad amount": Failure("refunds", {"amount": f"{money} EUR", "paid": money}, "InvalidOperation"),
        "declined": Failure("charges", payment, "was declined", Reply(body=declined)),
        "logged only": Failure("charges", payment, "wrong currency", Reply(body=in_yen)),
        "503": Failure("labels", parcel, "503 Server Error", down),
        "404": Failure("labels", parcel, "404 Client Error", Reply(404, body=name)),
        "reply is not JSON": Failure("labels", parcel, "Expecting value", Reply(body=f"<p>{name}")),
        "first key": Failure("labels", parcel, "'street'", Reply(body={"postcode": phone})),
        "second key": Failure("labels", parcel, "'postcode'", Reply(body={"street": address})),
        "outage in a task group": Failure("quotes", parcel, "503 Server Error", down),
        "bug in a task group": Failure("quotes", parcel | {"parcels": 0}, "ZeroDivisionError", rate),
    }


class Shift(NamedTuple):
    sentry: object
    received: bytes
    log: bytes
    records: dict
    """{failure: its local record for each person}"""


@pytest.fixture(scope="module")
def shift(tmp_path_factory):
    app, port = App(tmp_path_factory.mktemp("shop")), free_port()
    shutil.copytree(Path(__file__).with_name("service"), app.root, dirs_exist_ok=True)
    with (
        bugsink(tmp_path_factory.mktemp("bugsink")) as sentry,
        postgres() as database,
        Server() as tap,
        Server() as partner,
        requests.Session() as client,
    ):
        client.trust_env = False
        tap.answer = sentry.relay
        app.send_to(sentry.dsn.replace(sentry.url.removeprefix("http://"), f"127.0.0.1:{tap.port}"))
        app.config |= {"app": "shop", "version": "1.4.0", "enable": ["sentry", "django"]}
        app.write_config()
        app.env |= {
            "DJANGO_SETTINGS_MODULE": "shop.settings",
            "SHOP_SECRET_KEY": SECRET_KEY,
            "SHOP_DATABASE_PORT": str(database.port),
            "SHOP_PARTNER_URL": partner.url,
        }
        app.python("-m", "django", "migrate", "--run-syncdb")

        def post(path, form):
            body = form if isinstance(form, str) else json.dumps(form)
            return client.post(f"http://127.0.0.1:{port}/{path}", body, timeout=60)

        def errors():
            return [record for record in app.records if "safe" in record]

        serve = ("-m", "gunicorn", "-b", f"127.0.0.1:{port}", "--no-control-socket", "shop.wsgi")
        service, records = (
            app.spawn(*serve, stdout=subprocess.DEVNULL, stderr=sys.__stderr__),
            defaultdict(list),
        )
        try:
            wait_for(lambda: is_listening(port))
            for person in PEOPLE:
                number = post("customers", person._asdict()).json()["result"]
                for _ in range(1 + number):
                    order = {"customer": number, "address": person.address, "quantity": 1}
                    post("orders", order).raise_for_status()
                for name, failure in failures(person, number).items():
                    partner.answer, before = failure.partner, len(errors())
                    post(failure.path, failure.form)
                    [record] = wait_for(lambda before=before: errors()[before:])
                    assert failure.kept in json.dumps([record["message"], record.get("exception")]), name
                    records[name].append(record)
            wait_for(lambda: len(tap.events) >= len(errors()), 120)
        finally:
            service.terminate()
            service.wait()
        yield Shift(sentry, tap.received, b"\n".join(app.lines), records)


def test_thirty_failures_are_thirty_issues(shift):
    names = {record["id"]: name for name, records in shift.records.items() for record in records}
    issues = defaultdict(list)
    for event_id, (issue, _) in shift.sentry.stored().items():
        issues[issue].append(names[event_id])
    assert [set(held) for held in issues.values() if len(set(held)) > 1] == []
    assert sorted(issues.values()) == sorted([name, name] for name in shift.records)
    assert len(issues) == 30


def test_private_data_stays_in_the_log(shift):
    assert [text for text in PRIVATE if text.encode() in shift.received] == []
    # The controls: the data was in the errors, and the search can find what was sent.
    assert [text for text in PRIVATE if text.encode() not in shift.log] == [SECRET_KEY]
    assert b"was declined" in shift.received


def test_the_pages_in_a_browser(shift):
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if browser_path is None:
        unavailable("install chromium")
    from playwright.sync_api import sync_playwright

    issue, _ = shift.sentry.stored()[shift.records["duplicate email"][0]["id"]]
    picture = os.environ.get("SCREENSHOTS")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        shift.sentry.log_in(page)
        page.goto(f"{shift.sentry.url}/issues/1/")
        if picture:
            page.screenshot(path=picture, full_page=True)
        assert "card <*> was declined" in page.inner_text("body")
        page.goto(f"{shift.sentry.url}/issues/issue/{issue}/event/last/")
        page.evaluate("showInAppFrames()")
        if picture:
            page.screenshot(
                path=picture.removesuffix(".png") + "-issue.png", full_page=True, animations="disabled"
            )
        assert "register" in page.inner_text("body")
