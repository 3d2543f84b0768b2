"""Whose frames and messages leave."""

import pytest

RUNNER = """
    sys.path.append(os.path.abspath("site"))
    configure(CONFIG)
    try:
        import app
    except Exception as error:
        log.error(error)
"""


def install(app, name, files, requires=()):
    for file, source in files.items():
        app.write(f"site/{file}", source)
    headers = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    app.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n{headers}")
    app.write(f"site/{name}-1.dist-info/RECORD", "".join(f"{file},,\n" for file in files))


def library(app, requires):
    install(app, "middle_ware", {"middle.py": "import deep"}, requires)
    install(app, "deep_lib", {"deep.py": "class DeepError(KeyError): pass\nraise DeepError('deep trouble')"})


def seen(app, **settings):
    app.config |= {"packages": ["app"]} | settings
    app.run(RUNNER)
    exception = app.records[-1]["safe"]["exception"]
    return exception["type"], exception["message"], [frame["module"] for frame in exception["frames"][1:]]


TRUSTED = "deep.DeepError", "'deep trouble'", ["app", "middle", "deep"]


def test_an_undeclared_library_is_not_trusted(app):
    library(app, ["deep-lib"])
    app.write("app/__init__.py", "import middle")
    assert seen(app) == ("KeyError", None, ["app", "<other>"])
    assert seen(app, trusted_packages=["middle"]) == TRUSTED


def test_an_installed_apps_dependencies_are_trusted_with_theirs(app):
    library(app, ["Deep.Lib >=1"])
    install(app, "my_app", {"app/__init__.py": "import middle"}, ["middle-ware[x]; python_version > '3'"])
    assert seen(app) == TRUSTED


def test_a_librarys_optional_extras_are_not(app):
    library(app, ["deep-lib; extra == 'all'"])
    install(app, "app", {"app/__init__.py": "import middle"}, ["middle-ware"])
    assert seen(app) == ("KeyError", None, ["app", "middle", "<other>"])


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", "[project]\ndependencies = ['middle-ware>=1']"),
        ("requirements.txt", "middle_ware==1"),
    ],
)
def test_a_checkouts_dependencies_are_trusted(app, file, text):
    library(app, ["deep-lib"])
    app.write("app/__init__.py", "import middle")
    app.write(file, text)
    assert seen(app) == TRUSTED


def test_a_file_dropped_into_an_installed_app_is_not_the_apps(app):
    install(app, "app", {"app/__init__.py": "import app.own", "app/own.py": "import app.addon"})
    app.write("site/app/addon.py", "raise ValueError('customer text')")
    assert seen(app) == ("ValueError", None, ["app", "app.own", "<other>"])


def test_an_app_without_sources_is_trusted(app):
    source = app.write("app.py", "raise ValueError(f'no sources in {__file__}')")
    app.python("-m", "compileall", "-b", source)
    source.unlink()
    assert seen(app) == ("ValueError", "no sources in <*>", ["app"])


def test_so_is_an_installed_one_with_its_dependencies_but_not_its_add_ons(app):
    library(app, ["deep-lib"])
    install(
        app, "app", {"app/__init__.py": "import app.own", "app/own.py": "import app.addon"}, ["middle-ware"]
    )
    app.write("site/app/addon.py", "import middle")
    app.python("-m", "compileall", "-b", "site")
    for source in list(app.root.glob("site/**/*.py")):
        source.unlink()
    assert seen(app) == (*TRUSTED[:2], ["app", "app.own", "<other>", "middle", "deep"])


@pytest.mark.parametrize(
    "write", ["shutil.copy('rule.txt', 'app/rule.py')", "shutil.copy2('rule.txt', 'app/rule.py')"]
)
def test_a_module_written_after_the_program_started_is_not_the_programs(app, write):
    app.write("rule.txt", "raise ValueError('customer text')")
    app.write("app/__init__.py", f"import shutil; {write}; import app.rule")
    assert seen(app) == ("ValueError", None, ["app", "<other>"])


def test_a_private_dependency_follows_the_apps_rule_and_a_public_one_the_looser(app):
    source = "TEXT = 'a constant text'\nraise ValueError(TEXT)"
    install(app, "ours", {"ours.py": source})
    install(app, "tornado", {"tornado.py": source})
    app.write("app/__init__.py", "import ours")
    assert seen(app, trusted_packages=["ours"])[1] == "<TEXT>"
    app.write("app/__init__.py", "import tornado")
    assert seen(app)[1] == "a constant text"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("fail('written here')", "written here"),
        ("fail(TEXT)", None),
        ("connect('db://host/x')", "cannot reach <*>"),
        ("use('db host')", None),
    ],
)
def test_a_constant_that_the_app_hands_to_a_public_library_is_the_apps(app, call, message):
    source = """
        def fail(text): raise ValueError(text)
        def connect(url): raise ValueError(f"cannot reach {url}")
        def use(url):
            url.split()
            raise ValueError(url)
    """
    install(app, "tornado", {"tornado.py": source})
    app.write("app/__init__.py", f"from tornado import *\nTEXT = 'a constant text'\n{call}")
    assert seen(app)[1] == message


def test_checking_a_script_leaves_no_trace(app):
    done = app.run("configure(CONFIG); 1 is 1; log.error('x')")
    assert app.records[0]["safe"]["message"] == "x"
    assert done.stderr.count("SyntaxWarning") == 1
    assert not (app.root / "__pycache__").exists()
