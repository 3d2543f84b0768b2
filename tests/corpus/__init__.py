"""Real failures with private data in them, to measure what leaks and how much of each message survives.

The corpus is written without regard to how templates are found, so that it stands for unseen failures.

    with environment() as env:
        for case in cases():
            for datum in kinds(seed).values():
                case.function(datum.text, env)  # always raises
"""

import importlib
import re

from .registry import REGISTERED, Case

GROUPS = ("builtin_errors", "stdlib_errors", "library_errors", "app_errors", "code_and_names")


def cases() -> list[Case]:
    """Every case, by group and then in the order of definition."""
    for group in GROUPS:
        importlib.import_module(f"{__name__}.{group}")
    return sorted(REGISTERED.values(), key=lambda case: GROUPS.index(case.group))


def words_kept(message) -> int:
    """The names in holes, as in `<ERR_NO_USER>`, are not words of the message."""
    return len(re.findall(r"[^\W\d_]{2,}", re.sub(r"<[\w.]+(\(\))?>", "", message or "")))
