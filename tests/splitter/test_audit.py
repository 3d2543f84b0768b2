"""Every template that the app's code sends is in the audit. Programs are run, and the two are compared."""

import json
import re
from collections import defaultdict

import pytest

from corpus import cases, words_kept
from corpus.environment import environment
from support import ROOT
from support.programs import SENT, WITHHELD, generate
from telemetry_core import boundary
from telemetry_core.testing import capture

RUNNER = """
    import importlib, json, logging, pathlib
    from telemetry_core.testing import capture
    logging.getLogger().addHandler(logging.NullHandler())
    configure(CONFIG)
    sent = []
    with capture("app") as seen:
        for number, inputs in enumerate(json.loads(pathlib.Path("inputs.json").read_text())):
            program = importlib.import_module(f"app.p{number}")
            for data in inputs:
                with log.unit_of_work():
                    try:
                        program.run(data)
                    except BaseException as error:
                        log.error(error)
                    log.error("the program ended")
            sent.append([
                text
                for e in seen.safe_events
                for text in (e.message, e.boundary, e.logger, *e.fields, *(c.message for c in e.breadcrumbs),
                             *(x.message for _, x in (e.exception.links() if e.exception else ())))
                if text
            ])
            seen.events.clear()
    print(json.dumps(sent))
"""


def audited(app, package, *paths):
    """The texts that the audit lists, by module. Keys are listed under the package."""
    app.write("audit.toml", f'packages = ["{package}"]')
    listed = defaultdict(set)
    output = app.cli("audit", "--config", "audit.toml", *paths).stdout
    for kind, place, text in re.findall(
        r"^(message|logger|boundary|key|attested) (\S+): (.*)$", output, re.M
    ):
        if kind == "attested":
            listed[".".join(place.split(".")[:2])].update(re.findall(r"(\w+)'?(?:=|: )Safe", text))
        else:
            listed[place].add(repr(json.loads(text)) if kind == "key" else json.loads(text))
    return listed


def sent_and_listed(app, sources, inputs):
    app.write("app/__init__.py", "")
    for number, source in enumerate(sources):
        app.write(f"app/p{number}.py", source)
    app.write("inputs.json", json.dumps(inputs))
    listed = audited(app, "app")
    sent = json.loads(app.run(RUNNER).stdout)
    return [(set(texts), listed[f"app.p{number}"] | listed["app"]) for number, texts in enumerate(sent)]


@pytest.mark.parametrize("seed", [1, 2])
def test_what_generated_programs_send_is_listed_and_what_they_withhold_is_not(app, seed):
    programs = generate(seed)
    results = sent_and_listed(app, [p.source for p in programs], [p.inputs for p in programs])
    for program, (sent, listed) in zip(programs, results, strict=True):
        own = {text for text in sent if any(marker in text for marker in program.markers)}
        assert own or program.expected != SENT, program.source
        assert own <= listed, program.source
        if program.expected == WITHHELD and "equals another" not in program.title:
            assert not any(marker in text for text in listed for marker in program.markers), program.source


# Each sends a text with "zq" in it, by a way that only a stack or a live class shows plainly.
FORMS = [
    'class E(Exception):\n    def __init__(self, m="no zq here"): super().__init__(m)\ndef run(d): raise E()',
    'class E(Exception):\n    def __init__(self, *, m="no zq here"): super().__init__(m)\n'
    "def run(d): raise E()",
    "from gettext import gettext as _\nclass E(Exception):\n"
    '    def __init__(self, n: int = 1, m=_("no zq here"), *, k=None): super().__init__(m)\n'
    "def run(d): raise E()",
    'class E(Exception):\n    def __str__(self): return "zq says: " + super().__str__()\n'
    'class F(E): pass\ndef run(d): raise F(f"no row {d}")',
    "class E(Exception):\n    def __init__(self, form, n): super().__init__(form % n)\n"
    'def run(d): raise E("no zq in %s", d)',
    "import dataclasses\n@dataclasses.dataclass\nclass E(Exception):\n    reason: str\n    who: str\n"
    'def run(d): raise E("no zq left", d)',
    'def run(d): raise OSError(5, f"no zq in {d}")',
    'def run(d): raise RuntimeError(d) from ValueError(f"no zq in {d}")',
    'def run(d): raise ExceptionGroup("some failed", [ValueError(f"no zq in {d}")])',
    'import argparse\ndef run(d): raise argparse.ArgumentError(None, f"no zq in {d}")',
    'import click\ndef run(d): click.Context(click.Command("x")).fail(f"no zq in {d}")',
    'from sys import exit as stop\ndef run(d): stop(f"no zq in {d}")',
    'def fail(kind, text): raise kind(text)\ndef run(d): fail(ValueError, f"no zq in {d}")',
    'def fail(error): raise error\ndef run(d): fail(ValueError(f"no zq in {d}"))',
    'def stop(*words): raise ValueError(*words)\ndef run(d): stop(f"no zq in {d}")',
    "def a(t): raise ValueError(t)\ndef b(t): a(t)\ndef c(t): b(t)\ndef e(t): c(t)\n"
    'def run(d): e(f"no zq in {d}")',
    "class A:\n    def __init__(self, t): raise ValueError(t)\n"
    'class B(A):\n    def __init__(self): super().__init__("no zq here")\ndef run(d): B()',
    'class A:\n    def __call__(self, t): raise ValueError(t)\nstop = A()\ndef run(d): stop("no zq here")',
    'import logging\ndef work(say): say("no zq here")\ndef run(d): work(logging.error)',
    'import logging\nsay = logging.error\ndef run(d): say("no zq in %s", d)',
    'import logging\ndef say(t, *more): logging.error(t, *more)\ndef run(d): say("no zq in %s", d)',
    'import logging\ndef say(**parts): logging.error(**parts)\ndef run(d): say(msg="no zq here")',
    'from telemetry_core import log\ndef run(d): log.error(ValueError("no zq here"))',
    'from telemetry_core import boundary as guard\ndef run(d):\n    with guard("zq"): raise ValueError',
]


def test_texts_that_pass_through_classes_helpers_and_aliases_are_listed(app):
    results = sent_and_listed(app, FORMS, [["quokka"]] * len(FORMS))
    wrong = []
    for source, (sent, listed) in zip(FORMS, results, strict=True):
        own = {text for text in sent if "zq" in text}
        if not own or not all(
            any(template in text for template in listed if "zq" in template) for text in own
        ):
            wrong.append((source, own, listed))
    assert not wrong, "\n".join(map(str, wrong))


def test_what_the_corpus_sends_of_its_own_text_is_listed(app):
    """A class or a library may put words around the app's template, as in `[Errno 5] ...`."""
    listed = set().union(*audited(app, "corpus", ROOT / "tests").values())
    sent = []
    with environment() as env, capture("corpus") as seen:
        for case in cases():
            with boundary("case"):
                case.function("quokka", env)
            error = seen.events.pop().safe.exception
            is_the_apps = re.match(r"raise \w|assert ", error.frames[-1].statement or "")
            if is_the_apps and words_kept(error.message):
                wrapped = error.cause or error.context
                sent.append(error.message.replace((wrapped and wrapped.message) or "<*>", "<*>"))
    unwrapped = {
        re.sub(r"^\[Errno \d+\] (.*): <\*>$|^\(?'(.*)'(?:, <\*>\))?$", r"\1\2", text) for text in sent
    }
    assert len(unwrapped) >= 25
    assert unwrapped - {"<*>"} <= listed
