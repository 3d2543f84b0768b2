"""Split off the part of an event that is the program's own text, and so may leave.

Read in this order:

    trust/        whose code is trusted, and whether it is public
    statements/   what that code writes as a message or a name
    binaries/     the same for errors raised in compiled code
    messages      which template accounts for a message
    facts         values from closed sets
    judge         the answers that the gate gets
"""

from __future__ import annotations

from telemetry_core import Safe
from telemetry_core.config import Config
from telemetry_core.hooks import hookimpl

from .facts import closed_set_facts, has_only_arguments
from .judge import Judge


@hookimpl
def telemetry_splitter(config: Config) -> Judge:
    return Judge(config)


@hookimpl
def telemetry_facts(exception: BaseException) -> dict[str, Safe] | None:
    if has_only_arguments(exception):  # the commonest case
        return None
    return {key: Safe(value) for key, value in closed_set_facts(exception) if value is not None}
