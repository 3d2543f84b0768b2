"""The module of a failed `import` statement. A name that is given to `import_module()` is data."""

from telemetry_core.event import Frame, module_name

from ..statements import bytecode
from ..statements.expressions import statement
from .declared import Declared
from .reading import Found, frames, stored, text


def facts(error: BaseException, declared: Declared) -> Found:
    name, stack = text(stored(error, "name")), list(frames(error))
    if not (name and stack and bytecode.UNDERSTOOD):
        return
    frame, offset = stack[-1]
    place = declared.trust.place(Frame(frame.f_code, offset, module_name(frame.f_globals)))
    failing = statement([place])
    if failing is not None and failing.op.kind == "import from":
        failing = next(iter(failing.operand(0)), None)
    if place is None or failing is None or failing.op.kind != "import name":
        return
    is_relative = any(level.op.arg for level in failing.operand(1))
    homes = _with_parents(place.module.name) if is_relative else [""]
    written = (f"{home}.{failing.op.arg}".strip(".") for home in homes)
    if any(name in _with_parents(path) for path in written):
        yield "module", name


def _with_parents(path: str) -> list[str]:
    return [path.rsplit(".", cut)[0] for cut in range(path.count(".") + 1)]
