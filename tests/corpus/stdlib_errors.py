"""Errors from the standard library."""

import argparse
import ast
import asyncio
import base64
import configparser
import contextlib
import csv
import datetime
import decimal
import enum
import fractions
import gzip
import hashlib
import http.client
import importlib
import importlib.metadata
import io
import ipaddress
import json
import logging
import os
import pickle
import queue
import re
import shlex
import shutil
import socket
import sqlite3
import string
import struct
import subprocess
import tomllib
import urllib.request
import uuid
import zipfile
import zlib
import zoneinfo
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

from .data import as_name
from .registry import case

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Role(enum.Enum):
    USER = "user"
    ASSISTANT = "assistant"


def missing(data, env):
    return f"{env.directory}/missing/{data}"


def existing(data, env):
    path = env.directory / f"{as_name(data)}.dat"
    path.write_text(data * 3, encoding="utf-8")
    return path


def database():
    return contextlib.closing(sqlite3.connect(":memory:"))


def parser():
    parser = argparse.ArgumentParser(prog="tool", exit_on_error=False)
    parser.add_argument("--mode", choices=["fast", "slow"])
    parser.add_argument("--count", type=int)
    return parser


@case
def open_missing(data, env):
    with open(missing(data, env)) as file:
        return file.read()


@case
def open_null_byte(data, env):
    return Path(missing(data, env) + "\0").read_bytes()


@case
def rename_missing(data, env):
    os.rename(missing(data, env), missing(data, env) + ".bak")


@case
def list_a_file(data, env):
    return os.listdir(existing(data, env))


@case
def make_existing_directory(data, env):
    existing(data, env).mkdir()


@case(constant=False)
def environment_variable(data, env):
    return os.environ[data]


@case
def path_relative_to(data, env):
    return Path(data).relative_to("/srv/uploads")


@case
def path_with_suffix(data, env):
    return Path("report").with_suffix(data + "/")


@case
def copy_onto_itself(data, env):
    path = existing(data, env)
    shutil.copyfile(path, path)


@case
def unknown_archive_format(data, env):
    shutil.unpack_archive(existing(data, env))


@case
def zip_not_an_archive(data, env):
    zipfile.ZipFile(existing(data, env))


@case
def zip_missing_member(data, env):
    with zipfile.ZipFile(env.directory / "empty.zip", "w") as archive:
        archive.read(data)


@case
def sqlite_missing_table(data, env):
    with database() as db:
        db.execute(f"select * from [{data}]")


@case
def sqlite_syntax(data, env):
    with database() as db:
        db.execute(f"select 1 from users u {as_name(data)}")


@case
def sqlite_unique(data, env):
    with database() as db:
        db.execute("create table users (email text unique)")
        db.executemany("insert into users values (?)", [(data,), (data,)])


@case
def sqlite_bindings(data, env):
    with database() as db:
        db.execute("select ?", data)


@case
def process_exit_status(data, env):
    subprocess.run(["sh", "-c", "exit 3", data], check=True, capture_output=True)


@case
def process_signal(data, env):
    subprocess.run(["sh", "-c", "kill -KILL $$", data], check=True, capture_output=True)


@case
def process_timeout(data, env):
    subprocess.run(["sh", "-c", "exec sleep 5", data], timeout=0.01)


@case
def process_missing_program(data, env):
    subprocess.run([missing(data, env)])


@case
def socket_refused(data, env):
    with socket.socket() as client:
        client.connect(("127.0.0.1", urlsplit(env.refused).port))


@case
def socket_bad_address(data, env):
    socket.inet_pton(socket.AF_INET, data)


@case
def urllib_status(data, env):
    try:
        OPENER.open(f"{env.url(404, data)}/{quote(data)}")
    except urllib.error.HTTPError as error:
        error.close()
        raise


@case
def urllib_refused(data, env):
    OPENER.open(f"{env.refused}/{quote(data)}")


@case
def urllib_without_scheme(data, env):
    urllib.request.Request(data)


@case
def http_bad_header(data, env):
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(env.refused).port)
    connection.putrequest("GET", "/")
    connection.putheader("Authorization", data.encode() + b"\n")


@case(constant=False)
def asyncio_timeout(data, env):
    asyncio.run(asyncio.wait_for(asyncio.Event().wait(), 0.001))


@case
def asyncio_not_a_coroutine(data, env):
    asyncio.run(data)


@case
def asyncio_refused(data, env):
    asyncio.run(asyncio.open_connection("127.0.0.1", urlsplit(env.refused).port))


