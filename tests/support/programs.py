"""Small programs, composed at random, each of which knows whether its literals may leave.

A program is a module with a function `run(data)`. It has four parts: its literals are *built* into text, the
text has an *origin*, and it is *carried* to the statement that *emits* it. Each literal holds a marker, a
word that occurs nowhere else.

In the sources below, `$a`, `$b` and `$c` are plain literals, and `$A`, `$B` and `$C` are built ones. A line
`USE(text)` is replaced by a carrier, and a line `EMIT(text)` by an emitter.
"""

import itertools
import random
import re
import textwrap
from dataclasses import dataclass
from string import Template

DATA = "quokka"
INPUTS = (DATA, f"{DATA}s", f"{DATA} x")  # `len(data) % 3` is 0, 1 and 2

# What must become of a program's markers.
SENT, WITHHELD, EITHER = "sent", "withheld", "either"

HEADER = """\
import enum, logging, types
from gettext import gettext as _
from telemetry_core import Safe, boundary, log
"""

MESSAGE_BUILDS = (
    '"cannot use MARKER today"',
    'f"cannot use MARKER for {data}"',
    'f"{data!r} has no MARKER in it"',
    '"cannot use MARKER for %s" % data',
    '"cannot use MARKER for {}".format(data)',
    '"cannot use MARKER for " + data',
    '_("cannot use MARKER today")',
    '_("cannot use MARKER for %s") % data',
)
NAME_BUILDS = ('"MARKER"', 'f"MARKER_{data}"', '"MARKER_" + data')

RAISES = {"raise": "raise ValueError($text)", "assert": "assert not data, $text"}
LOGS = {"log.error": "log.error($text)", "logging.error": "logging.error($text)"}
BREADCRUMBS = {"breadcrumb": "log.info($text)"}
NAMES = {
    "boundary name": "with boundary($text):\n    raise ValueError",
    "logger name": 'logging.getLogger($text).error("it failed")',
    "field key": 'log.error("it failed", **{$text: Safe(1)})',
}
EMITTERS = RAISES | LOGS | BREADCRUMBS | NAMES


@dataclass(frozen=True)
class Origin:
    body: str
    module: str = ""


@dataclass(frozen=True)
class Carrier:
    use: str
    module: str = ""
    """If it has a line `BODY()`, the origin stands there and not in `run`."""
    is_message: bool = True
    """Whether it treats the text as a message and nothing else."""


@dataclass(frozen=True)
class Program:
    title: str
    source: str
    inputs: tuple[str, ...]
    markers: tuple[str, ...]
    expected: str


IN_PLACE = {
    "inline": Carrier("EMIT($text)"),
    "local": Carrier("msg = $text\nEMIT(msg)"),
    "shared local": Carrier("msg = $text\nseen = [msg]\nEMIT(msg)", is_message=False),
    "interpolated local": Carrier('msg = $text\nEMIT(f"it failed with {msg}")', is_message=False),
}
HELPERS = {
    "helper": Carrier("fail($text, data)", "def fail(message, data):\n    EMIT(message)"),
    "helper's keyword": Carrier("fail(data, why=$text)", "def fail(data, *, why):\n    EMIT(why)"),
    "two helpers": Carrier(
        "relay($text, data)",
        "def fail(message, data):\n    EMIT(message)\ndef relay(reason, data):\n    fail(reason, data)",
    ),
    "shared parameter": Carrier(
        "fail($text, data)",
        "def fail(message, data):\n    same = data == message\n    EMIT(message)",
        is_message=False,
    ),
    "interpolated parameter": Carrier(
        "fail($text, data)",
        'def fail(message, data):\n    EMIT(f"it failed with {message}")',
        is_message=False,
    ),
}
CLASSES = {
    "__init__": Carrier(
        "super(Failure, self).__init__($text)",
        "class Failure(Exception):\n    def __init__(self, data):\n        BODY()",
    ),
    "__str__": Carrier(
        "return $text",
        "class Failure(Exception):\n    def __str__(self):\n        data = self.args[0]\n        BODY()",
    ),
}
CARRIERS = IN_PLACE | HELPERS | CLASSES

# The literal is written as the message.
WRITTEN = {
    "written": Origin("USE($A)"),
    "written after a branch": Origin("if len(data) % 3:\n    data = data.upper()\nUSE($A)"),
    "written in a finally": Origin("try:\n    len(data)\nfinally:\n    USE($A)"),
}
# So are these, and only the line number tells which of them ran.
PER_BRANCH = Origin("if len(data) % 3:\n    USE($A)\nelse:\n    USE($B)")

