"""Find the enabled plugins, check them, and call their hooks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import pluggy
from msgspec import Struct
from msgspec.structs import replace

from .. import hooks
from .._base import AssemblyFailed, InvalidOptions, raise_if_from_signal_handler
from .._config.schema import Config
from .._config.validation import did_you_mean, nearest
from .._local.reports import Faults, describe

GROUP = "telemetry_core"
DEFAULTS = ("jsonl", "splitter", "crash", "logging")

BUILT_IN = {
    "celery": "telemetry_plugins.celery:",
    "console": "telemetry_plugins.console:",
    "crash": "telemetry_plugins.crash:",
    "django": "telemetry_plugins.django:",
    "jsonl": "telemetry_plugins.jsonl:",
    "logging": "telemetry_plugins.logging_bridge:",
    "loguru": "telemetry_plugins.loguru_bridge:",
    "native": "telemetry_plugins.native:",
    "otel": "telemetry_plugins.otel:",
    "rq": "telemetry_plugins.rq:",
    "sentry": "telemetry_plugins.sentry:",
    "sentry_sdk": "telemetry_plugins.sentry.sdk:",
    "splitter": "telemetry_plugins.redaction:Redaction",
    "structlog": "telemetry_plugins.structlog_bridge:",
}

_HOOKS = [name for name in vars(hooks) if name.startswith("telemetry_")]


class Implementation(Struct, frozen=True):
    plugin: str
    call: Callable[..., Any]


class Plugins:
    def __init__(self, config: Config, objects: Iterable[object]) -> None:
        self._config = config
        self.objects = objects = tuple(objects)
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(hooks)
        given = [(_name_of(plugin), plugin) for plugin in objects]
        # Looking for other packages' plugins is slow, and a frozen app has no metadata to look in.
        named = {*config.enable, *config.disable, *config.plugins}
        installed = installed_plugins(scan=not named <= {*BUILT_IN, *dict(given)})
        _check_names(config, {*installed, *dict(given)})
        for name in enabled_names(config):
            if name not in dict(given):
                self._register(name, _load(name, installed[name]))
        for name, plugin in given:
            self._register(name, plugin)

    def implementations(self, hook: str) -> list[Implementation]:
        """In the order of registration. Each takes the hook's one argument, whether it declared it or not."""
        implementations = []
        for found in getattr(self._manager.hook, hook).get_hookimpls():
            call = found.function
            if not found.argnames and hook != "telemetry_trace":
                call = partial(_without_the_argument, call)
            implementations.append(Implementation(found.plugin_name, call))
        return implementations

    def assemble(
        self, hook: str, check: Callable[[Any], Any] = lambda result: result, config: Config | None = None
    ) -> list[Any]:
        """The results of a set-up hook. `check` may refuse one by raising."""
        results = []
        for found in self.implementations(hook):
            with _setting_up(found.plugin):
                if (result := found.call(config or self._config)) is not None:
                    results.append(check(result))
        return results

    def _register(self, name: str, plugin: object) -> None:
        if inspect.isclass(plugin):
            raise AssemblyFailed(f"plugin '{name}' is a class. Pass an instance: {name}()")
        self._check_hooks(name, plugin)
        with _setting_up(name):
            self._manager.register(plugin, unique(name, dict(self._manager.list_name_plugin())))

    def _check_hooks(self, name: str, plugin: object) -> None:
        """Refuse what pluggy would accept and then never call."""
        found = 0
        for attribute in dir(plugin):
            options = self._manager.parse_hookimpl_opts(plugin, attribute)
            if options is None:
                if attribute in _HOOKS:
                    raise AssemblyFailed(f"plugin '{name}': {attribute} lacks the @hookimpl decorator")
                continue
            found += 1
            hook = options.get("specname") or attribute
            if hook not in _HOOKS and not options.get("optionalhook"):
                raise AssemblyFailed(f"plugin '{name}': unknown hook '{hook}'. {did_you_mean(hook, _HOOKS)}")
            if is_async(getattr(plugin, attribute)) or options.get("wrapper") or options.get("hookwrapper"):
                raise AssemblyFailed(
                    f"plugin '{name}': {hook} must be a plain function, not async or a wrapper"
                )
        if not found:
            raise AssemblyFailed(
                f"plugin '{name}' implements no hook. To add a sink, return it from a method "
                "telemetry_local_sinks or telemetry_remote_sinks that is marked @hookimpl"
            )


