"""File names, statements and versions: what leaves of them, and when nothing does."""

import json
import os
import py_compile
import random
import sys
import textwrap
import zipfile

import pytest

from support.app import App

SECRET = "zq81walrus"

RUNNER = """
    import importlib
    sys.path += [os.path.abspath("site"), os.path.abspath("app.zip")]
    configure(CONFIG)
    for name in sys.argv[1:]:
        try:
            importlib.import_module(name).run()
        except Exception as error:
            log.error(error)
"""


def run(app, *modules, **options):
    """The safe event of each module's failure."""
    app.config |= {"packages": ["shop"]}
    assert "telemetry-core" not in app.run(RUNNER, *modules, **options).stderr
    return [record["safe"] for record in app.records[-len(modules) :]]


def write(app, source, name="orders"):
    app.write("shop/__init__.py", "")
    return app.write(f"shop/{name}.py", source)


def statements(event):
    return [frame.get("statement") for frame in event["exception"]["frames"] if frame["in_app"]]


def in_function(source):
    return "def run(x=None):\n" + textwrap.indent(source, "    ") + "\n"


# A body that fails, and the statements of its frames. SECRET stands for the secret.
CASES = [
    ("return x['price'] * len('SECRET')  # SECRET", 'return x["price"] * len("<*>")'),
    ("x['SECRET two'], x[b'SECRET'], x[1, 'SECRET']", '(x["<*>"], x[b"<*>"], x[1, "<*>"])'),
    ("x.f(u'SECRET' r'SECRET', '', rb'SECRET')", 'x.f("<*>", "", b"<*>")'),
    ("x.f(f'SECRET {x!r:SECRET{x}} {len(\"SECRET\")}')", 'x.f(f"<*>{x!r:<*>{x}}<*>{len("<*>")}")'),
    ("y = f'''SECRET\n{x.y}\nSECRET'''", 'y = f"<*>{x.y}<*>"'),
    ("x.f(999, -1, 0.25, 2j, True, None, ...)", "x.f(999, -1, 0.25, 2j, True, None, ...)"),
    ("x.f(1000, 1_000, 0x3E8, 0o1750, 0b1111101000, 1e3, 999.5, 1e3j, 51.5073)", f"x.f({'<*>, ' * 8}<*>)"),
    ("y = (\n    1,  # SECRET\n    x.y,\n)", "y = (1, x.y)"),
    ("y = 1 + \\\n  x", "y = 1 + x"),
    ("a = 'é€😀'; b = x.y; c = 3", "b = x.y"),
    ("y: Literal['SECRET'] = x.y", 'y: Literal["<*>"] = x.y'),
    ("if x.y: hidden()", "if x.y:"),
    ("if not x: x.y", "x.y"),
    ("if x: hidden()\nelif x.y: hidden()\nelse: hidden()", "elif x.y:"),
    ("if x: hidden()\nelse:\n    if x.y: hidden()", "if x.y:"),
    ("for y in x:\n    hidden()\nelse:\n    hidden()", "for y in x:"),
    ("while x.y:\n    hidden()", "while x.y:"),
    ("with (\n    x as a,\n    x as b,\n):\n    hidden()", "with x as a, x as b:"),
    ("try: 1 / 0\nexcept x.y as e: hidden()", "except x.y as e:"),
    ("try: 1 / 0\nexcept* x.y: hidden()", "except* x.y:"),
    ("try: pass\nfinally: x.y", "x.y"),
    ("match x.y:\n    case 1: hidden()", "match x.y:"),
    (
        "match x:\n    case 1: pass\n    case {'SECRET': 5000} | 'SECRET' | None if x.y: hidden()",
        'case {"<*>": <*>} | "<*>" | None if x.y:',
    ),
    ("@print\n@x.route('/SECRET')\ndef f(): hidden()", '@x.route("<*>")'),
    ("@print\n@int\ndef f(): hidden()", "@int"),
    ("@print\ndef f(a='SECRET', *, b=x.y):\n    'SECRET'", 'def f(a="<*>", *, b=x.y):'),
    ("class A(x.y, z='SECRET'):\n    'SECRET'", 'class A(x.y, z="<*>"):'),
    ("class A:\n    'SECRET'\n    y = x.y", "class A:", "y = x.y"),
    ("f = [lambda: 1, lambda a='SECRET': a.y]\nf[1]()", "f[1]()", 'lambda a="<*>": a.y'),
    ("def f():\n    return x.y\nf()", "f()", "return x.y"),
    ("assert x, 'SECRET'", 'assert x, "<*>"'),
    ("x.f('\\d SECRET')", 'x.f("<*>")'),
]
if sys.version_info >= (3, 12):
    CASES += [
        ("x.f(f'{x['a']}{f'SECRET{'SECRET'}'}{x # SECRET\n=}')", 'x.f(f"{x["a"]}{f"<*>{"<*>"}"}<*>{x!r}")'),
        ("def f[T](a: T): return a.y\nf(1)", "f(1)", "return a.y"),
    ]
