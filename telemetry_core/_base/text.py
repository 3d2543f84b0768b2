"""Make a text fit to store and to print: valid, not too long, and with its secrets masked.

A secret is a credential in a URL, or a value that the text labels with a secret's name. The labels are
`password=x`, `password: x`, `"password": "x"`, `password 'x'`, `--password x` and the pair `("Cookie", "x")`.
A value ends at its closing quote or bracket, at the end of a header's line, or else with its word.
The text is read once, from left to right, and without `re`, which the facade does not import.
"""

from __future__ import annotations

from .secrets import STEMS, holds_a_secret, is_secret_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_TEXT = 1_000_000
SHORT = 1_000
"""A text of this length is kept whole, even when an event's budget is spent."""

_MARGIN = 4_000
"""The mask reads this far past a cut, so that it still knows a credential that the cut runs through."""
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS if chr(code) not in "\n\t"}


def clean(text: str, limit: int = MAX_TEXT) -> str:
    """`text` with URL credentials masked, valid as UTF-8, and cut in the middle past `limit`."""
    return _fit(text, limit, mask_credentials)


def conceal(text: str, limit: int = MAX_TEXT) -> str:
    """Like `clean`, for the host's data: a labelled secret, as in `password=hunter2`, is masked too."""
    return _fit(text, limit, _mask_secrets)


def _mask_secrets(text: str) -> str:
    return mask_labelled(mask_credentials(text))


def _fit(text: str, limit: int, mask: Callable[[str], str]) -> str:
    if len(text) > limit:
        half = limit // 2
        head, tail = mask(text[: half + _MARGIN]), mask(text[-half - _MARGIN :])
        text = f"{head[:half]}<{len(text) - 2 * half} characters cut>{tail[-half:]}"
    else:
        text = mask(text)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def is_clean(text: str) -> bool:
    """A quick test for the commonest texts, which `conceal` would leave as they are."""
    if len(text) > SHORT or "=" in text or "@" in text:
        return False
    if (":" in text or "'" in text or '"' in text or "--" in text) and may_have_labels(text):
        return False
    return text.isascii() or text.isprintable()


