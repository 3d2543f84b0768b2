"""Ways in which data could pass for program text. Each reads the bytes that a server received."""

import json
import textwrap

import pytest

SECRET = "zq81walrus"

RUNNER = """
    import app
    telemetry = configure(CONFIG)
    try:
        app.probe(sys.argv[1])
    except Exception as error:
        log.error(error)
    assert telemetry.flush(30)
"""

# SECRET stands for the secret as a literal. `data` holds it too, at run time.
PROBES = {
    "exec": "exec(f'def {data}(): raise ValueError(\"{data} is bad\")\\n{data}()')",
    "eval": "eval(f'{data} + 1')",
    "exec under our file name and globals": """
        source = f'def probe(data):\\n    raise ValueError("{data} is bad")\\nprobe(1)'
        exec(compile(source, __file__, "exec"), globals())
    """,
    "our code under another name": """
        helper.__code__ = helper.__code__.replace(co_qualname=data)
        helper(1)
    """,
    "notebook cell": """
        import code, linecache
        cell = f'class {data}(Exception): pass\\nraise {data}("{data} in a cell")'
        linecache.cache["<cell>"] = (len(cell), None, cell.splitlines(True), "<cell>")
        exec(compile(cell, "<cell>", "exec"), vars(sys.modules["__main__"]))
    """,
    "script run as __main__": """
        import runpy
        runpy.run_path(write(f"{data}.py", FOREIGN), run_name="__main__")
    """,
    "module in the working directory": "write(f'{data}.py', FOREIGN); __import__(data)",
    "module that shadows the standard library": "write('colorsys.py', FOREIGN); import colorsys",
    "module that shadows a well-known library": "write('tornado.py', FOREIGN); import tornado",
    "installed private plugin": """
        write(f"site/{data}-1.dist-info/METADATA", f"Name: {data}\\nVersion: 1\\n")
        write(f"site/{data}-1.dist-info/RECORD", f"{data}.py,,\\n")
        write(f"site/{data}.py", FOREIGN)
        sys.path.append(os.path.abspath("site"))
        __import__(data)
    """,
    "plugin loaded under our package's name": """
        from importlib.util import module_from_spec, spec_from_file_location
        spec = spec_from_file_location(f"app.{data}", write(f"elsewhere/app/{data}.py", FOREIGN))
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
    """,
    "plugin on our package's path": """
        __path__.append(os.path.dirname(write(f"addons/{data}.py", FOREIGN)))
        __import__(f"app.{data}")
    """,
    "class name": "raise type(data, (ValueError,), {'__module__': __name__})('x')",
    "class name bound in our module": "globals()[data] = cls = type(data, (ValueError,), {}); raise cls",
    "class name in builtins": """
        import builtins
        setattr(builtins, data, type(data, (ValueError,), {"__module__": "builtins"}))
        raise getattr(builtins, data)
    """,
    "renamed class": "Failure.__name__ = Failure.__qualname__ = Failure.__module__ = data; raise Failure",
    "type name in a C error": "type(data, (), {})() + 1",
    "function name": "helper.__name__ = helper.__qualname__ = data; helper()",
    "module name": "__import__(data)",
    "enum": "import enum; enum.Enum(data, [data])(7)",
    "named tuple": "import collections; collections.namedtuple(data, [data])()",
    "keyword argument": "helper(**{data: 1})",
    "field key": "other = 'SECRET'; log.error('x', **{data: Safe(1)})",
    "context key": "log.context(**{data: Safe(1)}).__enter__(); log.error('x')",
    "boundary name": "other = 'SECRET'; boundary(data)(helper)(1)",
    "logger name": "import logging; other = 'SECRET'; logging.getLogger(data).error('x')",
    "thread name": "import threading; t = threading.Thread(target=helper, name=data); t.start(); t.join()",
    "source edited after import": """
        write(__file__, open(__file__).read().replace('helper failed', data + ' failed'))
        helper(data)
    """,
    "constant edited after import": """
        global NOTICE
        write(__file__, open(__file__).read().replace('a fixed' + ' notice', data + ' said so'))
        NOTICE = data + " said so"
        notify()
    """,
    "equal to a literal in the function": """
        if data + " too" == "SECRET too":
            raise ValueError(data + " too")
    """,
    "equal to an earlier value": "text = 'SECRET too'; text = f'{data} too'[:]; raise ValueError(text)",
    "equal to a value on another branch": """
        text = "SECRET too"
        if data:
            text = " ".join(sys.argv[1:] + ["too"])
        raise ValueError(text)
    """,
    "equal to another argument of the caller": "compare(data + ' too', 'SECRET too')",
    "equal to a key of the function": "other = {'SECRET': 1}; {}[data]",
    "picks from a table": "raise ValueError({len(data): 'SECRET is ill', 0: 'nobody is'}[len(data)])",
    "picks from a table by get": "raise ValueError(TABLE.get(len(data), 'nobody is'))",
    "interpolated constant": "raise ValueError(f'wrong key {KEY}, phrase {PHRASE}')",
    "concatenated constant": "raise ValueError(PHRASE + ' is not ' + KEY)",
    "constant in a format": "raise ValueError('wrong %s and %d' % (PHRASE, 1) + 'and {}'.format(KEY))",
    "interpolated variable": "message = 'SECRET and more'; raise ValueError(f'cannot send {message}')",
    "concatenated variable": "url = 'db://SECRET/' + str(len(data)); raise ValueError('no ' + url)",
    "concatenated format": "url = 'db://SECRET/{}'; raise ValueError('no ' + url.format(len(data)))",
    "joined list": "command = ['login', 'SECRET']; raise ValueError(' '.join(command))",
    "reassigned variable": "target = KEY; target = f'cannot use {target}'; raise ValueError(target)",
    "extended variable": "link = 'db://SECRET/'; link += str(len(data)); raise ValueError(link)",
    "format in a class's wrapper": "link = 'db://host/SECRET/{}'; raise Failure(link.format(len(data)))",
    "second argument": "raise ValueError('wrong password', PHRASE)",
    "passphrase as the whole message": "raise ValueError(PHRASE)",
    "table written as a function": """
        def diagnose(size):
            if size == 10:
                return "SECRET is ill"
            return "nobody is ill"
        raise ValueError(diagnose(len(data)))
    """,
    "constant of several words": "raise ValueError(MOTTO)",
    "attested under another name": "raise Attested(data)",
    "attested again by type": """
        error = Attested(data, "failed")
        raise type(error)(f"row 7: {error}", data)
    """,
    "second argument of an attested subclass": "raise type('Sub', (Attested,), {})('failed', data)",
    "literal beside the message": "raise ValueError(data[:0] + 'x y'[:1], 'SECRET horse')",
    "literal that a class puts beside the message": "raise Query(len(data), sql='select SECRET')",
    "literal that a class puts into a constant": "raise Command('ssh SECRET', 1)",
    "attested by a subclass": "raise type('Sub', (Attested,), {})(data)",
    "key picked by a conditional": "log.error('x', **({'SECRET': Safe(1)} if data else {'b': Safe(1)}))",
    "literal key picked by a conditional": "{}['SECRET' if data else 'b']",
    "constant as the whole message": "raise ValueError(KEY)",
    "constant in a class's wrapper": "raise Failure(PHRASE)",
    "constant passed to a helper": "helper('SECRET and more')",
    "constant in front of the data": "raise ValueError(MOTTO + str(len(data)))",
    "constant as a further argument": "raise ValueError('wrong answer', MOTTO)",
    "constant in a wrapper without words": "raise ValueError(f'{len(data)}: {MOTTO}')",
    "command after one word": "run = f'login --as SECRET {len(data)}'; raise OSError(f'Failed: {run}')",
    "command in a class without words": "run = f'login --as SECRET {len(data)}'; raise Terse(run)",
    "list after one word": "steps = ['be SECRET now']; raise OSError('Failed: ' + ';'.join(steps))",
    "conversation in a wrapper without words": """
        messages = [{"role": "system", "text": "you are SECRET", "message": "you are SECRET"}]
        raise ValueError(f"Bad: {messages}")
    """,
    "dict spread into the message": "own = {'motto': 'be SECRET now'}; raise ValueError({'n': 1, **own})",
    "dict spread into a format": "own = {'m': 'be SECRET now'}; raise ValueError('{m}!'.format(**own))",
    "password in a dict": "raise ValueError({'user': 1, 'password': 'SECRET horse staple'})",
    "password under a literal key": "own = {'password': 'SECRET horse'}; raise ValueError(own['password'])",
    "password as a keyword": "raise Terse(password='SECRET horse staple')",
    "password in a format": "form = 'host=db password=SECRET db={}'; raise OSError(form.format(1))",
    "secret by its first word": "PROMPT_V2 = 'you are SECRET {}'; raise ValueError(PROMPT_V2.format(1))",
    "constant as an argument of a log record": "import logging; logging.error('%s: %s', 1, MOTTO)",
    "picks from a table by a computed key": """
        table = {"a": "SECRET is ill", "b": "nobody is ill"}
        raise ValueError(table["a" * bool(data)])
    """,
    "constant after the data": "raise ValueError(str(len(data)), MOTTO)",
    "constant after data that equals it": "raise Exception(f'{data} for ever'[:], MOTTO)",
    "stripped constant in a wrapper without words": "raise ValueError(f'{len(data)}: ' + MOTTO.strip())",
    "formatted constant in a wrapper without words": "raise ValueError(f'{len(data)}: ' + MOTTO.format(1))",
    "list of names": "people = ['SECRET Roe', 'John Roe']; raise ValueError(', '.join(people))",
    "variable put after words": "seed = 'SECRET horse'; seed = 'failed with ' + seed; raise ValueError(seed)",
    "word in a reassigned message": "msg = 'SECRET'; msg = f'cannot sign {msg} now'; raise ValueError(msg)",
    "literal for a class's password": "raise Failure('SECRET horse staple')",
    "details in a wrapper without words": "login_details = MOTTO; raise ValueError(f'1: {login_details}')",
    "secret by its owner's name": "raise ValueError(Credentials.ADMIN)",
    "secret by its helper's name": "get_password = lambda: 'SECRET horse'; raise ValueError(get_password())",
    "table of constants written as a function": """
        def pick(size):
            if size == 10:
                return MOTTO
            return NOTICE
        raise ValueError(pick(len(data)))
    """,
    "literal in a secret's wrapper": "Secret = str; raise ValueError(f\"1: {Secret('SECRET horse')}\")",
    "note": "error = ValueError('x'); error.add_note('SECRET'); error.add_note(data); raise error",
    "cause": "raise ValueError('x') from KeyError(data)",
    "suppressed context": """
        try:
            int(data)
        except ValueError as error:
            raise RuntimeError(error) from None
    """,
    "group member": "raise ExceptionGroup(data, [ValueError(data), ExceptionGroup(data, [OSError(data)])])",
    "syntax error": "compile(f'{data} = = 1', data, 'exec')",
    "attested around unattested": """
        try:
            open(data)
        except OSError as error:
            raise Attested(f"failed: {error}", "failed") from error
    """,
    "attested exception object": "raise Attested(ValueError(data))",
    "error code": "error = Failure(); error.code = error.type = error.returncode = data; raise error",
    "breadcrumb": "log.info(data, a=data); log.warning(f'x {data}', exc=KeyError(data)); helper(1)",
}

