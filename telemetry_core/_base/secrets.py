"""The one list of the names of secrets.

A name is read as words, so `db_password`, `dbPassword`, `X-Api-Key` and `user.token` are alike, while
`author` and `passenger` are ordinary. Plain string methods do the work: importing `re` would double
the facade's import time.
"""

from __future__ import annotations

_ANYWHERE = ("authorization", "cookie", "credential", "passcode", "passphrase", "passw", "secret")
_ENDINGS = ("signature", "token", "tokens")
_WORDS = (
    "auth",
    "bearer",
    "creds",
    "csrf",
    "cvc",
    "cvv",
    "jwt",
    "otp",
    "pass",
    "pin",
    "pw",
    "pwd",
    "salt",
    "totp",
)
_COMPOUNDS = ("accesskey", "apikey", "privatekey", "sessionid", "subscriptionkey")
"""However their words are joined."""
_ORDINARY_KEYS = frozenset({
    "bucket", "cache", "config", "dict", "duplicate", "entity", "feature", "field", "file", "flag", "foreign",
    "group", "idempotency", "index", "issue", "item", "job", "lock", "lookup", "map", "message", "missing",
    "object", "order", "partition", "primary", "project", "public", "record", "routing", "row", "s",
    "setting", "settings", "shard", "sort", "task", "unique", "unknown",
})  # fmt: skip
"""Any other kind of key is a secret, as `stripe_key` is. The `s` is that of `s3_key`."""
_DESCRIPTIONS = frozenset({
    "at", "count", "error", "exception", "file", "length", "limit", "method", "name", "provider", "scheme",
    "status", "type", "usage", "warning",
})  # fmt: skip
"""A name with such an ending, as `token_type`, tells of a secret without holding it."""

STEMS = (
    "auth", "bearer", "cookie", "cred", "csrf", "cvc", "cvv", "jwt", "key", "otp", "pass", "pin", "pw",
    "salt", "secret", "session", "signature", "token",
)  # fmt: skip
"""Each secret's name has one of these, so a long text need only be read around them."""

_LONGEST_REMEMBERED = 100
_MAX_REMEMBERED = 4_096
_verdicts: dict[str, bool] = {}


def is_secret_name(name: str) -> bool:
    """Whether what goes by this name may be a secret."""
    verdict = _verdicts.get(name)
    if verdict is not None:
        return verdict
    verdict = _is_listed(name)
    if len(name) <= _LONGEST_REMEMBERED:
        if len(_verdicts) >= _MAX_REMEMBERED:
            _verdicts.clear()
        _verdicts[name] = verdict
    return verdict


def holds_a_secret(name: str, value: object) -> bool:
    """Whether `value` is to be masked under this name. None of the value's code runs."""
    if not is_secret_name(name) or is_absent(value):
        return False
    words = words_of(name)
    is_count = (type(value) is int or type(value) is float) and _names_a_count(words)
    if type(value) is dict and "tokens" in words:  # of a model's usage
        is_count = all(item is None or type(item) is int for item in value.values())
    return not is_count and words[-1] not in _DESCRIPTIONS


def _names_a_count(words: list[str]) -> bool:
    """`num_secrets` and `pass_rate` do. `pin_num` is the PIN itself."""
    return "keys" in words or "tokens" in words or words[0] == "num" or words[-1] == "rate"


def is_absent(value: object) -> bool:
    """That a secret is absent is no secret, and is often the bug."""
    return value is None or type(value) is bool or (type(value) is str and not value)


def words_of(name: str) -> list[str]:
    """In lower case. A word ends at anything but an ASCII letter, and where the case changes."""
    letters = []
    for before, letter, after in zip(f" {name}", name, f"{name[1:]} ", strict=False):
        if letter.isupper() and (before.islower() or after.islower()):
            letters.append(" ")
        letters.append(letter if letter.isascii() and letter.isalpha() else " ")
    return "".join(letters).lower().split()


def _is_listed(name: str) -> bool:
    lowered = name.lower().replace("secretar", "")  # a secretary is none
    if not any(map(lowered.__contains__, STEMS)):
        return False
    words = words_of(name)
    if any(map("".join(words).__contains__, _COMPOUNDS)) or any(map(lowered.__contains__, _ANYWHERE)):
        return True
    for before, word in zip(["", *words], words, strict=False):
        if word in _WORDS or word.endswith(_ENDINGS):
            return True
        if word in ("key", "keys") and before and before not in _ORDINARY_KEYS:
            return True
    return False
