"""CPU time of telemetry-core and its peers, interleaved in one run, under default settings.

    PYTHONPATH=tests python benchmarks/speed.py

Each measurement is a fresh process, and each tool's fastest round counts, since noise only adds time.
A round is valid only if every event reached the file or the server.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from support.server import Server
from telemetry_core import configure, log

ROUNDS = 21
LOGGERS = [name for name in ("logging", "loguru", "structlog", "picologging") if find_spec(name)]
OURS = "telemetry-core"


def measure(work, tool, count, dsn=""):
    with tempfile.TemporaryDirectory() as directory:
        command = [
            sys.executable,
            Path(__file__).with_name("workloads.py"),
            work,
            tool,
            str(count),
            directory,
            dsn,
        ]
        env = os.environ | {"SENTRY_AGENT_HINTS": "0", "no_proxy": "127.0.0.1"}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers were compiled when they were installed
        result = json.loads(subprocess.check_output(command, env=env))
        if work in ("message", "exception", "breadcrumbs"):
            files = [file for file in Path(directory).rglob("*") if file.suffix in (".log", ".jsonl")]
            written = sum(b"order failed" in line for f in files for line in f.open("rb"))
            logged = count + 1 + 20 * (work == "breadcrumbs")
            assert written == logged, f"{tool} wrote {written} of {logged}"
    return result


def compare(title, work, peers, count, target=None, server=None):
    seconds = {tool: [] for tool in (OURS, *peers)}
    for _ in range(ROUNDS * (3 if count == 1 else 1)):
        for tool, samples in seconds.items():
            samples.append(measure(work, tool, count, server.dsn if server else "")["seconds"] / count)
            if work == "capture":
                assert len(server.requests) == count + 1, f"{tool} sent {len(server.requests)} of {count + 1}"
                server.requests.clear()
    fastest = {tool: min(samples) for tool, samples in seconds.items()}
    best = min(peers, key=fastest.get)
    speed_up = fastest[best] / fastest[OURS]
    verdict = ""
    if target is not None:
        verdict = f"; target {target:.2f}x " + ("met" if speed_up >= target else "MISSED")
    print(f"{title}: {speed_up:.2f}x {best}{verdict}")
    print("    " + ", ".join(f"{tool} {value * 1e6:,.2f} us" for tool, value in fastest.items()), flush=True)


def scaling():
    runs = [[measure("mixed", OURS, count) for count in (100_000, 1_000_000)] for _ in range(3)]
    small, large = (min(results, key=lambda result: result["seconds"]) for results in zip(*runs, strict=True))
    print(f"1,000,000 events against 100,000: {large['seconds'] / small['seconds']:.1f}x the time, ", end="")
    print(f"{large['peak_kb'] / small['peak_kb']:.2f}x the peak memory ({large['peak_kb'] / 1000:.0f} MB)")


def distinct_sites():
    """The smaller run is long enough to fill every cache."""
    small, large = (measure("sites", OURS, count)["peak_kb"] / 1000 for count in (20_000, 100_000))
    print(f"100,000 distinct sites against 20,000: {large / small:.2f}x the peak memory ({large:.0f} MB)")


def draining(server):
    for sink in ("sentry", "otel"):
        with tempfile.TemporaryDirectory() as directory:
            options = {"sentry": {"dsn": server.dsn}, "otel": {"endpoint": server.url}}
            config = {
                "directory": directory,
                "enable": [sink],
                "plugins": options,
                "max_repeats_per_minute": 0,
            }
            with configure(config | {"remote": "ask"}):  # so that they wait
                [log.error(KeyError(n)) for n in range(3000)]
            start = time.perf_counter()
            with configure(config) as telemetry:
                assert telemetry.flush(120) and telemetry.stats()[sink].sent == 3000
                rate = telemetry.stats()[sink].sent / (time.perf_counter() - start)
        print(f"outbox to a loopback receiver, {sink}: {rate:,.0f} events a second")


def main():
    with Server() as server:
        compare("exception, 10 frames, a cause raised in C, 3 fields", "exception", LOGGERS, 1000, 3)
        compare("the same with 20 breadcrumbs", "breadcrumbs", LOGGERS, 1000, 2)
        compare("message with 3 fields, to disk", "message", LOGGERS, 30_000)
        compare("caller's cost of an error with Sentry on", "capture", ["sentry-sdk"], 90, 10, server)
        compare("disabled level", "disabled", ["logging"], 1_000_000, 1)
        compare("import", "import", ["logging"], 1, 2)
        compare("import and configure", "start", ["sentry-sdk"], 1, 2, server)
        compare("import and configure with Sentry on", "start-sentry", ["sentry-sdk"], 1, 2, server)
        draining(server)
    scaling()
    distinct_sites()


if __name__ == "__main__":
    main()
