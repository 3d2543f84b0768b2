"""The app's say in what is sent: `ignore_errors`, and the `telemetry_before_send` hooks."""

from __future__ import annotations

from collections.abc import Iterable

from .._capture import ExceptionInfo, Site
from .._local.reports import Faults
from .._privacy.gate import Gate
from .._privacy.safe_event import SafeEvent, SafeForm
from .._system.encoding import from_json
from .plugins import Implementation


def is_ignored(info: ExceptionInfo, names: Iterable[str]) -> bool:
    """Subclasses count. A group is ignored if all its members are."""
    if any(not _names(base).isdisjoint(names) for base in info.site.cls.__mro__):
        return True
    return bool(info.members) and not info.links_cut and all(is_ignored(m, names) for m in info.members)


def review(form: SafeForm, hooks: list[Implementation], gate: Gate, faults: Faults) -> SafeForm | None:
    """None if a hook keeps the event back. A hook that fails changes nothing."""
    for hook in hooks:
        try:
            if (answer := hook.call(SafeEvent.from_dict(from_json(form.json)))) is None:
                return None
            if type(answer) is not SafeEvent:
                raise TypeError("telemetry_before_send must return the event, or None")
            form = gate.amend(form, answer.tags, answer.fingerprint)
        except BaseException as error:
            faults.hook_failed(hook.plugin, error)
    return form


def _names(cls: type) -> set[str]:
    """`json.decoder.JSONDecodeError`, `json.JSONDecodeError` and `JSONDecodeError`."""
    *path, name = (dotted := Site(cls=cls).type).split(".")
    return {dotted, name, ".".join((*path[:1], name))}
