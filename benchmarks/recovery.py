"""Recovery takes linear time: 100,000 messages against 10,000, from lines of JSON to the form to send.

PYTHONPATH=tests python benchmarks/recovery.py
"""

import gc
import json
import time

from support.transcripts import assistant, reply, result, user
from telemetry_core.recovery import recover


def lines(shape, count):
    """In every exchange, one of three parallel calls lacks its result."""
    for n in range(count // (7 if shape == "responses" else 5)):
        a, b, c = (f"{n}{letter}" for letter in "abc")
        exchange = [user(), *reply(shape, a, b, c), result(shape, c), result(shape, a), assistant()]
        yield from (json.dumps(entry | {"entry_id": f"{n}-{i}"}) for i, entry in enumerate(exchange))


def seconds(transcript):
    start = time.process_time()
    recover(transcript).for_request()
    return time.process_time() - start


for shape in ("anthropic", "openai", "responses"):
    transcripts = [list(lines(shape, count)) for count in (10_000, 100_000)]
    for collector, switch in (("off", gc.disable), ("on", gc.enable)):  # its full passes grow with the heap
        switch()
        small, large = map(min, zip(*(map(seconds, transcripts) for _ in range(3)), strict=True))
        print(f"{shape}, collector {collector}: {large / small:.1f}x the time ({large:.1f} s for 100,000)")
