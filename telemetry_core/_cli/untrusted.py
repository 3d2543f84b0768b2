"""For `doctor`: whose frames have lately left as `<other>`. It opens no path that the log names."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

from .._config.schema import Config
from .._local.reader import UnreadableLog
from ..sinks import OTHER_FRAME
from ..store import LogReader
from .groups import utc

_DAYS = 7
_MOST = 20
_INSTALLED = ("site-packages", "dist-packages")


def untrusted_packages(config: Config) -> dict[str, str]:
    """Each package's name, with how often it was hidden and the setting that would show it."""
    first_day = utc(time.time() - _DAYS * 86_400)[:10]
    errors: Counter[tuple[str, str]] = Counter()
    with suppress(UnreadableLog):
        for record in LogReader(config.directory).records(containing=OTHER_FRAME.module, first_day=first_day):
            with suppress(KeyError, TypeError, AttributeError):  # a damaged line
                kept, sent = record["exception"], record["safe"]["exception"]
                owners = _hidden(kept, sent, record["cwd"], _script(kept))
                errors.update({(name, _setting(name, setting, config)) for name, setting in owners})
    return {
        name: f'<other> in {count} of the last {_DAYS} days\' errors; to show it, add "{name}" to {setting}'
        for (name, setting), count in errors.most_common(_MOST)
        if name not in (*config.packages, *config.trusted_packages)
    }


def _setting(name: str, guess: str, config: Config) -> str:
    """An installed package is a library, unless the config has it under its distribution's name."""
    own = {re.sub(r"[-.]", "_", each).lower() for each in (config.app, *config.packages)}
    return "packages" if name.lower() in own else guess


def _script(exception: Any) -> str | None:
    """The file that was run, if the stack starts in it."""
    return next((f["path"] for f in exception.get("frames", ())[:1] if f["function"] == "<module>"), None)


def _hidden(kept: Any, sent: Any, cwd: str, script: str | None) -> Iterator[tuple[str, str]]:
    shown = {(frame["function"], frame["line"]) for frame in sent["frames"]}
    if len(sent["frames"]) < 100:  # a longer stack is cut, whoever owns it
        for frame in kept.get("frames", ()):
            if (frame["function"], frame["line"]) not in shown and frame["path"].endswith(".py"):
                yield _owner(frame["path"], cwd, is_script=frame["path"] == script)
    for link in "cause", "context":
        if kept.get(link) and sent.get(link):
            yield from _hidden(kept[link], sent[link], cwd, script)
    for member, sent_member in zip(kept.get("members", ()), sent.get("members", ()), strict=False):
        yield from _hidden(member, sent_member, cwd, script)


def _owner(file: str, cwd: str, *, is_script: bool) -> tuple[str, str]:
    path = PureWindowsPath(file).with_suffix("")  # which takes either kind of slash
    for index, part in enumerate(path.parts[:-1]):
        if part in _INSTALLED:
            return path.parts[index + 1], "trusted_packages"
    if is_script and path.name != "__main__":
        return "__main__", "packages"
    parts = path.relative_to(cwd).parts if cwd and path.is_relative_to(cwd) else path.parts[-2:]
    return parts[parts[0] == "src" and len(parts) > 1], "packages"
