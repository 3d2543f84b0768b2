"""Split off the part of an event that is the program's own text, and so may leave.

Read in this order:

    origins, libraries, trust   whose code is trusted
    bytecode, expressions       what that code computes
    sources                     where a value was written
    texts, candidates           which templates a statement or a class can produce
    template, messages          which of them accounts for the message
    c_errors, binaries          the same for errors raised in C
    facts, tokens               closed sets, and the last mask
"""

from __future__ import annotations

from telemetry_core import Safe
from telemetry_core.config import Config, NoOptions
from telemetry_core.hooks import hookimpl

from .facts import closed_set_facts
from .judge import Judge


@hookimpl
def telemetry_splitter(config: Config) -> Judge:
    config.options("splitter", NoOptions)
    return Judge(config)


@hookimpl
def telemetry_facts(exception: BaseException) -> dict[str, Safe] | None:
    if (
        type(exception).__module__ == "builtins"
        and not isinstance(exception, OSError)
        and not vars(exception)
    ):
        return None  # the commonest case has nothing but its arguments
    return {key: Safe(value) for key, value in closed_set_facts(exception) if value is not None}
