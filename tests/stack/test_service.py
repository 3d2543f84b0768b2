"""The example service, under gunicorn and a Celery worker: from the receiver's ids to the full records."""

import json
import shutil

import httpx

from support import ROOT, wait_for
from support.app import finish
from support.broker import redis_url
from support.server import free_port, is_listening

CUSTOMER = "zq81walrus@example.com"


def test_a_failed_request_and_a_failed_task_lead_to_their_records_in_stdout(app, server):
    shutil.copytree(ROOT / "examples/service", app.root, dirs_exist_ok=True)
    port, captured = free_port(), app.root / "stdout"
    with (
        redis_url(app.root) as broker,
        open(captured, "a") as stdout,
        open(app.root / "stderr", "a") as stderr,
    ):
        options = {"env": {"SHOP_DSN": server.dsn, "SHOP_BROKER": broker}, "stdout": stdout, "stderr": stderr}
        quick = "--concurrency", 1, "--without-mingle", "--without-gossip"
        processes = [
            app.spawn("-m", "gunicorn", "shop.wsgi", "--bind", f"127.0.0.1:{port}", **options),
            app.spawn("-m", "celery", "-A", "shop.celery", "worker", *quick, **options),
        ]
        try:
            wait_for(lambda: is_listening(port))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}/customers/", timeout=60) as client:
                assert client.get("ada@example.com/balance").json() == {"balance": 120}
                assert client.get(f"{CUSTOMER}/balance").status_code == 500
                task_id = client.post(f"{CUSTOMER}/receipt").json()["task"]
            wait_for(lambda: server.occurrences >= 2, 60)
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                finish(process, None)

    request, task = sorted(server.events, key=lambda event: event["transaction_info"]["source"])
    assert [(e["transaction"], e["exception"]["values"][-1]["value"]) for e in (request, task)] == [
        ("/customers/<str:email>/balance", "no account for <*>"),
        ("shop.tasks.send_receipt", "the mail server refused <*>"),
    ]
    assert b"zq81walrus" not in server.received

    shutil.rmtree(app.root / "xdg")  # the pods are gone, and only their output is left

    def show(event, *flags):
        with open(captured) as stdin:
            return app.cli("show", event["event_id"], "--dir", "-", *flags, stdin=stdin).stdout

    assert f"LookupError: no account for {CUSTOMER}" in show(request)
    record = json.loads(show(task, "--json"))["record"]
    assert record["exception"]["message"] == f"the mail server refused {CUSTOMER}"
    assert record["task"] == {"name": "shop.tasks.send_receipt", "id": task_id, "retries": 2}
