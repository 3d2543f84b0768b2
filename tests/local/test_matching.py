"""Whether a line holds a text, and that the quick test never says no wrongly."""

import html
import json
import random
from urllib.parse import quote, quote_plus

import pytest

from telemetry_core._local.matching import Wanted

NAMES = [
    ("Jane@Example.com", "jane@example.COM"),
    ("Zoë Müller", "ZOË MÜLLER"),
    ("Zoe\u0308", "zoë"),
    ("Straße", "STRASSE"),
    ("Οδυσσεύς", "ΟΔΥΣΣΕΎΣ"),
    ("İpek Işık", "ipek işik"),  # noqa: RUF001
    ("\u212aelvin", "kelvin"),
    ("𐐀 山田 😀", "𐐨 山田 😀"),
    ('Jane "JJ" O\'Brien', 'jane "jj" o\'brien'),
    ("C:\\Users\\Zoë", "c:\\users\\zoë"),
    ("a/b 50%41", "A/B 50%41"),
    ("Émile & Co\r\n1 Main St\tParis", "émile & co\r\n1 main st\tparis"),
]
SPELLINGS = [str, repr, ascii, json.dumps, quote, quote_plus, lambda text: repr(text.encode())]
SPELLINGS += [
    lambda text: repr(b"\x8a\x01" + text.encode() + b"\xff"),
    lambda text: quote_plus(quote_plus(text)),
    lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
]


def is_found(text, line):
    wanted = Wanted(text)
    return wanted.may_be_in(b"other\n" + line + b"\nother") and wanted.may_be_in(line) and wanted.is_in(line)


def line_of(ensure_ascii=False, **record):
    head = {"v": 1, "id": "ab12345f" * 4, "timestamp": "", "session_id": ""}
    return json.dumps(head | record, ensure_ascii=ensure_ascii).encode()


@pytest.mark.parametrize(("stored", "asked"), NAMES)
def test_a_name_is_found_in_any_case_and_spelling(stored, asked):
    for spell in SPELLINGS:
        for ensure_ascii in (False, True):
            line = line_of(ensure_ascii, message=f"for {spell(stored)}\n")
            assert is_found(asked, line), line
            assert is_found(asked, line[:-1]), "torn"
            assert not is_found(asked + "x", line)


def test_the_data_matches_and_the_format_does_not():
    line = line_of(
        level="info",
        pid=4711,
        message="a\nme",
        fields={"by": {"jane": [987654]}},
        exception={"frames": [{"line": 555, "variables": {"omar": "1"}}]},
    )
    assert all(is_found(text, line) for text in ("jane", "8765", "omar", "A\nME", "AB12345F" * 4))
    assert not any(is_found(text, line) for text in ("12345", "4711", "555", "frames", "mess", "inf", "nme"))


def test_tags_and_another_programs_objects_are_data_throughout():
    data = {"id": "user-jane", "omar": 987654}
    for line in line_of(safe={"tags": data}), json.dumps(data).encode():
        assert all(is_found(text, line) for text in ("jane", "omar", "987654"))


def test_the_quick_test_passes_whatever_a_value_holds():
    rng = random.Random(1)
    parts = [*"aAnux0 é/\\\"'%+\n\t\x1bİß😀", "%41", "%25", "&amp;", "\\u00e9", "\\xc3\\xa9"]
    for _ in range(5000):
        value = "".join(rng.choices(parts, k=8))
        text = value[rng.randrange(4) : rng.randrange(4, 9)]
        assert is_found(text, line_of(message=value)), (text, value)