def installed_plugins(scan: bool = True) -> dict[str, set[str]]:
    """What each name stands for. A package cannot enable itself by taking a built-in plugin's name."""
    installed: dict[str, set[str]] = {}
    if scan:
        from importlib.metadata import entry_points

        for point in entry_points(group=GROUP):
            installed.setdefault(point.name, set()).add(f"{point.module}:{point.attr or ''}")
    return installed | {name: {target} for name, target in BUILT_IN.items()}


def enabled_names(config: Config) -> list[str]:
    return [name for name in dict.fromkeys((*DEFAULTS, *config.enable)) if name not in config.disable]


def unique(name: str, taken: dict[str, Any]) -> str:
    return next(n for n in (name, *(f"{name}-{i + 2}" for i in range(len(taken)))) if n not in taken)


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _name_of(plugin: object) -> str:
    return str(getattr(plugin, "name", None) or getattr(plugin, "__name__", type(plugin).__name__))


def _without_the_argument(function: Callable[[], Any], argument: object) -> Any:
    return function()


def _check_names(config: Config, known: set[str]) -> None:
    named = [(key, name) for key in ("enable", "disable") for name in getattr(config, key)]
    # A table may be for a plugin that is not here today, so only what looks like a typo is refused.
    named += [("plugins", name) for name in config.plugins.keys() - known if nearest(name, known, 0.8)]
    for key, name in named:
        if name not in known:
            raise config.invalid(key, f"names the unknown plugin '{name}'. {did_you_mean(name, known)}")


def _load(name: str, targets: set[str]) -> object:
    if len(targets) > 1:
        offers = ", ".join(sorted(targets))
        raise AssemblyFailed(f"several packages offer the plugin '{name}' ({offers}). Remove one")
    with _setting_up(name):
        module, _, attributes = next(iter(targets)).partition(":")
        plugin: object = import_module(module)
        for attribute in filter(None, attributes.split(".")):
            plugin = getattr(plugin, attribute)
        return plugin() if inspect.isclass(plugin) else plugin


@contextmanager
def _setting_up(plugin: str) -> Iterator[None]:
    try:
        yield
    except (InvalidOptions, AssemblyFailed):
        raise
    except Exception as error:
        raise_if_from_signal_handler(error)
        if type(error) is RuntimeError and error.__cause__:  # Python 3.11 wraps what `__set_name__` raises
            raise_if_from_signal_handler(error.__cause__)
        missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
        advice = missing and f". Install the package that provides '{missing}', or disable the plugin"
        raise AssemblyFailed(f"plugin '{plugin}' could not be set up: {describe(error)}{advice}") from error


class AppPackages:
    """The app's packages: those of the config, and those that plugins find later."""

    def __init__(self, config: Config, plugins: Plugins, faults: Faults) -> None:
        self.config = config
        """The settings, with the packages that have been found so far."""
        self.unanswered = plugins.implementations("telemetry_packages")
        self._faults = faults

    def ask(self, on_more: Callable[[], None]) -> None:
        """Takes no lock. A hook stays unanswered until its answer is in force, so threads may both ask."""
        for hook in self.unanswered:
            if (names := self._answer(hook)) is None:
                continue
            if new := [name for name in names if name not in self.config.packages]:
                self.config = replace(self.config, packages=(*self.config.packages, *new))
                on_more()
            self.unanswered = [other for other in self.unanswered if other is not hook]

    def _answer(self, hook: Implementation) -> list[str] | None:
        try:
            if (answer := hook.call(self.config)) is None:
                return None
            names = list(dict.fromkeys(answer))
            if isinstance(answer, str) or not all(p.isidentifier() for n in names for p in n.split(".")):
                raise TypeError("telemetry_packages must return a list of the names of packages")
        except BaseException as error:
            self._faults.hook_failed(hook.plugin, error)
            return []
        return names
