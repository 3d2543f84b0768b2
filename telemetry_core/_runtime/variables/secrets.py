"""Know a credential by its name or by its shape."""

from __future__ import annotations

import re

from ..._capture import clean
from ..._capture.credentials import MASK
from ..._privacy.masks import HOLE, mask_tokens

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_NAME = re.compile(
    r"pass_?(?:word|wd|phrase|code)|secret|credential|cookie|authorization|tokens?_|session_?id"
    r"|(?:api|access|private)_?key"
    r"|_(?:auth|bearer|creds|csrf|cvc|cvv|jwt|otp|pass|pin|pwd?|salt|signature|totp)_"
    r"|[a-z](?<!cache)(?<!foreign)(?<!primary)(?<!sort)_keys?_"
)
_LABEL = re.compile(r"""(?<![\w-])(?:--([\w-]+)\s+|([\w-]+)["']?\s*[:=]\s*)|(PRIVATE KEY)-----""")
_PATH_OR_URL = re.compile(r"\w+://|[.~]*/[a-z]+/")
_mask_tokens = mask_tokens.__wrapped__  # its cache would hold on to the credentials


def is_secret_name(name: str) -> bool:
    """Reads `db_password`, `dbPassword`, `X-Api-Key` and `user.token` alike."""
    return _SECRET_NAME.search(f"_{'_'.join(_WORD.findall(name[:200]))}_".lower()) is not None


def mask_shapes(text: str) -> str:
    text = clean(text)
    for label in _LABEL.finditer(text):
        # Nothing says where such a value ends, unless it was a URL's and is masked by now.
        if is_secret_name(label[label.lastindex or 0]) and not text.startswith(f"{MASK}&", label.end()):
            text = text[: label.end()] + MASK
            break
    # Taken whole, a path with a few digits would pass for base64.
    parts = text.split("/") if _PATH_OR_URL.match(text) else [text]
    return "/".join(map(_mask_tokens, parts)).replace(HOLE, MASK)
