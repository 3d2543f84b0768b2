"""The last line of defence: mask labelled secrets and the shapes of tokens in text that is about to leave."""

from __future__ import annotations

import re
from functools import lru_cache

from .._base.text import mask_labelled

HOLE = "<*>"

_RUN = re.compile(
    r"(?:(?<=Bearer )|(?<=Basic ))[\w.~+/=-]{8,}|eyJ[\w.-]{10,}|[A-Za-z0-9_+/=-]{12,}", re.ASCII
)
_PREFIXED = re.compile(
    r"(?:^|[=/])(?:eyJ|AKIA|ASIA|AIza|(?:[sprg]k|gh[opsur]|github_pat|glpat|xox.|hf|npm|pypi|whsec)[-_])"
)
_WORDS = re.compile(r"[A-Z]?[a-z]{1,14}(?:_[a-z]{1,12})*")
_GROUPED_CARD = re.compile(
    r"(?<![\w-])\d{4}([ -])(?:\d{4}\1\d{4}\1\d{1,4}|\d{6}\1\d{4,5})(?:\1\d{3})?(?![\w-])"
)
_PIECE = re.compile(r"[A-Za-z0-9]{13,}")


@lru_cache(maxsize=2048)
def mask_tokens(text: str) -> str:
    return mask_token_shapes(mask_labelled(text, HOLE, is_program_text=True))


def mask_token_shapes(text: str) -> str:
    text = _GROUPED_CARD.sub(HOLE, text)
    return _RUN.sub(lambda run: HOLE if _is_token(run) else run[0], text)


def _is_token(run: re.Match[str]) -> bool:
    text = run[0]
    if _PREFIXED.search(text) or run.string.endswith(("Bearer ", "Basic "), 0, run.start()):
        return not _WORDS.fullmatch(text)
    # Words and identifiers have few digits. Keys, hashes and card numbers have many, or mix the cases too.
    if any(sum(map(str.isdigit, piece)) >= 4 for piece in _PIECE.findall(text)):
        return True
    return len(text) >= 32 and sum(map(str.isdigit, text)) >= 3 and "_" not in text[:-1].replace("_", "", 1)
