"""marshmallow, jsonschema and FastAPI."""

import json

import fastapi.exceptions
import marshmallow
import pytest

from samples.declared import schemas
from support.facts import DATA, sent, throw

EMAIL = {"Email": f"{DATA}@example.com"}


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({}, "required in email"),
        (EMAIL | {"lines": [{"count": 0}, {"count": DATA}]}, "invalid, range in lines.count"),
        (EMAIL | {"by_shop": {DATA: {"count": 0}, "email": {"count": 0}}}, "range in by_shop.*.count"),
        (EMAIL | {DATA: 1, "email": 1}, "unknown"),
    ],
)
def test_marshmallow(value, complaint):
    assert sent(schemas.OrderSchema().load, value)[0] == f"invalid OrderSchema: {complaint}"


def test_a_marshmallow_schema_from_a_dict_is_data():
    schema = marshmallow.Schema.from_dict({DATA: marshmallow.fields.Int(required=True)}, name=DATA)
    assert sent(schema().load, {})[1] == {"validation_errors": "required"}


@pytest.mark.parametrize(
    ("value", "keyword", "field"),
    [
        ({DATA: 1}, "required", "total"),
        ({"total": DATA}, "type", "total"),
        ({"total": 1, "by_shop": {"total": DATA}}, "type", "by_shop.*"),
    ],
)
def test_jsonschema(value, keyword, field):
    title, facts = sent(schemas.check, value, schemas.ORDER)
    assert facts == {"validation_errors": keyword, "validation_fields": field}
    assert title == f"invalid input: {keyword} in {field}"


def test_a_json_schema_that_a_function_builds_is_data():
    assert sent(schemas.check_columns, ["diagnosis"])[1] == {"validation_errors": "required"}


@pytest.mark.parametrize("name", [DATA, "total"])
def test_a_json_schema_that_was_loaded_is_data(name):
    loaded = json.loads(json.dumps({"properties": {name: {"type": "integer"}}}))
    assert sent(schemas.check, {name: DATA}, loaded)[1] == {"validation_errors": "type"}


def test_fastapi():
    details = [{"type": "missing", "loc": ("response", DATA)}, {"type": DATA}]
    error = fastapi.exceptions.ResponseValidationError(details)
    assert sent(throw, error)[0] == "invalid input: custom, missing"
