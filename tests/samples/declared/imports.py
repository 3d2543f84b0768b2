import importlib


def missing():
    import no_such_package.tools  # noqa: F401


def missing_sibling():
    from .no_such_sibling import tool  # noqa: F401


def missing_name():
    from json import no_such_name  # noqa: F401


def by_name(name):
    importlib.import_module(name)


def by_builtin(name):
    __import__(name)


def by_exec(name):
    exec(f"import {name}")


def by_raise(name):
    raise ModuleNotFoundError(f"no plugin {name}", name=name)
