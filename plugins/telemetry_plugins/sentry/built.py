"""How the transport tells what `before_send` built from what other code put there."""

from copy import deepcopy
from typing import Any

_CHANGED = object()


class BuiltEvent(dict[str, Any]):
    """An error event that remembers its contents as `before_send` returned them."""

    def __init__(self, contents: dict[str, Any]) -> None:
        super().__init__(contents)
        self._original = deepcopy(contents)

    def unchanged_part(self) -> dict[str, Any]:
        """What `before_send` built, without anything that the app has since removed or replaced."""
        part: dict[str, Any] = _unchanged(self._original, self)
        # The server needs the id, and without the stand-in user it would look up the sender's city.
        return part | {key: self._original[key] for key in ("event_id", "user")}


def _unchanged(original: Any, now: Any) -> Any:
    """Every value in the result comes from `original`. `now` only decides what is left out."""
    if isinstance(original, dict) and isinstance(now, dict):
        values = {key: _unchanged(value, now[key]) for key, value in original.items() if key in now}
        return {key: value for key, value in values.items() if value is not _CHANGED}
    if isinstance(original, list) and isinstance(now, list):
        if len(original) != len(now):
            return [value for value in original if value in now]
        return [value for value in map(_unchanged, original, now) if value is not _CHANGED]
    return original if original == now else _CHANGED
