"""Know a credential by its name or by its shape."""

from __future__ import annotations

import re
from itertools import pairwise

from ..._base import clean, secrets
from ..._base.masking import MASK, mask_labelled
from ..._privacy.masks import HOLE, mask_token_shapes

_HARMLESS_KEYS = ("cache", "foreign", "primary", "sort")
_LABEL = re.compile(r"""(?<![\w-])(?:--([\w-]+)\s+|([\w-]+)["']?\s*[:=]\s*)|(PRIVATE KEY)-----""")
_PATH_OR_URL = re.compile(r"\w+://|[.~]*/[a-z]+/")


def is_secret_name(name: str) -> bool:
    """The list, and more kinds of key: nobody chose to log a variable, so doubt counts against it."""
    name = name[:200]
    pairs = pairwise(secrets.words_of(name))
    is_key = any(word in ("key", "keys") and kind not in _HARMLESS_KEYS for kind, word in pairs)
    return is_key or secrets.is_secret_name(name)


def mask_shapes(text: str) -> str:
    text = clean(text)
    for label in _LABEL.finditer(text):
        # Nothing says where such a value ends, unless it was a URL's and is masked by now.
        if is_secret_name(label[label.lastindex or 0]) and not text.startswith(f"{MASK}&", label.end()):
            text = text[: label.end()] + MASK
            break
    text = mask_labelled(text)
    # Taken whole, a path with a few digits would pass for base64.
    parts = text.split("/") if _PATH_OR_URL.match(text) else [text]
    return "/".join(map(mask_token_shapes, parts)).replace(HOLE, MASK)