def ends_of(text: str, limit: int = MAX_TEXT) -> str:
    """`text` without its middle if it is past `limit`, and otherwise untouched."""
    return text if len(text) <= limit else text[: limit // 2] + text[-limit // 2 :]


def count_of(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """`text` with every character that would steer a terminal spelled out."""
    return text.translate(_ESCAPES)


MASK = "***"

_STEMS = tuple(stem.encode() for stem in STEMS)
_ONLY_NAMES = bytes(c if bytes([c]).isalnum() or c in b"_-" else ord(" ") for c in range(256)).lower()
_QUOTES = ('"""', "'''", '"', "'", '\\"', "\\'")
_OPENING, _CLOSING = "([{<", ")]}>"
_SCHEMES = ("basic ", "bearer ", "digest ", "negotiate ", "token ")
_HEADERS = ("authorization", "cookie")
_CHOSEN_BY_PEOPLE = ("pass", "pw", "secret")
_KINDS_OF_KEY = (b"access ", b"api ", b"private ", b"secret ")
_ABSENT = frozenset({"", "false", "none", "null", "true"})
_COMPLAINTS = frozenset({
    "a", "an", "cannot", "expected", "expired", "failed", "invalid", "missing", "must", "no", "not",
    "required", "the", "this", "timeout", "too",
})  # fmt: skip
"""After a colon, these begin a sentence, as in `password: too short`."""
_NEARBY = 40


def may_have_labels(text: str) -> bool:
    """A quick test, which most texts fail."""
    if "=" in text or ":" in text or "'" in text or '"' in text or "--" in text:
        return any(map(text.lower().__contains__, STEMS))
    return False


def mask_labelled(text: str, mask: str = MASK, *, is_program_text: bool = False) -> str:
    """`text` with `mask` for each labelled value.

    In program text, the words of `bad token: see the manual` and the code of `token = fetch(user)` stay.
    """
    if not may_have_labels(text):
        return text
    names = text.encode("ascii", "replace").translate(_ONLY_NAMES) + b" "
    kept: list[str] = []
    copied = read = 0
    for stem in _stems_in(names):
        if stem < read:
            continue
        start, read = names.rfind(b" ", 0, stem) + 1, names.find(b" ", stem)
        if names.endswith(_KINDS_OF_KEY, 0, start) and names[start:read] == b"key":
            start = names.rfind(b" ", 0, start - 1) + 1
        if span := _value_after(text, start, read, is_program_text):
            kept += text[copied : span[0]], mask
            copied = read = span[1]
    return "".join(kept) + text[copied:]


def _stems_in(names: bytes) -> list[int]:
    found = []
    for stem in _STEMS:
        at = names.find(stem)
        while at >= 0:
            found.append(at)
            at = names.find(stem, names.find(b" ", at))
    return sorted(found)


def _value_after(text: str, start: int, end: int, is_program_text: bool) -> tuple[int, int] | None:
    """Where the secret stands that `text[start:end]` labels, if there is one."""
    name = text[start:end]
    link, at = _link_after(text, start, end)
    if not link or not holds_a_secret(name, ...):
        return None
    quoted = at + text.startswith(("b'", 'b"', "f'", 'f"', "r'", 'r"', "u'", 'u"'), at)
    if quote := _quote_at(text, quoted):
        at = quoted + len(quote)
        end = _closing_quote(text, at, quote)
        return (at, end) if end > at else None
    if link == "quote":
        return None

    head = text[at : at + _NEARBY].lower()
    scheme = next((scheme for scheme in _SCHEMES if head.startswith(scheme)), "")
    is_header = name.lower().endswith(_HEADERS)
    if scheme and (is_header or link == "=" or not is_program_text):
        at, link = at + len(scheme), "="
    head = text[at : at + _NEARBY]
    word = head[: _end_of_word(head, 0)]
    is_masked_in_a_url = text.startswith((f"{MASK}&", f"{MASK}#"), at)
    if is_masked_in_a_url or _is_no_secret(name, word, link):
        return None
    may_be_words = any(map(name.lower().__contains__, _CHOSEN_BY_PEOPLE))
    if link == ":" and not is_header and not may_be_words and _opens_a_sentence(head):
        return None
    if is_program_text and (word.startswith("<") or (link != "=" and _is_prose_or_code(word))):
        return None
    if is_header and (scheme or link == ":" or "=" in word):
        return at, _end_of_line(text, at)
    return at, _end_of_word(text, at)


def _link_after(text: str, start: int, end: int) -> tuple[str, int]:
    """What joins a name to a value, and where that value begins.

    It is `=`, `:`, a `space`, a `quote` if only a quoted value counts, or nothing.
    """
    name, before = text[start:end], text[max(start - 3, 0) : start]
    quote = _quote_at(text, end)
    after = end + len(quote)
    after += text.startswith("]", after)
    at = _past_spaces(text, after)
    value = _past_spaces(text, at + 1)
    if text.startswith(("==", "::"), at):
        return "", at
    if text.startswith(("=>", ":="), at):
        return "space", _past_spaces(text, at + 2)
    if text.startswith("=", at):
        if value == at + 1:
            return "=", value
        return "space" if at > after else "quote", value
    if text.startswith(":", at):
        is_address = _follows_a_path(text, start) or (before.endswith("@") and value == at + 1)
        return "" if is_address else ":", value
    if quote and text.startswith(",", at):
        opens_a_pair = before.removesuffix(quote).removesuffix("b").endswith("(")
        return "quote" if opens_a_pair or name.startswith("--") else "", value
    if at > end and not quote:
        if name.startswith("--") and not text.startswith("-", at):
            return "space", at
        if name.lower().endswith(("password", "passwd")):
            return "quote", at
    return "", at


def _follows_a_path(text: str, start: int) -> bool:
    """As in `/etc/passwd` and `http://auth`, but not in `user/password`."""
    lead = text[max(start - _NEARBY, 0) : start].rpartition(" ")[2]
    return lead.endswith("/") and (lead.count("/") > 1 or not lead[-2:-1].isalnum())


def _is_no_secret(name: str, word: str, link: str) -> bool:
    word = word.lower().rstrip(".:")
    if word in _ABSENT or (link != "=" and word in _COMPLAINTS):
        return True
    is_number = word.replace(",", "").replace(".", "").isdecimal()
    return is_number and not holds_a_secret(name, 0)


def _opens_a_sentence(text: str) -> bool:
    """As in `cannot refresh the token: connection refused`, where the words are the cause."""
    first, _, rest = text.partition(" ")
    second = rest.partition(" ")[0].rstrip(".,")
    return first.isalpha() and first[1:].islower() and second.isalpha() and second.islower()


def _is_prose_or_code(word: str) -> bool:
    if any(map(word.__contains__, _OPENING)):
        return "=" not in word.partition("(")[0]
    return all(character.isalpha() or character in "_-.,:')]}" for character in word)


def _quote_at(text: str, at: int) -> str:
    if not text.startswith(_QUOTES, at):
        return ""
    return next(quote for quote in _QUOTES if text.startswith(quote, at))


def _past_spaces(text: str, at: int) -> int:
    while text.startswith((" ", "\t"), at):
        at += 1
    return at


def _closing_quote(text: str, at: int, quote: str) -> int:
    """Without one, the value runs to the end."""
    while at < len(text) and not text.startswith(quote, at):
        at += 2 if text[at] == "\\" else 1
    return min(at, len(text))


def _end_of_line(text: str, at: int) -> int:
    while at < len(text) and not text.startswith(("\r", "\n", "\\r", "\\n"), at):
        at += 1
    return at


def _end_of_word(text: str, start: int) -> int:
    """What stands in brackets belongs to the word, as in `Secret('a b')`. What closes around it does not."""
    at, end, depth = start, start, 0
    while at < len(text):
        character = text[at]
        if depth and character in "\"'":
            at = _closing_quote(text, at + 1, character)
        elif character in _OPENING:
            depth += 1
        elif character in _CLOSING and depth:
            depth -= 1
        elif not depth and (character.isspace() or (character in "&;," and _starts_a_pair(text, at + 1))):
            break
        elif not depth and character in ")]}>\"'\\&;,":
            at += 1
            continue
        at = end = min(at + 1, len(text))
    return end


def _starts_a_pair(text: str, at: int) -> bool:
    ahead = text[at : at + _NEARBY].partition(" ")[0]
    return "=" in ahead or ":" in ahead


def labels_the_next(item: object, size: int) -> str:
    """The name that an item of a sequence gives the next one, as in a header's pair or a command line."""
    if type(item) is bytes:
        item = item[: 2 * _NEARBY].decode("latin-1")
    if type(item) is not str or not (size == 2 or item.startswith("--")):
        return ""
    is_name = len(item) < 2 * _NEARBY and item.replace("-", "").replace("_", "").isalnum()
    return item if is_name and is_secret_name(item) else ""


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
