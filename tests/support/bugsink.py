"""A real Bugsink server on loopback, with its phone-home off."""

import contextlib
import json
import shutil
import subprocess
import urllib.error
import urllib.request

from . import wait_for
from .app import clean_environment
from .server import Reply, free_port
from .tools import tool

SETTINGS = """
import os
from bugsink.settings.default import *
HERE = os.path.dirname(os.path.abspath(__file__))
SECRET_KEY = "only-for-tests-" * 5
for name, database in DATABASES.items():
    database["NAME"] = f"{HERE}/{name}.sqlite3"
SNAPPEA = {"TASK_ALWAYS_EAGER": True}
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
BUGSINK = {
    "PHONEHOME": False,
    "BASE_URL": "http://127.0.0.1:" + os.environ["PORT"],
    "INGEST_STORE_BASE_DIR": HERE + "/ingest",
    "VALIDATE_ON_DIGEST": "strict",
}
"""

CREATE = """
from bsmain.models import AuthToken
from projects.models import Project
print(Project.objects.create(name="tests").sentry_key.hex, AuthToken.create_full_access().token)
"""

CREATE_USER = """
from django.contrib.auth import get_user_model
get_user_model().objects.create_superuser("on-call@example.com", password="only-for-tests")
"""

_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class Bugsink:
    def __init__(self, venv, site, port):
        self._venv, self._site = venv, site
        key, token = (site / "credentials").read_text().split()
        self.url, self._token = f"http://127.0.0.1:{port}", token
        self.dsn = f"http://{key}@127.0.0.1:{port}/1"

    def get(self, path):
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self._token}"})
        with _open(request, timeout=30) as reply:
            return reply.read()

    def relay(self, request):
        """The `answer` of a `Server` that stands in front of this one, to keep the bytes."""
        headers = {name: value for name, value in request.headers.items() if name.lower() == "x-sentry-auth"}
        try:
            with _open(
                urllib.request.Request(self.url + request.path, request.body, headers), timeout=60
            ) as reply:
                return Reply(reply.status, body=reply.read())
        except urllib.error.HTTPError as refusal:
            return Reply(refusal.code, body=refusal.read())

    def log_in(self, page):
        """Make a user, and log a playwright page in."""
        _manage(self._venv, self._site, "shell", "-c", CREATE_USER)
        page.goto(f"{self.url}/accounts/login/")
        page.fill("[name=username]", "on-call@example.com")
        page.fill("[name=password]", "only-for-tests")
        with page.expect_navigation():
            page.press("[name=password]", "Enter")

    def stored(self):
        """{event id: (issue id, the event as stored)}"""
        found = {}
        for issue in self._api("issues/?project=1")["results"]:
            for event in self._api(f"events/?issue={issue['id']}")["results"]:
                data = self._api(f"events/{event['id']}/")["data"]
                found[data["event_id"]] = issue["id"], data
        return found

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.get("/health/ready") is not None

    def _api(self, path):
        return json.loads(self.get(f"/api/canonical/0/{path}"))


@contextlib.contextmanager
def bugsink(directory):
    venv, port = tool("bugsink", "bugsink==2.6.2", then=_make_site), free_port()
    site = shutil.copytree(venv / "site", directory / "site")
    command = [venv / "bin/gunicorn", "-b", f"127.0.0.1:{port}", "--no-control-socket", "bugsink.wsgi"]
    with open(site / "server.log", "w") as output:
        process = subprocess.Popen(
            command, cwd=site, env=_environment(site, port), stdout=output, stderr=output
        )
    try:
        server = Bugsink(venv, site, port)
        wait_for(server.is_ready, 90)
        yield server
    finally:
        process.terminate()
        process.wait()


def _make_site(venv):
    site = venv / "site"
    site.mkdir()
    (site / "test_settings.py").write_text(SETTINGS)
    _manage(venv, site, "migrate")
    (site / "credentials").write_text(_manage(venv, site, "shell", "-c", CREATE).splitlines()[-1])


def _manage(venv, site, *args):
    command = [venv / "bin/bugsink-manage", *args, "-v0"]
    return subprocess.check_output(command, cwd=site, env=_environment(site, 1), text=True)


def _environment(site, port):
    settings = {"DJANGO_SETTINGS_MODULE": "test_settings", "PYTHONPATH": str(site), "PORT": str(port)}
    return clean_environment() | settings
