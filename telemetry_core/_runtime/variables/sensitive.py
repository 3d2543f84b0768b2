"""The variables that Django's `@sensitive_variables` declares secret, in a function and its callees."""

from __future__ import annotations

import sys
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FrameType

from ..._code.variables import Chain
from .attributes import attribute
from .frames import starting_values

ALL = "*"

_WRAPPER = "sensitive_variables_wrapper"


def sensitive_names(frames: list[FrameType]) -> list[frozenset[str]]:
    """For each frame of a traceback, the names to mask. `ALL` among them stands for every name."""
    django = sys.modules.get("django.views.decorators.debug")
    if django is None or not frames:
        return [frozenset()] * len(frames)
    coroutines = attribute(django, "coroutine_functions_to_sensitive_variables")
    names: frozenset[str] = frozenset()
    caller = frames[0].f_back
    while caller is not None:
        names |= _declared_by(caller, coroutines)
        caller = caller.f_back
    found = []
    for frame in frames:
        names |= _declared_by(frame, coroutines)
        # A wrapper holds the same values without their names.
        found.append(names.union(_starred_parameters(frame.f_code)) if names else names)
    return found


def _declared_by(frame: FrameType, coroutines: object) -> frozenset[str]:
    code = frame.f_code
    if code.co_name == _WRAPPER:
        (wrapper,) = starting_values(frame, [Chain("local", _WRAPPER)])
        declared = attribute(wrapper, "sensitive_variables")
    elif type(coroutines) is dict:  # Django does not wrap a coroutine, but notes where it is written
        declared = coroutines.get(hash(f"{code.co_filename}:{code.co_firstlineno}"), ())
    else:
        declared = ()
    if type(declared) is not tuple:  # no names were given, or they cannot be read
        return frozenset({ALL})
    return frozenset(name for name in declared if type(name) is str)


def _starred_parameters(code: CodeType) -> tuple[str, ...]:
    first = code.co_argcount + code.co_kwonlyargcount
    count = bool(code.co_flags & CO_VARARGS) + bool(code.co_flags & CO_VARKEYWORDS)
    return code.co_varnames[first : first + count]
