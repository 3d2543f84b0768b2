"""Private data, made afresh from a seed so that none of it is program text."""

import json
import random
import re
import string
from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Datum:
    """A private value. A payload that holds any of its `markers` has leaked it."""

    text: str
    markers: tuple[str, ...]


def kinds(seed) -> dict[str, Datum]:
    rng = random.Random(seed)

    def words(count):
        return ["".join(syllable() for _ in range(5)) for _ in range(count)]

    def syllable():
        return rng.choice("bdfghjklmnprstvz") + rng.choice("aeiou")

    def run(alphabet, length):
        return "".join(rng.choices(alphabet, k=length))

    hangul = [chr(point) for point in range(0xAC00, 0xD7A4)]
    path, email, name, prompt = words(3), words(3), words(2), words(4)
    token = [run(string.ascii_letters + string.digits, 8) for _ in range(4)]
    korean = [run(hangul, 3) for _ in range(4)]
    word = run(string.ascii_lowercase, 14)
    # Nine digits apiece: shorter runs turn up by chance in ids and timestamps.
    number = [str(rng.randrange(10**8, 10**9)) for _ in range(2)]
    return {
        "path": _datum("/home/{}/{}/{}.txt".format(*path), path),
        "email": _datum("{}.{}@{}.example".format(*email), email),
        "token": _datum("sk-" + "".join(token), token),
        "name": _datum(" ".join(name).title(), name),
        "korean": _datum("{}님이 {}에서 {} {}을 찾습니다".format(*korean), korean),
        "prompt": _datum("Tell {} that '{}' is overdue.\nThen ask {} about {}".format(*prompt), prompt),
        "word": _datum(word, [word[:7], word[7:]]),
        "number": _datum("".join(number), number),
    }


def as_name(text):
    """The text as an identifier, which also serves as a file name. Markers survive this."""
    return "x_" + re.sub(r"\W", "_", text)


def _datum(text, fragments):
    return Datum(text, tuple(dict.fromkeys(form for each in fragments for form in _spellings(each))))


def _spellings(fragment):
    yield from (fragment, fragment.lower(), fragment.upper(), fragment.title(), quote(fragment))
    for escaped in (json.dumps(fragment)[1:-1], repr(fragment.encode())[2:-1]):
        yield escaped
        yield json.dumps(escaped)[1:-1]
