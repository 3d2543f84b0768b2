"""pydantic's locations mix declared fields with the input's keys."""

import pydantic
import pytest

from samples.declared.typed import Line, Order, Page, Payment, Point, Visit
from support.facts import DATA, sent


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({"Total": DATA}, "int_parsing in total"),
        ({"lines": [{}, {"count": DATA}, {}]}, "int_parsing, missing in lines.count"),
        ({"by_shop": {DATA: {}}}, "missing in by_shop.*.count"),
        ({"by_shop": {"total": {}}}, "missing in by_shop.*.count"),
        ({"by_shop": {7: {"count": 1}}}, "string_type in by_shop.*"),
        ({DATA: 1}, "extra_forbidden"),
        ({"total": 1}, "extra_forbidden"),
        ({"parent": {"parent": {"Total": DATA}}}, "int_parsing in parent.total"),
    ],
)
def test_only_declared_fields_leave(value, complaint):
    assert sent(Order.model_validate, value)[0] == f"invalid Order: {complaint}"


@pytest.mark.parametrize(("count", "details"), [(10_000, True), (10_001, False)])
def test_the_details_of_a_huge_error_are_not_read(count, details):
    facts = sent(Order.model_validate, {"lines": [{"count": DATA}] * count})[1]
    told = {"validation_errors": "int_parsing", "validation_fields": "lines.count"} if details else {}
    assert facts == {"model": "Order", **told}


def test_the_facts():
    assert sent(Line)[1] == {"model": "Line", "validation_errors": "missing", "validation_fields": "count"}


@pytest.mark.parametrize(
    ("action", "title"),
    [
        (lambda: Line.model_validate_json("{}"), "invalid Line: missing in count"),
        (lambda: pydantic.TypeAdapter(list[Line]).validate_python([{}]), "invalid Line: missing in count"),
        (lambda: Point(x=DATA), "invalid Point: int_parsing in x"),
        (lambda: Page[Line](content={}), "invalid Page: missing in content.count"),
        (lambda: Payment(means={"kind": "card"}), "invalid Payment: missing in means.expiry"),
    ],
)
def test_other_ways_to_validate(action, title):
    assert sent(action)[0] == title


@pytest.mark.parametrize("name", [DATA, "Line"])
def test_a_model_that_is_made_at_run_time_is_data(name):
    model = pydantic.create_model(name, __module__=Line.__module__, count=int, name=str, **{DATA: int})
    assert sent(model) == ("invalid input: missing", {"validation_errors": "missing"})


def test_it_keeps_the_fields_of_a_declared_base():
    model = pydantic.create_model(DATA, __base__=Line, **{DATA: int})
    assert sent(model)[0] == "invalid input: missing in count"


@pytest.mark.parametrize("word", ["asthma", "hiv", "gout", "flu", "ward", "Field", "int", "treat", "mumps"])
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_word_of_the_class_is_no_field(word):
    model = pydantic.create_model("Made", __base__=Visit, **{word: (int, ...)})
    facts = sent(model.model_validate, {"clinic": DATA, "Room": DATA, "floor": DATA})[1]
    assert facts["validation_fields"] == "clinic, floor, room"
