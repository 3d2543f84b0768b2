"""PostgreSQL's three drivers against a real server, SQLAlchemy over them, SQLite and MySQL."""

import asyncio
import contextlib
import struct

import asyncpg
import psycopg
import psycopg2
import pymysql
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

from samples.declared import orm
from support.facts import DATA, sent
from support.postgres import postgres
from support.server import free_port

DUPLICATE = f"INSERT INTO members VALUES (2, '{DATA}')"
DUPLICATE_TITLE = "unique violation (23505), table members, column email, constraint members_email_key"
TITLES = {
    DUPLICATE: DUPLICATE_TITLE,
    "INSERT INTO members VALUES (2, NULL)": "not null violation (23502), table members, column email",
    "UPDATE members SET age = -1": "check violation (23514), table members, constraint age_is_positive",
    "UPDATE members SET sponsor_id = 9": (
        "foreign key violation (23503), table members, column sponsor_id, constraint members_sponsor_id_fkey"
    ),
    "SELECT * FROM visits": "undefined table (42P01), table visits",
    "SELECT hits FROM members": "undefined column (42703), column hits",
    f"SELECT * FROM no_{DATA}": "undefined table (42P01)",
    f"SELECT members.no_{DATA} FROM members": "undefined column (42703), table members",
    f"UPDATE members SET {DATA} = 1": "check violation (23514), table members",
    f"INSERT INTO {DATA} VALUES (NULL)": "not null violation (23502)",
    f"{DATA} {DATA}": "syntax error (42601)",
}


@pytest.fixture(scope="module")
def url():
    with postgres() as server:
        tenant = orm.model_for(DATA)
        engine = engine_for(server.url, "psycopg")
        orm.Base.metadata.create_all(engine)
        run_psycopg(server.url, f"ALTER TABLE members ADD {DATA} int CHECK ({DATA} < 0)")
        run_psycopg(server.url, f"INSERT INTO members VALUES (1, '{DATA}')")
        orm.reflected = sqlalchemy.Table(tenant.__tablename__, sqlalchemy.MetaData(), autoload_with=engine)
        sqlalchemy.Table("members", orm.Base.metadata, autoload_with=engine, extend_existing=True)
        yield server.url


def engine_for(url, driver, create=sqlalchemy.create_engine):
    return create(url.replace("postgresql", f"postgresql+{driver}", 1), poolclass=sqlalchemy.NullPool)


def run_psycopg(url, sql):
    with psycopg.connect(url) as connection:
        connection.execute(sql)


def run_psycopg2(url, sql):
    with contextlib.closing(psycopg2.connect(url)) as connection:
        connection.cursor().execute(sql)


def run_asyncpg(url, sql):
    async def run():
        connection = await asyncpg.connect(url)
        try:
            await connection.execute(sql)
        finally:
            await connection.close()

    asyncio.run(run())


def run_sqlalchemy(url, sql):
    with engine_for(url, "psycopg2").connect() as connection:
        connection.exec_driver_sql(sql)


def run_async_sqlalchemy(url, sql):
    async def run():
        async with engine_for(url, "asyncpg", create_async_engine).connect() as connection:
            await connection.exec_driver_sql(sql)

    asyncio.run(run())


OVER_LIBPQ = [run_psycopg, run_psycopg2, run_sqlalchemy]
DRIVERS = [*OVER_LIBPQ, run_asyncpg, run_async_sqlalchemy]


@pytest.mark.parametrize("run", DRIVERS)
def test_the_title_has_the_complaint_and_the_declared_names(url, run):
    assert {sql: sent(run, url, sql)[0] for sql in TITLES} == TITLES


@pytest.mark.parametrize("run", DRIVERS)
def test_the_facts(url, run):
    assert sent(run, url, DUPLICATE)[1] == {
        "sqlstate": "23505",
        "sqlstate_name": "unique_violation",
        "db_table": "members",
        "db_column": "email",
        "db_constraint": "members_email_key",
    }


@pytest.mark.parametrize("run", DRIVERS)
def test_an_unknown_sqlstate_is_data(url, run):
    def raising(code):
        return sent(run, url, f"DO $$ BEGIN RAISE '{DATA}' USING ERRCODE = '{code}'; END $$")

    assert raising("22012")[0] == "division by zero (22012)"
    title, facts = raising("90210")
    assert facts == {} and "90210" not in str(title)


@pytest.mark.parametrize("run", DRIVERS)
def test_a_refused_connection(run):
    title, facts = sent(run, f"postgresql://{DATA}@127.0.0.1:{free_port()}/{DATA}", "")
    assert facts == {"errno": "ECONNREFUSED"}
    assert (
        title == "[Errno 111] Connection refused" if run in OVER_LIBPQ else title.startswith("[Errno 111] ")
    )


@pytest.mark.parametrize("run", DRIVERS)
def test_a_missing_database(url, run):
    assert sent(run, url + DATA, "")[0] == "invalid catalog name (3D000)"


@pytest.mark.parametrize(
    ("sql", "complaint", "table"),
    [
        ("INSERT INTO members (email) VALUES (NULL)", "NOT NULL constraint failed", "members"),
        ("SELECT * FROM visits", "no such table", "visits"),
        (f"SELECT * FROM {DATA}", "no such table", None),
    ],
)
def test_sqlite_under_sqlalchemy(sql, complaint, table):
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as connection:
        connection.exec_driver_sql("CREATE TABLE members (email NOT NULL)")
        title, facts = sent(connection.exec_driver_sql, sql)
    assert title.startswith(complaint) and facts.get("db_table") == table
    assert table is None or table in title


@pytest.mark.parametrize(
    ("number", "message", "title"),
    [
        (
            1062,
            f"Duplicate entry '{DATA}' for key 'members.email'",
            "duplicate entry (1062), table members, column email",
        ),
        (1062, f"Duplicate entry 'a' for key '{DATA}'", "duplicate entry (1062)"),
        (1048, "Column 'email' cannot be null", "column cannot be null (1048), column email"),
        (1146, f"Table '{DATA}.visits' doesn't exist", "no such table (1146), table visits"),
        (1146, f"Table 'shop.{DATA}' doesn't exist", "no such table (1146)"),
        (1051, f"Unknown table '{DATA}'", "BAD_TABLE_ERROR (1051)"),
    ],
)
def test_mysql(number, message, title):
    said, facts = sent(pymysql.err.raise_mysql_exception, error_packet(number, message))
    assert (said, facts["mysql_error"]) == (title, number)


def test_an_unknown_mysql_number_is_data():
    title, facts = sent(pymysql.err.raise_mysql_exception, error_packet(31337, DATA))
    assert facts == {} and "31337" not in str(title)


def test_a_refused_connection_to_mysql():
    engine = sqlalchemy.create_engine(f"mysql+pymysql://{DATA}@127.0.0.1:{free_port()}")
    assert sent(engine.connect)[0] == "cannot connect (2003), [Errno 111] Connection refused"


def error_packet(number, message):
    return b"\xff" + struct.pack("<h", number) + b"#HY000" + message.encode()
