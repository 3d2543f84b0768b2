"""Mask the credentials that URLs carry, wherever they stand in a text.

Plain string methods do the work, because importing `re` would double the facade's import time.
"""

from __future__ import annotations

from .._base.secrets import holds_a_secret

MASK = "***"

_URL_ENDS = " \t\r\n\"'<>"
_LONGEST_NAME = 64
_ONLY_IN_A_QUERY = frozenset({"code", "key", "session", "sig"})
"""Ordinary words elsewhere. In a query they are OAuth's code, an API key, a session id and a signature."""


def mask_credentials(text: str) -> str:
    if "@" in text and "://" in text:
        first, *urls = text.split("://")
        text = "://".join([first, *map(_mask_password, urls)])
    if "=" in text and ("?" in text or "&" in text or "#" in text):
        text = _mask_parameters(text)
    return text


def _mask_password(rest: str) -> str:
    """`rest` is what follows the `://` of one URL."""
    at = rest.rfind("@", 0, _find_any(rest, '/?# \t\r\n"<>'))
    if at < 0:
        return rest
    user, colon, _ = rest[:at].partition(":")
    # Without a password the user part is often a token, as in a DSN or a git remote.
    return f"{user}:{MASK}{rest[at:]}" if colon else MASK + rest[at:]


def _mask_parameters(text: str) -> str:
    """Also catches a bare path and query, which is how urllib3 quotes a URL."""
    first, *pieces = text.split("=")
    kept, in_secret = [first], False
    for piece in pieces:
        if not in_secret and not _is_credential(kept[-1], piece):
            kept.append(piece)
            continue
        if not in_secret:
            kept.append(MASK)
        end = _find_any(piece, "&#" + _URL_ENDS)
        kept[-1] += piece[end:]
        in_secret = end == len(piece)  # the value holds an equals sign, as base64 does
    return "=".join(kept)


def _is_credential(text: str, rest: str) -> bool:
    """Whether the parameter that is named at the end of `text` is one. Its value begins `rest`."""
    tail = text[-_LONGEST_NAME:].replace("&amp;", "&")
    start = max(map(tail.rfind, "?&#"))
    name = tail[start + 1 :].rstrip("]")
    if start < 0 or " " in name:
        return False
    value = 0 if rest[: _find_any(rest, "&#" + _URL_ENDS)].isdecimal() else ...
    lowered = name.lower()
    return lowered in _ONLY_IN_A_QUERY or lowered.endswith(("_key", "-key")) or holds_a_secret(name, value)


def _find_any(text: str, characters: str) -> int:
    """Where the first of `characters` stands in `text`, or else its length."""
    end = len(text)
    for character in characters:
        found = text.find(character, 0, end)
        if found >= 0:
            end = found
    return end
