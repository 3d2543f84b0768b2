"""Failures in libraries that have no wheels for every Python, by the complaint that should leave."""

import io
import sqlite3
from contextlib import closing

import dateutil.parser
import duckdb
import jinja2
import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import sqlalchemy
import yaml
from cryptography import x509
from cryptography.fernet import Fernet
from lxml import etree


def added(left, right):
    return left + right


def in_sqlalchemy(text):
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as connection:
        connection.execute(sqlalchemy.text("select * from orders where name = :name"), {"name": text})


def in_sqlite(script):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(script)


def echoed_by_sqlite(text):
    in_sqlite(f"""
        create table t(a);
        create trigger refuse before insert on t begin select raise(abort, '{text}'); end;
        insert into t values (1)""")


def echoed_by_duckdb(text):
    duckdb.execute("select error(?)", [text]).fetchall()


def raised_by_the_app(text):
    raise pl.exceptions.ColumnNotFoundError(text)


CASES = {
    "unable to find column <*>": lambda text: pl.DataFrame({"a": [1]}).select(text),
    "gather indices are out of bounds": lambda text: pl.Series([text]).gather([5]),
    "No such file or directory (os error 2)": lambda text: pl.read_csv(f"/missing/{text}"),
    "Could not convert <*>": lambda text: pa.array([1, text]),
    "'Field \"<*>\" does not exist in schema'": lambda text: pa.table({"a": [1]})[text],
    "Could not convert string '<*>": lambda text: duckdb.execute("select ?::int", [text]).fetchall(),
    "Start tag expected, '<' not found": lambda text: etree.parse(io.StringIO(text)),
    "Invalid tag name <*>": lambda text: etree.Element(f"<{text}>"),
    "Type is not JSON serializable": lambda text: orjson.dumps({text}),
    "trailing comma is not allowed": lambda text: orjson.loads(f'["{text}",]'),
    "Unable to load PEM file.": lambda text: x509.load_pem_x509_certificate(text.encode()),
    "Fernet key must be 32": lambda text: Fernet(text),
    "operands could not be broadcast": lambda text: added(np.zeros(len(text)), np.zeros(2)),
    "no such function: <*>": lambda text: in_sqlite(f'select "{text}"()'),
    "no such table: <*>": lambda text: in_sqlalchemy(text),
    "<*> is undefined": lambda text: jinja2.Template("{{ user.name }}").render(other=text),
    "expected token <*>, got <*>": lambda text: jinja2.Template(text + "{{ a b }}"),
    "while scanning a quoted scalar<*>found unexpected end": lambda text: yaml.safe_load(f"a: '{text}"),
    "Unknown string format: <*>": lambda text: dateutil.parser.parse(f"soon {text}"),
}
