"""Mask the credentials that URLs carry, wherever they stand in a text.

Plain string methods do the work, because importing `re` would double the facade's import time.
"""

from __future__ import annotations

MASK = "***"

_URL_ENDS = " \t\r\n\"'<>"
_LONGEST_NAME = 64
# A parameter is a credential if its name has one of these endings, or is one of these names.
_ENDINGS = (
    "apikey", "accesskey", "accesskeyid", "authorization", "credential", "credentials", "passphrase",
    "passwd", "password", "privatekey", "secret", "secretkey", "sessionid", "signature", "subscriptionkey",
    "token",
)  # fmt: skip
_NAMES = frozenset({"auth", "code", "jwt", "key", "otp", "pass", "pw", "pwd", "session", "sig"})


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
        if not in_secret and not _ends_in_credential_name(kept[-1]):
            kept.append(piece)
            continue
        if not in_secret:
            kept.append(MASK)
        end = _find_any(piece, "&#" + _URL_ENDS)
        kept[-1] += piece[end:]
        in_secret = end == len(piece)  # the value holds an equals sign, as base64 does
    return "=".join(kept)


def _ends_in_credential_name(text: str) -> bool:
    tail = text[-_LONGEST_NAME:].replace("&amp;", "&")
    start = max(map(tail.rfind, "?&#"))
    name = tail[start + 1 :].lower().replace("-", "_").rstrip("]")
    if start < 0 or " " in name:
        return False
    return name in _NAMES or name.endswith("_key") or name.replace("_", "").endswith(_ENDINGS)


def _find_any(text: str, characters: str) -> int:
    """Where the first of `characters` stands in `text`, or else its length."""
    end = len(text)
    for character in characters:
        found = text.find(character, 0, end)
        if found >= 0:
            end = found
    return end
