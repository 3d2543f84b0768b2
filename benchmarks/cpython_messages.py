"""How many of the messages that CPython's own tests provoke keep two or more words?

    python benchmarks/cpython_messages.py [--misses] [test_module ...]

Every exception that reaches an `assertRaises` is logged. Distinct messages of two or more words count.
Needs an interpreter that was installed with its `test` package.
"""

import contextlib
import io
import re
import sys
import tempfile
import unittest
import warnings
from importlib import import_module

from telemetry_core import log
from telemetry_core.testing import capture

SAMPLE = """
    array base64 binascii bytes calendar codecs collections complex configparser csv dataclasses deque dict
    enum float fractions functools graphlib heapq int ipaddress json list math memoryview operator optparse
    plistlib random range re set statistics string struct textwrap tomllib tuple urlparse uuid zlib
"""

WORD = re.compile(r"[^\W\d_]{2,}")
NAMED_HOLE = re.compile(r"<[\w.]+(\(\))?>")


def words(text):
    return len(WORD.findall(text))


def measure(modules):
    """{message: what would leave}, from each message's first occurrence."""
    results = {}
    leave = unittest.case._AssertRaisesContext.__exit__

    def log_and_leave(context, cls, error, traceback):
        if isinstance(error, Exception) and log.error(error):
            event = seen.events.pop()
            results.setdefault(event.exception.message, event.safe.exception.message)
        return leave(context, cls, error, traceback)

    unittest.case._AssertRaisesContext.__exit__ = log_and_leave
    suites = [unittest.defaultTestLoader.loadTestsFromModule(import_module(f"test.{m}")) for m in modules]
    quiet = io.StringIO()
    with capture("test") as seen, contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
        unittest.TextTestRunner(stream=quiet).run(unittest.TestSuite(suites))
    return {message: safe for message, safe in results.items() if words(message) >= 2}


def main():
    modules = [name for name in sys.argv[1:] if name != "--misses"] or [f"test_{n}" for n in SAMPLE.split()]
    warnings.simplefilter("ignore")
    import_module("test.support").use_resources = []  # no network, and nothing slow
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        results = measure(modules)
    misses = {message: safe for message, safe in results.items() if words(NAMED_HOLE.sub("", safe or "")) < 2}
    for message, safe in misses.items() if "--misses" in sys.argv else ():
        print(f"{message[:150]!a} -> {safe!a}")
    kept = len(results) - len(misses)
    print(f"Python {sys.version.split()[0]}, {len(modules)} modules: ", end="")
    print(f"{kept} of {len(results)} distinct messages keep two words ({kept / len(results):.1%})")


if __name__ == "__main__":
    main()
