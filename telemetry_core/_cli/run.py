"""`telemetry run`: an unmodified program, run as `python` would run it, under the pipeline."""

from __future__ import annotations

import builtins
import os
import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from importlib.util import find_spec
from types import ModuleType, TracebackType
from typing import Any

import click
from msgspec.structs import replace

from .._config.loading import load_config
from .._config.program import Program
from .._runtime.lifecycle import start
from .options import config_option

_MUST_STAY = ("__main__", "telemetry_core", "telemetry_plugins")


@click.command(context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
@config_option
@click.argument(
    "command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="SCRIPT | -m MODULE [ARGS]..."
)
def run(config_file: str | None, command: tuple[str, ...]) -> Callable[[], None]:
    """Run a program, recording what it logs and how it crashes.

    Its arguments and exit status stay as they are. A crash is shown as an overview.
    """
    target, *arguments = command
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={}, __cached__=None)
    if target.startswith("-m"):
        module = target[2:] or (arguments.pop(0) if arguments else "")
        if not module or module.startswith("."):
            raise click.UsageError("-m needs the name of a module")
        root = None if sys.flags.safe_path else os.getcwd()
        package = module.partition(".")[0]
        program = Program(package, package)
        sys.argv = ["-m", *arguments]
    elif target.startswith("-"):
        raise click.NoSuchOption(target)
    else:
        module = None
        root = _describe_script(main, target)
        program = Program.of(vars(main))
        sys.argv = [target, *arguments]
    if not sys.flags.safe_path:
        del sys.path[0]  # our own import root
    if root:
        sys.path.append(root)  # for its metadata, and last so that it hides nothing from us yet
    config = load_config(config_file, program)
    crash = {"overview": True, **config.plugins.get("crash", {})}
    config = replace(config, plugins={**config.plugins, "crash": crash})
    if module is not None:
        if (spec := _peek_spec(module, root)) is None:
            raise click.ClickException(f"no module named '{module}' can be run")
        _describe_module(main, spec)
        config = replace(config, program=program._replace(module=spec.name, file=spec.origin or ""))
    sys.modules["__main__"] = main
    # Prepared now, while the program's own `email.py` or `ssl.py` cannot get in the way.
    start(config, (), is_the_app=True).prepare()
    if root is not None:
        _import_from(root)
    return partial(_execute, main, module)


def _describe_script(main: ModuleType, target: str) -> str | None:
    """Returns the import root that Python would give the script."""
    path = os.path.abspath(target)
    if not os.path.exists(path):
        advice = ". Give a script's path, or -m MODULE, as you would to python"
        if target.endswith(".py"):
            advice = ""
        raise click.UsageError(f"cannot open '{target}': no such file{advice}")
    if (finder := pkgutil.get_importer(path)) is not None:  # a directory or a zip file
        if (spec := finder.find_spec("__main__")) is None:
            raise click.UsageError(f"'{target}' has no __main__ module")
        _describe_module(main, spec)
        return path
    loader = SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader
    vars(main).update(__file__=path, __loader__=loader("__main__", path))
    return None if sys.flags.safe_path else os.path.dirname(os.path.realpath(path))


def _import_from(root: str) -> None:
    """The program's own `email.py` or `queue.py` must outrank the module that we have loaded by that name."""
    if sys.path[-1] == root:
        sys.path.pop()
    sys.path.insert(0, root)
    shadowed = set()
    for name in sorted(sys.modules):
        parent, loaded = name.rpartition(".")[0], getattr(sys.modules[name], "__spec__", None)
        may_go = parent in shadowed or not (parent or name in _MUST_STAY)
        if may_go and loaded and loaded.has_location:
            own = PathFinder.find_spec(name, [os.path.join(root, *parent.split("."))])
            if own is not None and own.origin not in (None, loaded.origin):
                shadowed.add(name)
                del sys.modules[name]


def _describe_module(main: ModuleType, spec: ModuleSpec) -> None:
    vars(main).update(
        __spec__=spec,
        __file__=spec.origin,
        __cached__=spec.cached,
        __loader__=spec.loader,
        __package__=spec.parent,
    )


def _peek_spec(name: str, root: str | None) -> ModuleSpec | None:
    """What `-m name` will run, found without running its packages' code before the pipeline is up."""
    top, *rest = name.split(".")
    own = PathFinder.find_spec(top, [root] if root else [])
    spec = own if own and own.loader else find_spec(top)  # a bare directory comes last
    while spec is not None and spec.submodule_search_locations is not None:
        child = f"{spec.name}.{rest.pop(0) if rest else '__main__'}"
        finders = filter(None, map(pkgutil.get_importer, spec.submodule_search_locations))
        spec = next(filter(None, (finder.find_spec(child) for finder in finders)), None)
    return None if rest else spec


def _execute(main: ModuleType, module: str | None) -> None:
    try:
        if module is not None:
            if main.__package__:
                __import__(main.__package__)
            sys.argv[0] = str(main.__file__)
        loader: Any = main.__loader__
        if main.__spec__ is None and isinstance(loader, SourceFileLoader):
            code = compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True)
        else:
            code = loader.get_code(main.__spec__.name if main.__spec__ else "__main__")
        exec(code, vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        # The interpreter reports it and ends as it would: by SIGINT, or with status 1.
        _hide_our_frames(error.__traceback__ and error.__traceback__.tb_next)
        raise


def _hide_our_frames(of_the_program: TracebackType | None) -> None:
    hook = sys.excepthook

    def report(cls: type[BaseException], error: BaseException, traceback: object) -> None:
        sys.excepthook, error.__traceback__ = hook, of_the_program
        hook(cls, error, of_the_program)

    sys.excepthook = report
