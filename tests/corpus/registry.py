"""The record of a case, and the decorator that makes one."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """A `function(data, env)` that always raises.

    `constant`: for every kind of data, str() of the outermost exception has at least two words, of two or
    more letters, that come from the program or the interpreter.
    `same_for_all`: every kind of data takes the same path to the same exception and message format.
    """

    name: str
    function: Callable
    group: str
    constant: bool = True
    same_for_all: bool = True


REGISTERED: dict[str, Case] = {}


def case(function=None, *, constant=True, same_for_all=True):
    """Registers a function and returns it unchanged. Works with or without arguments."""

    def register(function):
        group = function.__module__.rpartition(".")[2]
        name = f"{group}.{function.__name__}"
        REGISTERED[name] = Case(name, function, group, constant, same_for_all)
        return function

    return register(function) if function else register
