"""Declarations that hold many words, and get further fields from data."""

import jsonschema
import marshmallow
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, declared_attr, mapped_column

WORDS = ("hiv", "gout", "flu", "acne", "mumps", "asthma", "ordered", "fields")

ADDRESS = {"properties": {"street": {"type": "string"}}}
COMMON = {"born": {"type": "integer"}}
OTHER = {"properties": {"asthma": {}}}
VISIT = {
    "required": ["clinic", "doctor"],
    "description": "flu",
    "properties": {
        **COMMON,
        "clinic": {"enum": ["hiv", "gout"], "default": {"properties": {"acne": {}}, "required": ["mumps"]}},
        "homes": {"items": {"allOf": [ADDRESS]}},
        **{word: {"type": "integer"} for word in WORDS},
    },
}
VALIDATOR = jsonschema.Draft202012Validator(dict(properties=dict(room={"type": "integer"})))  # noqa: C408


class Dated:
    day = marshmallow.fields.Int(required=True)


class VisitSchema(Dated, marshmallow.Schema):
    acne = frozenset({"hiv"})
    clinic = marshmallow.fields.Str(required=True, data_key="gout", metadata={"help": "flu"})

    class Meta:
        ordered = "asthma"
        include = {"from": marshmallow.fields.Int(required=True)}

    def mumps(self):
        pass


class Base(DeclarativeBase):
    pass


class Stay(Base):
    __tablename__ = "clinic_stays"
    __table_args__ = (sa.Index("by_ward", "ward_name"), {"comment": "flu"})
    acne = frozenset({"asthma"})

    id: Mapped[int] = mapped_column(primary_key=True)
    nights: Mapped[int]
    ward = sa.Column("ward_name", sa.String, default="hiv", comment="gout")

    @declared_attr
    def bed(cls):
        return sa.Column(sa.Integer)

    @property
    def mumps(self):
        pass


BEDS = sa.Table("beds", sa.MetaData(), sa.Column("size", sa.String, default="hiv"), comment="gout")
CURES = sa.Table("cures", sa.MetaData(), sa.Column("flu", sa.String))
NAMED_BY_DATA = sa.Table(WORDS[0], sa.MetaData())
for word in WORDS:
    for table in (Stay.__table__, BEDS):
        table.append_column(sa.Column(word, sa.Integer))
        table.append_constraint(sa.CheckConstraint("1", name=word))
