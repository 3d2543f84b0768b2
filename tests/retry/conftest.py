import pytest

from telemetry_core.testing import FakeClock, capture


@pytest.fixture(autouse=True)
def clock():
    with FakeClock() as fake:
        yield fake


@pytest.fixture(autouse=True)
def seen():
    with capture("samples") as captured:
        yield captured
