"""A change of ours must not regroup users' issues unnoticed.

`fingerprints/` has what each version of Python gives for the corpus's own code. After a change that is meant
to regroup, run the tests with `PIN_FINGERPRINTS=1` on every version, and say so in the changelog.
"""

import os
import sys
from pathlib import Path

from corpus import cases
from corpus.environment import environment
from telemetry_core import boundary
from telemetry_core.testing import capture

PINNED = Path(__file__).with_name("fingerprints") / "{}.{}.txt".format(*sys.version_info)
GROUPS = ("app_errors", "builtin_errors")  # the others change with the libraries


def test_the_fingerprints_are_those_that_were_pinned():
    chosen = [case for case in cases() if case.group in GROUPS]
    with environment() as env, capture("corpus") as seen:
        for case in chosen:
            with boundary("case"):
                case.function("jane doe", env)

    lines = [f"{event.fingerprint} {case.name}" for case, event in zip(chosen, seen.safe_events, strict=True)]
    if os.environ.get("PIN_FINGERPRINTS"):
        PINNED.write_text("\n".join(lines) + "\n")
    assert lines == PINNED.read_text().splitlines()
