"""What a report says beyond the failing statement's own words, still without data."""

import importlib
import importlib.metadata
import pkgutil

import pytest

import telemetry_core


def safe_form(app, source, **settings):
    app.config |= {"packages": ["__main__"]} | settings
    app.run(f"configure(CONFIG)\n{source}", "vexley", status=1)
    safe = app.records[-1]["safe"]
    assert "vexley" not in str(safe)
    return safe


WRAPPING = """
import click
ADVICE = "{{}}; ask vexley"
class Failed(Exception):
    def __init__(self, error):
        self.error = error
    def __str__(self):
        return f"cannot import: {{self.error}}"
def fail(error):
    raise click.UsageError(f"{{error}}")
def run(path):
    try:
        raise ValueError(f"no row {{path}}")
    except ValueError as e:
        text = "no row " + path
        {}
run(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("statement", "title"),
    [
        ("raise click.ClickException(str(e))", "no row <*>"),
        ("raise RuntimeError(e) from None", "no row <*>"),
        ("raise RuntimeError(e.args[0])", "no row <*>"),
        ("raise RuntimeError(f'import failed: {e}')", "import failed: no row <*>"),
        ("raise RuntimeError('%s failed: %s' % (path, e)) from e", "<*> failed: no row <*>"),
        ("raise RuntimeError('failed: ' + str(e))", "failed: no row <*>"),
        ("raise RuntimeError(f'{path}: {e}')", "<path>: no row <*>"),
        ("message = str(e); raise RuntimeError(message)", "no row <*>"),
        ("raise Failed(e)", "cannot import: no row <*>"),
        ("fail(e)", "no row <*>"),
        ("raise RuntimeError(ADVICE.format(e))", "no row <*>"),
        ("raise RuntimeError(f'import failed: {text}')", "import failed: <*>"),
        ("e = text; raise RuntimeError(f'import failed: {e}')", "import failed: <*>"),
        ("raise RuntimeError(f'import failed: {e}') from OSError(path + '!')", "import failed: <*>"),
    ],
)
def test_a_wrapper_takes_the_title_of_what_its_statement_wraps(app, statement, title):
    assert safe_form(app, WRAPPING.format(statement))["exception"]["message"] == title


def test_one_wrapper_has_the_title_of_each_cause(app):
    app.config["packages"] = ["__main__"]
    app.run("""
        configure(CONFIG)
        for parse in [int, float] * 3:
            with boundary("job"):
                try:
                    parse("x")
                except ValueError as error:
                    raise RuntimeError(f"bad cell: {error}") from None
    """)
    assert [record["safe"]["exception"]["message"][:19] for record in app.records] == [
        "bad cell: invalid l",
        "bad cell: could not",
    ] * 3


@pytest.mark.parametrize(
    ("statement", "variables", "title"),
    [
        ("click.Path().total", "off", "'Path' object has no attribute 'total'"),
        ("click.Context.total", "off", "type object 'Context' has no attribute 'total'"),
        ("sys.total", "off", "module 'sys' has no attribute 'total'"),
        ("sys.modules[__name__].total", "off", "module '<*>' has no attribute 'total'"),
        (
            "datetime.date.min * Minor()",
            "off",
            "unsupported operand type(s) for *: 'datetime.date' and '<*>'",
        ),
        ("Minor().total", "types", "'Minor' object has no attribute 'total'"),
        ("Option().total", "off", "'<*>' object has no attribute 'total'"),
        ("type(sys.argv[1], (), {})().total", "types", "'<*>' object has no attribute 'total'"),
        ("getattr(1, 'Context')", "off", "'int' object has no attribute '<*>'"),
    ],
)
def test_the_interpreters_messages_name_public_classes_and_modules(app, statement, variables, title):
    source = f"import click, datetime, json\nclass Minor: pass\nclass Option: pass\n{statement}"
    assert safe_form(app, source, variables=variables)["exception"]["message"] == title


def test_declared_public_dependencies_have_their_versions_without_a_frame(app):
    app.write("requirements.txt", "Click>=8\nours\nnot-installed")
    app.write("site/ours-1.dist-info/METADATA", "Name: ours\nVersion: 1\n")
    safe = safe_form(app, "sys.path.append('site'); raise KeyError")
    assert safe["libraries"] == {"click": importlib.metadata.version("click")}


def test_our_errors_go_by_their_public_names(app):
    safe = safe_form(app, "configure({'level': sys.argv[1]})")
    assert safe["exception"]["type"] == app.records[-1]["exception"]["type"]
    assert safe["exception"]["type"] == "telemetry_core.errors.InvalidOptions"


def test_every_public_error_names_a_public_module_that_has_it():
    names = [found.name for found in pkgutil.walk_packages(telemetry_core.__path__, "telemetry_core.")]
    modules = [importlib.import_module(name) for name in names if "._" not in name]
    exported = [getattr(module, name) for module in modules for name in getattr(module, "__all__", ())]
    errors = [cls for cls in exported if isinstance(cls, type) and issubclass(cls, BaseException)]
    assert len(errors) > 15
    for cls in errors:
        assert "._" not in cls.__module__
        assert getattr(importlib.import_module(cls.__module__), cls.__name__) is cls
