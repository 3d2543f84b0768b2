"""A plugin's options are checked against their annotations, and no error quotes a value."""

import dataclasses
import enum
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Optional

import attrs
import msgspec
import pytest

from telemetry_core._config.loading import load_config
from telemetry_core._config.program import Program
from telemetry_core.errors import InvalidOptions


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Inner:
    size: int


MAKERS = {
    "dataclass": lambda hint: dataclasses.make_dataclass("Options", [("x", hint)]),
    "attrs": lambda hint: attrs.define(type("Options", (), {"__annotations__": {"x": hint}})),
    "struct": lambda hint: msgspec.defstruct("Options", [("x", hint)]),
}
SECRET = "hunter2"


@pytest.fixture(params=MAKERS)
def read(request, monkeypatch):
    monkeypatch.setenv("SET", "red")
    monkeypatch.delenv("UNSET", raising=False)

    def read(hint, value):
        config = load_config({"plugins": {"p": {"x": value}}}, Program("prog", "prog"))
        return config.options("p", MAKERS[request.param](hint)).x

    return read


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (Optional[int], None, None),  # noqa: UP045
        (int | str, "7", "7"),
        (int | str, {"env": "SET"}, "red"),
        (Path | int, "a", Path("a")),
        (float, 1, 1.0),
        (str, "\udc80", "\udc80"),
        (Colour, "red", Colour.RED),
        (Colour, Colour.RED, Colour.RED),
        (Colour | None, {"env": "SET"}, Colour.RED),
        (str | list[str], ["a", {"env": "UNSET"}], ["a"]),
        (tuple[int, str], [1, "a"], (1, "a")),
        (frozenset[Colour], ["red"], frozenset({Colour.RED})),
        (Sequence[Inner], [{"size": 1}], [Inner(1)]),
        (Mapping[int, Inner | None], {"1": {"size": 1}}, {1: Inner(1)}),
        (Annotated[str, msgspec.Meta(max_length=3)], {"env": "SET"}, "red"),
        (Callable[..., None], print, print),
        (Any, {"env": "SET"}, {"env": "SET"}),
    ],
)
def test_a_value_becomes_its_type(read, hint, value, expected):
    got = read(hint, value)
    assert (got, type(got)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (Optional[int], SECRET, "'plugins.p.x' must be a whole number, not str"),  # noqa: UP045
        (int, True, "must be a whole number, not bool"),
        (int | list[int], SECRET, "must be a whole number or a list"),
        (Colour, SECRET, "Did you mean 'red'?"),
        (Literal[1, 2], SECRET, "Valid: 1, 2"),
        (bool | Literal["ask"], {"env": "UNSET"}, 'must be true, false or "ask"'),
        (set[int], [SECRET], "'plugins.p.x[0]' must be a whole number"),
        (tuple[int, str], [SECRET], "must be a list of 2"),
        (Inner | None, {"size": SECRET}, "'plugins.p.x.size' must be a whole number"),
        (Annotated[str, msgspec.Meta(max_length=3)], SECRET, "length <= 3"),
        (str, {"env": "UNSET"}, "'plugins.p.x' is required"),
    ],
)
def test_a_wrong_value_is_refused_without_being_quoted(read, hint, value, expected):
    with pytest.raises(InvalidOptions) as raised:
        read(hint, value)
    assert expected in str(raised.value)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
