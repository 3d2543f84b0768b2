"""`telemetry issues` and `show` on a log of 1,000,000 lines, against merely parsing those lines with `json`.

python benchmarks/reading.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from telemetry_core import boundary, configure, log

LINES = 1_000_000


def write(directory):
    with configure({"directory": directory, "plugins": {"jsonl": {"retention": {"max_megabytes": 999}}}}):
        for n in range(LINES - 1):
            if n % 100:
                log.info("order placed", user="jane", order=n, total=9.5)
            else:
                with boundary("order"):
                    int("x") if n % 300 else {}[n]
        return log.error("the last line")


def run(*arguments):
    process = subprocess.Popen(
        [sys.executable, "-m", "telemetry_core", *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


with tempfile.TemporaryDirectory() as directory:
    last_id, start = write(directory), time.process_time()
    assert (
        sum(bool(json.loads(line)) for f in Path(directory, "logs").iterdir() for line in f.open("rb"))
        == LINES
    )
    parsing = time.process_time() - start
    for command in (["issues"], ["show", last_id]):
        seconds, megabytes = run(*command, "--dir", directory)
        print(
            f"{command[0]}: {seconds:.1f} s, {seconds / parsing:.2f}x parsing with json; {megabytes:.0f} MB"
        )
