"""`telemetry audit`: list the app's own text that can leave, and compare that with a reviewed list."""

from __future__ import annotations

import gc
import json
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import click

from .._base import clean, printable
from .._config.loading import load_config
from .._config.program import Program
from .._config.schema import Config
from .._privacy.masks import mask_tokens
from .options import UNKNOWN_PACKAGE, config_option

_TITLE = "# What can leave this app, by `telemetry audit`. <*> stands for a value that stays on the machine."
_KINDS = {
    "setting": "Settings that decide how much leaves",
    "secret": "REVIEW: literals that look like secrets. The mask hides what is shown as <*>, and no more",
    "attested": "REVIEW: attestations. The value of each expression leaves",
    "unread": "REVIEW: files that could not be read, so their text is missing here",
    "message": "Messages of exceptions, log calls and breadcrumbs",
    "route": "Routes and their prefixes",
    "task": "Names given to tasks",
    "logger": "Names given to loggers",
    "boundary": "Names of boundaries",
    "transaction": "Names of sentry-sdk's transactions and monitors",
    "fingerprint": "Fingerprints for sentry-sdk, which leave as a digest",
    "key": "Keys that a KeyError can name",
    "wordless": "Statements that send no words of their own, only names or the error that they wrap",
}
_WHAT_ELSE = """
# What else leaves, and is not listed:
# - the names of modules, files, functions, classes and variables, and line numbers;
# - each frame's statement with its literals blanked, except keys such as row["price"] and small numbers;
# - the names of declared tables, columns and fields, and codes from fixed sets, such as an HTTP status;
# - the messages of Python and of the app's dependencies, with holes for their values;
# - the app's name, version and environment, versions of libraries, the OS family, times and random ids."""

Line = tuple[str, str, str]
"""A kind, a place and a text."""


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@config_option
@click.option(
    "--check",
    "reviewed",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Exit with 1 if something can leave that FILE, an earlier output, does not list.",
)
def audit(paths: tuple[Path, ...], config_file: str | None, reviewed: Path | None) -> None:
    """List all of the app's own text that can leave, without running the app.

    Its packages are looked for in the directories among PATHS, beside the config, and on the import path.
    Give its scripts as PATHS too.
    """
    if config_file is None:
        raise click.UsageError("this command needs the app's settings, so give --config")
    config = load_config(config_file, Program("app", UNKNOWN_PACKAGE), quiet=True)
    if config.packages == (UNKNOWN_PACKAGE,):
        raise click.UsageError("the config must list the app's `packages`")
    known = _read(reviewed) if reviewed else []
    home = Path(config_file).absolute().parent
    lines = _lines(config, [*paths, *filter(Path.is_dir, (home, home / "src"))])
    if reviewed is None:
        _print(_TITLE, *_sections(lines), _WHAT_ELSE)
    elif new := _new(lines, known):
        _print(f"# New since {reviewed}. Review it, and then write that file again.", *_sections(new))
        raise SystemExit(1)
    else:
        _print("Nothing new can leave.")


def _lines(config: Config, paths: list[Path]) -> list[Line]:
    findings = import_module("telemetry_plugins.splitter.audit").findings
    gc.disable()  # all of the app's code stays in use, and collecting would double the time
    try:
        lines = [("setting", key, json.dumps(value, default=str)) for key, value in _settings(config)]
        for kind, place, text in findings(config, paths, _masked):
            is_code = kind in ("attested", "wordless")
            lines.append((kind, place, text if is_code else json.dumps(text, ensure_ascii=False)))
    finally:
        gc.enable()
    return sorted((kind, printable(place), printable(text)) for kind, place, text in lines)


def _masked(text: str) -> str:
    """As the gate masks it, but not cut."""
    return mask_tokens(clean(text, len(text) + 1))


def _settings(config: Config) -> Iterator[tuple[str, object]]:
    """One for each item of a list, so that to drop an item adds no line. No option that may hold a key."""
    for key in ("packages", "trusted_packages", "safe_fields", "enable"):
        yield from ((key, item) for item in getattr(config, key))
    for key in ("remote", "level", "remote_level", "user_field", "installation_id"):
        if getattr(config, key):
            yield key, getattr(config, key)
    if config.variables in ("types", "shapes"):
        yield "variables", config.variables
    yield from ((f"tags.{key}", value) for key, value in config.tags.items())
    for plugin, option, default in (("splitter", "source", True), ("otel", "app_provider", False)):
        if config.plugins.get(plugin, {}).get(option, default):
            yield f"plugins.{plugin}.{option}", True


def _sections(lines: list[Line]) -> Iterator[str]:
    for kind, heading in _KINDS.items():
        section = [f"{kind} {place}: {text}" for its_kind, place, text in lines if its_kind == kind]
        if section:
            yield f"\n# {heading}"
            yield from section


def _print(*lines: str) -> None:
    click.echo("\n".join(lines).encode("utf-8", "backslashreplace"))  # the same bytes in any locale


def _read(file: Path) -> list[Line]:
    content = file.read_bytes()
    encoding = json.detect_encoding(content)  # PowerShell's is UTF-16
    lines = []
    for line in content.decode(encoding, "replace").split("\n"):
        kind, _, rest = line.rstrip("\r").partition(" ")
        place, _, text = rest.partition(": ")
        lines.append((kind, place, text))
    return lines


def _new(lines: list[Line], known: list[Line]) -> list[Line]:
    """A text may move anywhere. An attestation may not, since elsewhere its names mean other values."""
    texts = {(kind, text) for kind, _, text in known}
    new = []
    for kind, place, text in (Counter(lines) - Counter(known)).elements():
        is_tied_to_its_place = kind in ("attested", "setting", "unread")
        if is_tied_to_its_place or (kind != "wordless" and (kind, text) not in texts):
            new.append((kind, place, text))
    return new
