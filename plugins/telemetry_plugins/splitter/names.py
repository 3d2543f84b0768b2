"""What the name of a variable, a parameter or a key says about the text that it holds."""

from __future__ import annotations

import re

_MESSAGE = re.compile(
    r"(?i).*(msg|message|reason|explanation|problem|strerror)s?|_*(err(ors?)?|(error_)?(detail|description))"
)
_PERHAPS_A_MESSAGE = re.compile(r"(?i)_*(args|str__|text)|.*(detail|description)s?")
_SECRET = re.compile(
    r"(credential|password|passwd|phrase|secret|token|\b(authorization|dsn|(api)?key|mnemonic|pass|prompt|pwd?))s?\b"
)
# As in `BAD_PASSWORD` and `token_error`.
_COMPLAINT = re.compile(
    r"\b(bad|expired|invalid|missing|not|required|too|unknown|wrong)\b|\berr(or)?( msg| message)?$"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def is_message_name(name: str) -> bool:
    return names_only_a_message(name) or _PERHAPS_A_MESSAGE.fullmatch(name) is not None


def names_only_a_message(name: str) -> bool:
    return _MESSAGE.fullmatch(name) is not None


def is_secret_name(name: str) -> bool:
    words = " ".join(_WORD.findall(name)).lower()
    return _SECRET.search(words) is not None and _COMPLAINT.search(words) is None
