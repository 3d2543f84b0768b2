"""A name leaves where code declares it, and not because the same word stands nearby."""

import json
import sqlite3
from contextlib import closing

import marshmallow
import pytest

from samples.declared import clinic, schemas
from support.facts import DATA, sent

VISIT = {"clinic": "hiv", "doctor": 1}


@pytest.mark.parametrize("word", clinic.WORDS)
def test_a_word_near_a_json_schema_is_no_property(word):
    assert sent(schemas.check, VISIT | {word: DATA}, clinic.VISIT)[1] == {"validation_errors": "type"}


@pytest.mark.parametrize(
    ("value", "field"),
    [
        ({"clinic": "hiv"}, "doctor"),
        (VISIT | {"born": DATA}, "born"),
        (VISIT | {"homes": [{"street": 1}]}, "homes.street"),
    ],
)
def test_a_schema_may_be_put_together(value, field):
    assert sent(schemas.check, value, clinic.VISIT)[1]["validation_fields"] == field


def test_a_variable_may_hold_a_validator():
    assert sent(clinic.VALIDATOR.validate, {"room": DATA})[1]["validation_fields"] == "room"


def test_a_word_of_a_marshmallow_schema_is_no_field():
    schema = clinic.VisitSchema()
    schema.load_fields.update({word: marshmallow.fields.Int(required=True) for word in clinic.WORDS})
    assert sent(schema.load, {})[1]["validation_fields"] == "clinic, day, from"


def names_in_failure_of(*statements):
    with closing(sqlite3.connect(":memory:")) as database:
        facts = sent(database.executescript, ";".join(statements))[1]
    return [value for key, value in facts.items() if key.startswith("db_")]


@pytest.mark.parametrize(
    ("table", "columns"), [("clinic_stays", ["id", "nights", "ward_name", "bed"]), ("beds", ["size"])]
)
def test_a_word_of_a_table_is_no_column(table, columns):
    for name in (*columns, *clinic.WORDS):
        told = names_in_failure_of(f"CREATE TABLE {table} (x)", f"INSERT INTO {table} ({name}) VALUES (1)")
        assert told == [table, name][: 1 + (name in columns)]


def test_nor_is_it_a_constraint_or_a_table():
    for name in ("by_ward", *clinic.WORDS):
        create = f"CREATE TABLE t (x CONSTRAINT {name} CHECK (x))"
        assert names_in_failure_of(create, "INSERT INTO t VALUES (0)") == [name] * (name == "by_ward")
        assert names_in_failure_of(f"SELECT * FROM {name}") == []


DJANGO = """
    import json, django, sqlite3
    from django.conf import settings
    from telemetry_core.testing import capture

    settings.configure()
    django.setup()
    from django.db import models
    from django.utils.translation import gettext_lazy as _
    from rest_framework import serializers

    WORDS = sys.argv[1:]

    def money():
        return models.IntegerField()

    class Visit(models.Model):
        acne = _("Acne")
        gout = frozenset()
        clinic = models.CharField(choices=[("hiv", "x")], help_text="flu", db_column="place")
        fee = money()

        class Meta:
            app_label = "care"
            verbose_name = "asthma"

        @property
        def mumps(self):
            pass

    class VisitForm(serializers.Serializer):
        acne = _("Acne")
        clinic = serializers.ChoiceField(["hiv", "gout"], help_text="flu")

        class Meta:
            fields = ["asthma"]

        def mumps(self):
            pass

    form = VisitForm(data={})
    for word in WORDS:
        Visit.add_to_class(word, models.IntegerField())
        form.fields[word] = serializers.IntegerField()
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE care_visit (x)")
    with capture("__main__") as seen:
        with boundary("job"):
            form.is_valid(raise_exception=True)
        with boundary("job"):
            Visit().clean_fields()
        for column in ("place", "fee", *WORDS):
            with boundary("job"):
                database.execute(f"INSERT INTO care_visit ({column}) VALUES (1)")
    facts = [dict(event.exception.facts) for event in seen.safe_events]
    print(json.dumps([each.get("validation_fields") or each.get("db_column") for each in facts]))
"""


def test_a_word_of_a_django_model_or_a_serializer_is_no_field(app):
    words = ["hiv", "gout", "flu", "acne", "mumps", "asthma", "verbose_name", "models"]
    result = app.run(DJANGO, *words)
    assert json.loads(result.stdout) == ["clinic", "clinic, fee", "place", "fee", *[None] * len(words)]
