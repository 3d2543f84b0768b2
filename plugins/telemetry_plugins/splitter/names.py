"""What the name of a variable, a parameter or a key says about the text that it holds."""

from __future__ import annotations

import re

_MESSAGE = re.compile(
    r"(?i).*(msg|message|reason|detail|description|explanation|problem|strerror)s?|_*err(ors?)?"
)
_PERHAPS_A_MESSAGE = re.compile(r"(?i)_*(args|str__|text)")
_SECRET_WORD = re.compile(
    r"credentials?|dsn|(api)?key|mnemonic|pass(wd|word|phrase)|phrase|prompt|secret|token"
)
# As in `BAD_PASSWORD` and `TOKEN_EXPIRED`.
_COMPLAINT_WORD = re.compile(
    r"bad|err|error|expired|invalid|message|missing|msg|no|not|required|too|unknown|wrong"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def is_message_name(name: str) -> bool:
    return names_only_a_message(name) or _PERHAPS_A_MESSAGE.fullmatch(name) is not None


def names_only_a_message(name: str) -> bool:
    return _MESSAGE.fullmatch(name) is not None


def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    return any(map(_SECRET_WORD.fullmatch, words)) and not any(map(_COMPLAINT_WORD.fullmatch, words))
