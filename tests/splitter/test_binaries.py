"""The rule for a library's constants, on small binaries of each format."""

import os
import random
import struct

import pytest

from telemetry_plugins.splitter.binaries.constants import opening_of

CONSTANTS = [
    b"cannot open table %s",
    b"cannot open table %s for the billing team",
    b"row %d is locked",
    b"no room for {} here",
    b"%s: shapes do not match",
    b"value too large: ",
    b"New York City",
    b"Nothing to do.",
    b"the header has no end\n",
    b"\x0ccannot cast \xc0\x04 to \xc3\x20\0\0\x60\x08\0\x07 safely",
    b"\x80\x82\0" + b"a long text ".ljust(130, b".") + b"\xc0",
    b"bad keythe key must be a stringkeys are unique",
]
DATA = b"\0".join([*CONSTANTS, b"/rustc/", b""])
ELSEWHERE = b"\0this text lies outside the section\0"


def elf(data):
    names = b"\0.rodata\0"
    header = b"\x7fELF\x02\x01".ljust(0x28, b"\0") + struct.pack("<Q10xHHH", 64, 64, 2, 0)
    sections = struct.pack("<I20xQQ24x", 0, 192, 9) + struct.pack("<I20xQQ24x", 1, 201, len(data))
    return header + sections + names + data + ELSEWHERE


def mach_o(data):
    header = b"\xcf\xfa\xed\xfe" + struct.pack("<12xI12x", 1)
    segment = struct.pack("<II16s40xI4x", 0x19, 152, b"__TEXT", 1)
    return header + segment + struct.pack("<16s24xQI28x", b"__cstring", len(data), 184) + data + ELSEWHERE


def universal(data):
    return b"\xca\xfe\xba\xbe" + struct.pack(">I8xI12x", 1, 32) + mach_o(data)


def pe(data):
    header = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4s2xH16x", 64, b"PE", 1)
    return header + struct.pack("<8s8xII16x", b".rdata", len(data), 128) + data + ELSEWHERE


@pytest.fixture
def binary(tmp_path):
    def write(content, name="library"):
        (tmp_path / name).write_bytes(content)
        return (str(tmp_path / name),)

    return write


@pytest.mark.parametrize("layout", [elf, mach_o, universal, pe])
def test_only_the_read_only_data_is_read(binary, layout):
    paths = binary(layout(DATA))
    assert opening_of("cannot open table users", paths) == "cannot open table <*>"
    assert opening_of("this text lies outside the section", paths) is None


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cannot open table x for the billing team", "cannot open table <*>"),
        ("IO Error: cannot open table x", "cannot open table <*>"),
        ("Jane said that we cannot open table x", None),
        ("row 7 is locked, sorry", "row <*> is locked<*>"),
        ("row 7 is locked by Jane", None),
        ("row seven is locked", None),
        ("no room for Jane here", "no room for <*> here"),
        ("matmul: shapes do not match", "<*>: shapes do not match"),
        ("Jane Okafor of Leeds: shapes do not match", None),
        ("value too large: 12", "value too large: <*>"),
        ("New York City", None),
        ("Nothing to do.", "Nothing to do."),
        ("the header has no end, line 3", "the header has no end<*>"),
        ("cannot cast Jane to int safely", "cannot cast <*> to <*> safely"),
        ("a long text ".ljust(130, ".") + "Jane", "a long text ".ljust(130, ".") + "<*>"),
        ("the key must be a string: Jane", "the key must be a string<*>"),
        ("the key must be a string of Jane", None),
        ("keys are unique", None),
    ],
)
def test_the_rule(binary, message, expected):
    assert opening_of(message, binary(elf(DATA))) == expected


def test_only_rust_has_strings_without_ends(binary):
    assert opening_of("the key must be a string", binary(elf(DATA.replace(b"rustc", b"clang")))) is None


@pytest.mark.parametrize("before", [1, 3, 10, 30])
def test_a_constant_that_spans_two_reads(binary, before):
    paths = binary(elf(bytes((1 << 20) - before) + DATA))
    assert opening_of("cannot open table x", paths) == "cannot open table <*>"


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="counts descriptors")
def test_damaged_files_raise_nothing_and_no_descriptor_is_kept(binary):
    rng, before, answers = random.Random(7), len(os.listdir("/dev/fd")), set()
    for index in range(400):
        content = bytearray(rng.choice([elf, mach_o, universal, pe])(DATA))
        for _ in range(6):
            content[rng.randrange(4, 184)] = rng.randrange(256)
        paths = binary(content[: rng.choice([None, rng.randrange(300)])], str(index))
        answers.add(opening_of("the key must be a string", (*paths, f"{paths[0]}.missing")))
    assert answers == {None, "the key must be a string"}
    assert len(os.listdir("/dev/fd")) <= before
