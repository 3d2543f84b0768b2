"""How fast a full outbox drains to a receiver on loopback, in wall time.

PYTHONPATH=tests python benchmarks/sending.py
"""

import tempfile
import time

from support.server import Server
from telemetry_core import configure, log

EVENTS = 3000

for sink in ("sentry", "otel"):
    with Server() as server, tempfile.TemporaryDirectory() as directory:
        options = {"sentry": {"dsn": server.dsn}, "otel": {"endpoint": server.url}}
        config = {"directory": directory, "enable": [sink], "plugins": options, "max_repeats_per_minute": 0}
        with configure(config | {"remote": "ask"}):  # so that they wait
            for number in range(EVENTS):
                log.error(KeyError(number))
        start = time.perf_counter()
        with configure(config) as telemetry:
            assert telemetry.flush(120) and telemetry.stats()[sink].sent == EVENTS
            print(f"{sink}: {EVENTS / (time.perf_counter() - start):,.0f} events a second")
