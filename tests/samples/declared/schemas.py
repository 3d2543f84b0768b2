import jsonschema
from marshmallow import Schema, fields, validate

ORDER = {
    "required": ["total"],
    "properties": {"total": {"type": "integer"}, "by_shop": {"additionalProperties": {"type": "integer"}}},
}


def check(value, schema):
    jsonschema.validate(value, schema)


def check_columns(columns):
    jsonschema.validate({"is_sensitive": "diagnosis" in columns}, {"required": columns})


class LineSchema(Schema):
    count = fields.Int(validate=validate.Range(min=1))


class OrderSchema(Schema):
    email = fields.Email(required=True, data_key="Email")
    lines = fields.List(fields.Nested(LineSchema))
    by_shop = fields.Dict(values=fields.Nested(LineSchema))