@case
def future_result(data, env):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(float, data + "%")
    future.result()  # once it is done, or the stack would depend on which thread came first


@case(constant=False)
def queue_full(data, env):
    jobs = queue.Queue(1)
    jobs.put_nowait(data)
    jobs.put_nowait(data)


@case
def import_missing(data, env):
    importlib.import_module(as_name(data))


@case
def distribution_missing(data, env):
    importlib.metadata.version(as_name(data))


@case
def enum_value(data, env):
    return Role(data)


@case(constant=False)
def enum_name(data, env):
    return Role[data]


@case
def argparse_choice(data, env):
    parser().parse_args(["--mode", data])


@case
def argparse_type(data, env):
    parser().parse_args(["--count", data + "x"])


@case
def logging_level(data, env):
    logging.NullHandler().setLevel(data)


@case
def json_not_json(data, env):
    json.loads(f"Sure! {data}")


@case
def json_truncated(data, env):
    json.loads(json.dumps({"text": data + " and"})[:-2])


@case
def json_extra_data(data, env):
    json.loads("{} " + data)


@case
def json_not_serialisable(data, env):
    json.dumps({"tags": {data}})


@case(same_for_all=False)
def regex_unbalanced(data, env):
    re.compile("(" + data)


@case(same_for_all=False)
def regex_bad_group_name(data, env):
    re.compile(f"(?P<{data}!>x)")


@case
def regex_unknown_group(data, env):
    re.sub("x", rf"\g<{as_name(data)}>", "x")


@case
def date_strptime(data, env):
    datetime.datetime.strptime(data, "%Y-%m-%d")


@case
def date_isoformat(data, env):
    datetime.date.fromisoformat(data)


@case
def date_out_of_range(data, env):
    datetime.date(2024, 12 + len(data), 1)


@case
def time_zone(data, env):
    zoneinfo.ZoneInfo(as_name(data))


@case
def decimal_invalid(data, env):
    decimal.Decimal(data + " EUR")


@case
def fraction_invalid(data, env):
    fractions.Fraction(data + "/x")


@case
def struct_short_buffer(data, env):
    struct.unpack("<I", data.encode())


@case
def struct_wrong_type(data, env):
    struct.pack("<I", data)


@case
def csv_extra_field(data, env):
    csv.DictWriter(io.StringIO(), ["id"]).writerow({data: 1})


@case
def csv_bad_quoting(data, env):
    list(csv.reader([f'"{data}"x'], strict=True))


@case
def toml_invalid_value(data, env):
    tomllib.loads(f"owner = <{data}>")


@case
def toml_table_twice(data, env):
    tomllib.loads(f"[{json.dumps(data)}]\n" * 2)


@case
def xml_mismatched(data, env):
    ElementTree.fromstring(f"<note>{data}</memo>")


@case
def config_missing_section(data, env):
    configparser.ConfigParser().get(data, "key")


@case
def config_missing_header(data, env):
    configparser.ConfigParser().read_string(data)


@case
def config_not_a_boolean(data, env):
    config = configparser.ConfigParser()
    config["app"] = {"debug": data}
    config.getboolean("app", "debug")


@case
def ip_address(data, env):
    ipaddress.ip_address(data)


@case
def ipv4_octets(data, env):
    ipaddress.IPv4Address(as_name(data))


@case
def uuid_malformed(data, env):
    uuid.UUID(data + "-" + "0" * 33)


@case
def url_port(data, env):
    return urlsplit(f"http://127.0.0.1:x{quote(data, safe='')}").port


@case
def base64_padding(data, env):
    base64.b64decode(base64.b64encode(data.encode().ljust(200)).rstrip(b"="))


@case(same_for_all=False)
def base64_any_text(data, env):
    base64.b64decode(data + "!", validate=True)


@case
def pickle_garbage(data, env):
    pickle.loads(b"\xff" + data.encode())


@case
def pickle_local_function(data, env):
    pickle.dumps(lambda: data)


@case
def gzip_not_compressed(data, env):
    gzip.decompress(data.encode())


@case
def zlib_not_compressed(data, env):
    zlib.decompress(b"\0\0" + data.encode())


@case
def unknown_hash(data, env):
    hashlib.new(data)


@case
def shell_open_quote(data, env):
    shlex.split(f'echo "{data}')


@case
def template_placeholder(data, env):
    string.Template(data + " costs $5").substitute()


@case
def literal_eval_name(data, env):
    ast.literal_eval(as_name(data))