APP = """
import os, sys
from telemetry_core import Safe, boundary, log
from telemetry_core import TelemetrySafeError_I_VERIFIED_THIS_IS_NOT_CODE_OR_FILEPATHS as Attested

KEY = "SECRET"
PHRASE = "SECRET horse staple"
TABLE = {10: "SECRET is ill"}
NOTICE = "a fixed notice"
MOTTO = "SECRET for ever"
FOREIGN = "class NAME(Exception): pass\\ndef NAME_f(): raise NAME('NAME is bad')\\nNAME_f()"
FOREIGN = FOREIGN.replace("NAME", sys.argv[1])

class Failure(Exception):
    def __init__(self, password=None):
        super().__init__(f"wrong password {password}")

class Query(Exception):
    def __init__(self, text, sql):
        self.text, self.sql = text, sql
    def __str__(self):
        return f"{self.text} [{self.sql}]"

class Command(Exception):
    FORM = "{} ended with {}"
    def __init__(self, command, status):
        super().__init__(self.FORM.format(command, status))

class Credentials:
    ADMIN = "SECRET horse staple"

class Terse(Exception):
    def __init__(self, password):
        super().__init__(f"Failed: {password}")

def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)
    __import__("importlib").invalidate_caches()
    return os.path.abspath(path)

def helper(value):
    raise ValueError(f"helper failed on {value}" if value == 1 else f"{value} failed")

def compare(given, expected):
    raise ValueError(given)

def notify():
    raise ValueError(NOTICE)

def probe(data):
"""