# Data picks the literal, or it is no message. Most are short, because CPython copies a short tail of a
# function into each branch, where it looks as if one assignment reached it.
NOT_WRITTEN = {
    "if": Origin("text = $A\nif len(data) % 3:\n    text = $B\nUSE(text)"),
    "if and else": Origin("if len(data) % 3:\n    text = $A\nelse:\n    text = $B\nUSE(text)"),
    "elif": Origin("""
        if len(data) % 3 == 0:
            message = $a
        elif len(data) % 3 == 1:
            message = $b
        else:
            message = $c
        USE(message)
    """),
    "branch over data": Origin("if len(data) % 3:\n    data = $a\nUSE(data)"),
    "match": Origin("""
        match len(data) % 3:
            case 0:
                text = $A
            case 1:
                text = $B
            case 2:
                text = $C
        USE(text)
    """),
    "conditional": Origin("USE($A if len(data) % 3 else $B)"),
    "conditional of constants": Origin("USE($a if len(data) % 3 else $b)"),
    "conditional with data": Origin("USE($A if len(data) % 3 else data)"),
    "conditional in a hole": Origin('USE("it failed with %s" % ($a if len(data) % 3 else $b))'),
    "or": Origin("USE(data[7:] or $A)"),
    "and, or": Origin("USE(len(data) % 3 and $A or $B)"),
    "except": Origin("""
        try:
            1 / (len(data) % 3)
            text = $A
        except ZeroDivisionError:
            text = $B
        USE(text)
    """),
    "loop over literals": Origin("""
        for size, text in enumerate([$a, $b, $c]):
            if size == len(data) % 3:
                break
        USE(text)
    """),
    "loop that may not run": Origin("text = $A\nfor letter in data[6:]:\n    text = $B\nUSE(text)"),
    "while": Origin("text = $A\nwhile data[6:]:\n    data = data[:6]\n    text = $B\nUSE(text)"),
    "inline table": Origin("USE(($a, $b, $c)[len(data) % 3])"),
    "table": Origin("USE(TABLE[len(data) % 3])", "TABLE = {0: $a, 1: $b, 2: $c}"),
    "table's default": Origin("USE(TABLE.get(len(data) % 3, $B))", "TABLE = {0: $a}"),
    "enum": Origin("USE(list(Kind)[len(data) % 2].value)", "class Kind(enum.Enum):\n    A = $a\n    B = $b"),
    "enum member": Origin("USE(Kind.A.value)", "class Kind(enum.Enum):\n    A = $a"),
    "attribute": Origin("state = types.SimpleNamespace()\nstate.message = $A\nUSE(state.message)"),
    "setting": Origin("USE(settings.message)", "settings = types.SimpleNamespace(message=$a)"),
    "module constant": Origin("USE(ERROR_MESSAGE)", "ERROR_MESSAGE = $a"),
    "module constant as a format": Origin("USE(MESSAGE.format(data))", "MESSAGE = $a"),
    "class constant": Origin("USE(Errors.MESSAGE)", "class Errors:\n    MESSAGE = $a"),
    "helper's result": Origin("USE(describe(data))", "def describe(data):\n    return $A"),
    "helper's choice": Origin(
        "USE(describe(data))", "def describe(data):\n    if len(data) % 3:\n        return $A\n    return $B"
    ),
    "helper's argument": Origin("USE(least($a, data))", "def least(*texts):\n    return min(texts)"),
    "closure": Origin("text = $A\ndef inner():\n    USE(text)\nreturn inner()"),
    "closure that assigns": Origin("""
        text = $A
        def change():
            nonlocal text
            text = $B
        if len(data) % 3:
            change()
        USE(text)
    """),
    "+=": Origin("text = $A\nif len(data) % 3:\n    text += $B\nUSE(text)"),
    "default": Origin("def inner(text=$a):\n    USE(text)\nreturn inner()"),
    "also compared": Origin("text = $a\nsame = data == text\nUSE(text)"),
    "also passed on": Origin("text = $A\nlen(text)\nUSE(text)"),
    "also used afterwards": Origin("text = $A\ntry:\n    USE(text)\nfinally:\n    len(text)"),
    "interpolated constant": Origin('USE(f"it failed with {REASON}")', "REASON = $a"),
    "concatenated constant": Origin('USE("it failed with " + REASON)', "REASON = $a"),
    "constant between holes": Origin('USE(f"{data}: {MESSAGE}")', "MESSAGE = $a"),
    "data that equals a literal": Origin("same = data == $a\nUSE(data)"),
    "data that equals another message": Origin("if not data:\n    USE($a)\nUSE(data)"),
}

