import pytest

from support.app import App
from support.server import Server
from support.tools import overlay
from telemetry_core import log
from telemetry_core._capture.routing import router
from telemetry_core._runtime.lifecycle import current


@pytest.fixture
def app(tmp_path):
    program = App(tmp_path)
    yield program
    program.stop()


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(params=["3", "2"])
def sdk(request, app):
    if request.param == "2":
        app.env["PYTHONPATH"] = str(overlay("sentry-sdk-2", "sentry-sdk==2.*"))
    version = app.python("-c", "from importlib.metadata import version; print(version('sentry-sdk'))")
    assert version.stdout[0] == request.param


@pytest.fixture(autouse=True)
def _no_state_between_tests(monkeypatch, tmp_path):
    monkeypatch.delenv("DO_NOT_TRACK", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    with log.unit_of_work():
        yield
    if telemetry := current():
        telemetry.close(0)
    while router.backlog.pop():
        pass
