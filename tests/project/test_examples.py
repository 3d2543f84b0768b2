import json
import sqlite3
import sys
from contextlib import closing

from support import ROOT
from support.tools import pip

EXAMPLES = ROOT / "examples"


def test_the_sqlite_sink(app):
    app.python(EXAMPLES / "sqlite_sink.py", "events.db")
    with closing(sqlite3.connect(app.root / "events.db")) as db:
        assert db.execute("SELECT message, fields, error FROM events ORDER BY time").fetchall() == [
            ("importing", '{"file": "contacts.csv"}', None),
            ("import failed", '{"row": 7}', "invalid literal for int() with base 10: 'Jane'"),
        ]


def test_the_webhook_sink(app, server):
    app.python(EXAMPLES / "webhook_sink.py", server.url)
    (event,) = json.loads(server.requests[0].body)
    assert (event["exception"]["type"], event["fields"]) == ("LookupError", {"attempt": 2})
    assert b"jane" not in server.received


def test_the_packaged_plugin_is_enabled_by_config_alone(app):
    pip(sys.executable, "install", "--no-deps", "--target", app.root / "site", EXAMPLES / "packaged_plugin")
    app.env["PYTHONPATH"] = str(app.root / "site")
    source = "configure(CONFIG); log.info('hello')"
    assert app.run(source).stderr == ""
    app.config |= {"enable": ["echo"], "plugins": {"echo": {"prefix": "myapp"}}}
    assert app.run(source).stderr == "myapp info: hello\n"