# Forms that do not compose. `$word` is a bare marker.
WHOLE = {
    "logging's own format": (SENT, Origin('logging.error("cannot use $word for %s", data)')),
    "local as a format": (
        SENT,
        Origin('msg = "cannot use $word for {}"\nraise ValueError(msg.format(data))'),
    ),
    "parameter as a format": (
        SENT,
        Origin('fail("cannot use $word for %s", data)', "def fail(form, x):\n    raise ValueError(form % x)"),
    ),
    "written key": (SENT, Origin('reply = {data: 1}\nreply["$word"]')),
    "written boundary name": (SENT, Origin('with boundary("$word"):\n    raise ValueError')),
    "written logger name": (SENT, Origin('logging.getLogger("$word").error("it failed")')),
    "written field key": (SENT, Origin('log.error("it failed", $word=Safe(1))')),
    "picked key": (WITHHELD, Origin('reply = {}\nreply["$word" if len(data) % 3 else data]')),
    "logging's argument": (WITHHELD, Origin('logging.error("it failed with %s", REASON)', "REASON = $a")),
    "picked exception": (WITHHELD, Origin("raise ValueError($A) if len(data) % 3 else ValueError($B)")),
    "two calls on one line": (
        EITHER,
        Origin("fail($A) if len(data) % 3 else fail($B)", "def fail(text):\n    raise ValueError(text)"),
    ),
}


def generate(seed):
    """Every origin meets every emitter. The rest is left to chance."""
    return list(_Generator(seed).programs())


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # Of one length and in letters, so that none holds another or looks like a token.
        self.markers = ("zq" + "".join(letters) for letters in itertools.product("aeiklmnorstu", repeat=4))

    def programs(self):
        choose = self.random.choice
        for emitter in EMITTERS:
            carriers = list(CARRIERS if emitter == "raise" else IN_PLACE | HELPERS)
            plain = [name for name in carriers if CARRIERS[name].is_message]
            for carrier in carriers:
                title = choose(list(WRITTEN))
                yield self.compose(title, WRITTEN[title], carrier, emitter, _if_written(carrier, emitter))
            for build in NAME_BUILDS if emitter in NAMES else MESSAGE_BUILDS:
                carrier = choose(plain)
                expected = _if_written(carrier, emitter)
                yield self.compose("written", WRITTEN["written"], carrier, emitter, expected, build)
            for title, origin in NOT_WRITTEN.items():
                # Inline keeps the function shortest.
                for carrier in ["inline", choose(plain[1:])] if emitter == "raise" else [choose(plain)]:
                    yield self.compose(title, origin, carrier, emitter, WITHHELD)
        yield from self.with_a_statement_per_branch()
        for title, (expected, origin) in WHOLE.items():
            yield self.fill(title, _module(origin.module, run=origin.body), expected, MESSAGE_BUILDS)

    def with_a_statement_per_branch(self):
        for emitter, carrier in itertools.product(RAISES | LOGS, ["inline", "local"]):
            yield self.compose("a statement per branch", PER_BRANCH, carrier, emitter, SENT)
        yield self.compose("a statement per branch", PER_BRANCH, "helper", "raise", SENT)
        for carrier in CLASSES:  # whose methods are not on the stack
            yield self.compose("a statement per branch", PER_BRANCH, carrier, "raise", WITHHELD)

    def compose(self, title, origin, carrier, emitter, expected, build=None):
        body = _expand(_tidy(origin.body), "USE", CARRIERS[carrier].use)
        definitions = CARRIERS[carrier].module
        if carrier in CLASSES:
            definitions, body = _expand(definitions, "BODY", body), "raise Failure(data)"
        source = _expand(_module(origin.module, definitions, run=body), "EMIT", EMITTERS[emitter])
        builds = NAME_BUILDS if emitter in NAMES else MESSAGE_BUILDS
        return self.fill(f"{title} / {carrier} / {emitter}", source, expected, [build] if build else builds)

    def fill(self, title, source, expected, builds):
        """Write the literals. A plain one takes the first of `builds`."""
        template, literals, markers, inputs = Template(source), {}, [], INPUTS
        for name in template.get_identifiers():
            build = (
                "MARKER" if name == "word" else builds[0] if name.islower() else self.random.choice(builds)
            )
            markers.append(next(self.markers))
            literals[name] = build.replace("MARKER", markers[-1])
        if title.startswith("data that equals"):
            inputs += (literals["a"].strip('"'),)
        return Program(title, HEADER + template.substitute(literals), inputs, tuple(markers), expected)


def _if_written(carrier, emitter):
    """What becomes of a literal that is handed straight to the carrier."""
    if not CARRIERS[carrier].is_message:
        return WITHHELD
    if emitter in NAMES:  # WHOLE has the names that must leave
        return EITHER
    if emitter in BREADCRUMBS and carrier in HELPERS:  # a breadcrumb does not know its callers
        return EITHER
    return SENT


def _module(*definitions, run):
    parts = [*filter(None, definitions), "def run(data):", textwrap.indent(run, "    ")]
    return "\n".join(parts) + "\n"


def _expand(source, macro, replacement):
    """Replace each line `macro(text)` by `replacement`, in which `$text` stands for that text."""

    def expanded(line):
        return textwrap.indent(replacement.replace("$text", line["text"]), line["indent"])

    return re.sub(rf"^(?P<indent> *){macro}\((?P<text>.*)\)$", expanded, source, flags=re.MULTILINE)


def _tidy(source):
    return textwrap.dedent(source).strip()