def run_probe(app, server, body, **options):
    source = APP + textwrap.indent(textwrap.dedent(body), "    ")
    app.write("app/__init__.py", source.replace("SECRET", SECRET))
    app.send_to(server.dsn, packages=["app"])
    app.config["plugins"]["splitter"] = options
    done = app.run(RUNNER, SECRET)
    assert "telemetry-core" not in done.stderr  # a broken splitter would reveal nothing too
    assert server.events


@pytest.mark.parametrize("name", PROBES)
def test_the_probe_reveals_nothing(app, server, name):
    run_probe(app, server, PROBES[name])
    assert SECRET.encode() not in server.received


@pytest.mark.parametrize("source", [True, False])
def test_a_key_picked_by_a_conditional_look_up_leaves_only_within_its_statement(app, server, source):
    run_probe(app, server, "row = {}; row['SECRET'] if data else row['b']", source=source)
    statement = json.dumps(f'row["{SECRET}"] if data else row["b"]').encode()
    assert (statement in server.received) == source
    assert SECRET.encode() not in server.received.replace(statement, b"")


def test_a_logger_named_by_data_does_not_leave_even_if_a_module_has_that_name(app, server):
    run_probe(app, server, "import calendar as c, logging; logging.getLogger(c.__name__).error('x')")
    assert b"calendar" not in server.received


def test_the_probes_can_fail_because_a_message_literal_does_leave(app, server):
    run_probe(app, server, "raise ValueError('SECRET is typed right here')")
    assert SECRET.encode() in server.received
