"""Split off the part of an event that is the program's own text, and so may leave.

Read in this order:

    origins, libraries, trust   whose code is trusted
    bytecode, expressions       what that code computes
    names, definitions, sources where a value was written
    texts, phrases, candidates  which templates a statement or a class can produce
    template, messages          which of them accounts for the message
    c_errors, binaries          the same for errors raised in C
    facts, tokens               closed sets, and the last mask
"""

from __future__ import annotations

from telemetry_core import Safe
from telemetry_core.config import Config, NoOptions
from telemetry_core.hooks import hookimpl

from .facts import closed_set_facts, has_only_arguments
from .judge import Judge


@hookimpl
def telemetry_splitter(config: Config) -> Judge:
    config.options("splitter", NoOptions)
    return Judge(config)


@hookimpl
def telemetry_facts(exception: BaseException) -> dict[str, Safe] | None:
    if has_only_arguments(exception):  # the commonest case
        return None
    return {key: Safe(value) for key, value in closed_set_facts(exception) if value is not None}