if sys.version_info >= (3, 14):
    CASES += [("x.f(t'SECRET {x + 'SECRET'!r:SECRET}')", 'x.f(t"<*>{x + "<*>"!r:<*>}")')]


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """Of each case, in a function and at the top of a module."""
    app = App(tmp_path_factory.mktemp("source"))
    for number, (body, *_) in enumerate(CASES):
        body = body.replace("SECRET", SECRET)
        write(app, in_function(body), f"inside_{number}")
        write(app, f"x = None\ndef a(): pass\n{body.removeprefix('return ')}\ndef b(): pass", f"top_{number}")
    names = [f"{where}_{number}" for number in range(len(CASES)) for where in ("inside", "top")]
    return dict(zip(names, run(app, *(f"shop.{name}" for name in names)), strict=True))


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[1] for case in CASES])
def test_the_statement(events, number):
    _, first, *others = CASES[number]
    assert statements(events[f"inside_{number}"]) == [first, *others]
    assert statements(events[f"top_{number}"]) == [first.removeprefix("return "), *others]


def literal(chance, depth=0):
    """Source for an expression. Its texts hold the secret, and its numbers are 73313 in some spelling."""
    if depth < 3 and chance.random() < 0.6:
        shapes = ["g(A, k=B)", "[A,  # SECRET\n B]", "{A: B}", "(lambda a=A: B)", "(A if B else x)"]
        shapes += ["x[A:B]", "x[A, B]", "[A for _ in g(B)]", "(A % B)", "(A).y(B)", "g(*[A], **{x: B})"]
        before, rest = chance.choice(shapes).split("A")
        return before + literal(chance, depth + 1) + rest.replace("B", literal(chance, depth + 1))
    if chance.random() < 0.25:
        return chance.choice(["73313", "73_313", "0x11e61", "0o217141", "7.3313e4", "73313j", "-73313."])
    prefix = chance.choice(["", "r", "u", "b", "rb", "f", "rf", *["t"] * (sys.version_info >= (3, 14))])
    quote = chance.choice(["'", '"', "'''", '"""'])
    other = "'" if '"' in quote else '"'
    pieces = ["SECRET", " # ", other, "\\" + quote[0], "\\\\", "\\\n", "]", "{{", *["\n"] * (len(quote) > 1)]
    pieces += ["{x}", "{x:SECRET}", "{73313}", f"{{g({other}SECRET{other})}}", "{x=}"]
    return prefix + quote + "".join(chance.choices(pieces, k=4)) + "SECRET" + quote


def test_no_literals_text_survives(app):
    chance, count = random.Random(14), 300
    shapes = ["y = x.kept(A)", "if x.kept(A): pass", "def f(a=x.kept(A)): pass", "@x.kept(A)\nclass C: pass"]
    for number in range(count):
        body = chance.choice(shapes).replace("A", literal(chance)).replace("SECRET", SECRET)
        write(app, in_function(body) if number % 2 else f"x = None\n{body}", f"m{number}")
    for event in run(app, *(f"shop.m{number}" for number in range(count))):
        (statement,) = statements(event)
        assert "x.kept(" in statement and "\n" not in statement
        assert SECRET not in json.dumps(event)
        assert not any(digits in statement for digits in ("313", "e61", "7141")), statement


@pytest.mark.parametrize(
    ("body", "start"),
    [
        (f"y = [x.y, {'some_name, ' * 5000}]", "y = [x.y, some_name, "),
        (f"y = x.y{' + some_name' * 400}", "y = … + … + some_name + "),
    ],
    ids=["wide", "deep"],
)
def test_a_long_statement_is_cut_between_words(app, body, start):
    write(app, in_function(body))
    (statement,) = statements(*run(app, "shop.orders"))
    assert (
        statement.startswith(start)
        and statement.endswith((" …", "some_name…", "+…", ",…"))
        and len(statement) <= 240
    )


@pytest.mark.parametrize(
    ("opening", "encoding", "newline"),
    [
        ("", "utf-8-sig", "\r\n"),
        ("# coding: latin-1\n", "latin-1", "\n"),
        ("# coding: cp1252\n", "cp1252", "\r\n"),
        ("", "utf-8", "\r"),
        ("# \f \u2028 \x85\n\f\n", "utf-8", "\n"),
    ],
)
def test_encodings_and_line_ends(app, opening, encoding, newline):
    source = opening + "def run(größe=0):\n\ta = 'ééééééé'; größe.y; b = 1\nrun()"
    write(app, "").write_bytes(source.replace("\n", newline).encode(encoding))
    assert statements(*run(app, "shop.orders")) == ["run()", "größe.y"]


