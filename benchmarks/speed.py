"""What each kind of work costs telemetry-core and a peer, measured in turns within one run.

    PYTHONPATH=tests python benchmarks/speed.py [--rounds N] [ROW ...]

Each round is a fresh process, and each tool's fastest round counts, since noise only adds time.
A round whose events did not all reach the file or the server ends the run.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from support import ROOT
from support.app import clean_environment
from support.server import Server

HERE = Path(__file__).resolve().parent
OURS = "telemetry-core"
SITES = 81  # sentry-sdk's queue holds 100 events


class Comparison(NamedTuple):
    title: str
    peer: str
    events: int = 1


COMPARISONS = {
    "django": Comparison("a run's first error, in Django", "sentry-sdk"),
    "fastapi": Comparison("a run's first error, in FastAPI", "sentry-sdk"),
    "requests": Comparison("a run's first error, in requests", "sentry-sdk"),
    "crash": Comparison("a CLI's crash, from the raise to exit", "sentry-sdk"),
    "site": Comparison("the first error at a new site", "sentry-sdk", SITES),
    "facts": Comparison("a repeated error with facts", "structlog", 500),
    "bare": Comparison("a repeated bare error", "structlog", 500),
    "nested": Comparison("a message with nested fields", "structlog", 10_000),
    "plain": Comparison("a plain message", "structlog", 10_000),
    "logging": Comparison("a message through logging", "logging", 10_000),
    "start": Comparison("start-up, with Sentry on", "sentry-sdk"),
}
# The smaller run of each pair is long enough to fill every cache.
MEMORY = {
    "memory-events": ("events", 50_000, 500_000),
    "memory-sites": ("distinct sites", 20_000, 60_000),
}


def prepare(generated):
    """Write the module of new sites, and give all code its bytecode, as an installer does."""
    template = "def lend_{0}(reader):\n    raise LookupError(f'branch {0} has no card for {{reader}}')\n"
    Path(generated, "branches.py").write_text("".join(map(template.format, range(SITES))))
    for directory in (generated, HERE / "library", ROOT / "telemetry_core", ROOT / "plugins"):
        compileall.compile_dir(directory, quiet=1)


def measure(work, tool, events, generated, *, sends=False):
    """One round: the seconds for one event, or the megabytes, that the workload printed."""
    settings = {"PYTHONPATH": generated, "SENTRY_AGENT_HINTS": "0", "no_proxy": "127.0.0.1"}
    with Server() as server, tempfile.TemporaryDirectory() as directory:
        dsn = server.dsn if sends else ""
        command = [sys.executable, HERE / "workloads.py", work, tool, str(events), dsn]
        done = subprocess.run(command, cwd=directory, env=clean_environment() | settings, capture_output=True)
        ended = time.monotonic()
        arrived = count_sent(server) if sends else count_written(directory)
    if done.returncode != int(work == "crash") or arrived != events:
        sys.exit(f"{work}: {arrived} of {tool}'s {events} events arrived\n{done.stderr.decode()}")
    if work == "crash":  # it printed the moment of the raise
        return ended - float(done.stdout)
    return float(done.stdout)


def count_sent(server):
    return sum(b'"stacktrace"' in request.body for request in server.requests)


def count_written(directory):
    count = 0
    for path in [*Path(directory).glob("peer.log"), *Path(directory).glob("state/logs/*.jsonl")]:
        with path.open("rb") as file:
            count += sum(b"loan changed" in line for line in file)
    return count


def compare(work, rounds, generated):
    title, peer, events = COMPARISONS[work]
    seconds = {OURS: [], peer: []}
    for _ in range(rounds):
        for tool, samples in seconds.items():
            samples.append(measure(work, tool, events, generated, sends=peer == "sentry-sdk"))
    ours, theirs = min(seconds[OURS]), min(seconds[peer])
    print(f"{title:40}{duration(ours)}   {peer:11}{duration(theirs)}{theirs / ours:8.2f}x", flush=True)


def duration(seconds):
    if seconds < 0.001:
        return f"{seconds * 1e6:7.1f} us"
    return f"{seconds * 1e3:7.1f} ms"


def compare_memory(work, generated):
    what, few, many = MEMORY[work]
    small, large = (measure(work, OURS, count, generated) for count in (few, many))
    print(f"peak memory: {large:.0f} MB for {many:,} {what}, {large / small:.2f}x that for {few:,}")


def main():
    rows = [*COMPARISONS, *MEMORY]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    arguments = parser.parse_args()
    if not set(arguments.rows) <= set(rows):
        parser.error(f"the rows are {', '.join(rows)}")
    with tempfile.TemporaryDirectory() as generated:
        prepare(generated)
        print(f"{'work':36}{OURS}   {'peer':15}times faster")
        for work in arguments.rows or rows:
            if work in MEMORY:
                compare_memory(work, generated)
            else:
                compare(work, arguments.rounds, generated)


if __name__ == "__main__":
    main()