@pytest.mark.parametrize("env", [{"PYTHONNODEBUGRANGES": "1"}, {"PYTHONOPTIMIZE": "2"}])
def test_the_interpreters_options(app, env):
    write(app, in_function("'text'\nassert not x\ny = (1,\n  x.y)") + "run()")
    assert statements(*run(app, "shop.orders", env=env)) == ["run()", "y = (1, x.y)"]


def test_the_compilers_warnings_are_not_repeated(app):
    write(app, in_function("x.f('\\d', x is 1)") + "run()")
    run(app, "shop.orders")
    app.python("-m", "compileall", "shop")
    assert app.run(RUNNER, "shop.orders", env={"PYTHONWARNINGS": "always"}).stderr == ""
    assert None not in statements(*run(app, "shop.orders", env={"PYTHONWARNINGS": "error"}))


@pytest.mark.parametrize("mode", ["TIMESTAMP", "UNCHECKED_HASH"])
@pytest.mark.parametrize(("edited", "expected"), [("x + 1", "x + 1"), ("x - 1", None), ("x + (", None)])
def test_source_that_is_not_what_ran_does_not_leave(app, mode, edited, expected):
    file = write(app, in_function("x + 1"))
    before = file.stat()
    py_compile.compile(file, invalidation_mode=py_compile.PycInvalidationMode[mode])
    write(app, in_function(edited))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert statements(*run(app, "shop.orders")) == [expected]


def test_a_file_that_is_edited_between_two_failures(app):
    write(app, "def one(): None.a\ndef two(): None.b\n")
    write(app, "from .orders import one as run", "first")
    edit = f"open(orders.__file__, 'w').write('def one(): None.a\\ndef two(): {SECRET}\\n')"
    write(app, f"from . import orders\n{edit}\nrun = orders.two", "second")
    first, second = run(app, "shop.first", "shop.second")
    assert statements(first) == ["None.a"]
    assert SECRET not in json.dumps(second)


def test_a_function_is_proved_without_the_rest_of_its_file(app):
    source = """
        from __future__ import annotations
        import os.path as paths
        class Base:
            def total(self, x): return paths.join(x)
        class Outer:
            class Order(Base):
                @(lambda method: method)
                def total(self):
                    def inner(a: Missing):
                        return self.__rest(a)
                    y = (
                        inner(1)
                    )
                def __rest(self, a): return super().total(a)
        run = Outer.Order().total
    """
    py_compile.compile(write(app, source), invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write(app, source + "    this does not compile")
    expected = ["y = inner(1)", "return self.__rest(a)", "return super().total(a)", "return paths.join(x)"]
    assert statements(*run(app, "shop.orders")) == expected


def test_an_archive_has_statements_and_bytecode_alone_has_none(app):
    with zipfile.ZipFile(app.root / "app.zip", "w") as archive:
        archive.writestr("shop/__init__.py", in_function("x.y"))
    assert statements(*run(app, "shop")) == ["x.y"]
    (app.root / "app.zip").unlink()
    file = write(app, in_function("x.y"))
    py_compile.compile(file, file.with_suffix(".pyc"))
    file.unlink()
    frame = run(app, "shop.orders")[0]["exception"]["frames"][-1]
    assert (frame["filename"], frame.get("statement")) == ("shop/orders.py", None)


@pytest.mark.parametrize("source", [True, False])
def test_what_reaches_sentry(app, server, source):
    for name, version in ("tornado", "6.5rc1"), ("ours", "1.2"), ("bottle", f"3.0+{SECRET}"):
        app.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
        app.write(f"site/{name}-1.dist-info/RECORD", f"{name}/__init__.py,,\n")
        app.write(f"site/{name}/__init__.py", "def call(f, *args): f(*args)")
    write(
        app,
        "import bottle, json, ours, tornado\n"
        "def run(): ours.call(tornado.call, bottle.call, json.loads, None)",
    )
    app.send_to(server.dsn, packages=["shop", "__main__"], trusted_packages=["ours"])
    app.config["plugins"]["splitter"] = {"source": source}
    app.run(RUNNER, "shop.orders")
    (event,) = server.events
    frames = event["exception"]["values"][0]["stacktrace"]["frames"]
    assert [(frame["filename"], frame.get("context_line", False)) for frame in frames] == [
        ("main.py", source and "importlib.import_module(name).run()"),
        ("shop/orders.py", source and "ours.call(tornado.call, bottle.call, json.loads, None)"),
        ("ours/__init__.py", False),
        ("tornado/__init__.py", False),
        ("bottle/__init__.py", False),
        ("json/__init__.py", False),
    ]
    assert event["modules"] == {"tornado": "6.5rc1"}
    assert str(app.root).encode() not in server.received
