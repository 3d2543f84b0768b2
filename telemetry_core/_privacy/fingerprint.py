"""Which events are the same bug. Data plays no part, nor do lines where there is bytecode.

When in doubt, two events are two bugs. That holds for code whose text is withheld too. Its names could be
data, and could be guessed from a plain hash, so they are hashed with a secret that stays on the machine.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from hashlib import blake2b

from .._capture import Frame, Stack
from .._code.statements import line_key, statement_key
from .safe_event import OTHER_FRAME, SafeException, SafeFrame
from .splitter import Splitter

_OURS = ("telemetry_core", "telemetry_plugins")
_COMPREHENSION = re.compile(r"(<locals>\.)?<(listcomp|setcomp|dictcomp|genexpr)>\.?")


class Fingerprinter:
    def __init__(self, splitter: Splitter, secret: Callable[[], bytes]) -> None:
        self._splitter = splitter
        self._secret = secret
        self._is_withheld = getattr(splitter, "is_withheld", lambda frame: False)

    def of_exception(self, chain: list[tuple[SafeException, Stack]], call: Stack, *unit: str | None) -> str:
        """`chain` starts with the outermost exception. `unit` names the route or job that was running."""
        outermost, *linked = (self._failure(exception, stack) for exception, stack in chain)
        # As a set, so that five timeouts in a group, or in a row, are the same bug as three.
        parts = outermost, sorted(set(linked))
        if self._has_an_app_frame(chain[0][1]):
            return digest(parts)
        return digest(parts, unit, self._place(call[-1:], None))

    def of_message(self, message: str | None, stack: Stack, *unit: str | None) -> str:
        return digest(message, self._place(stack, message), () if self._has_an_app_frame(stack) else unit)

    def _has_an_app_frame(self, stack: Stack) -> bool:
        return any(frame.in_app for frame in self._splitter.frames(stack))

    def _failure(self, exception: SafeException, stack: Stack) -> str:
        if exception.type == "RecursionError":  # where the stack runs out is chance; the cycle is the bug
            counts = Counter(stack)
            cycle = tuple(frame for frame, count in counts.items() if count > 2)
            functions = sorted({_function(safe) for _, safe in self._trusted(cycle) if safe.in_app})
            way_in = stack[: stack.index(cycle[0])] if cycle else stack
            if withheld := sorted({frame.function for frame in filter(self._is_withheld, cycle)}):
                functions.append(("", self._keyed(withheld)))
            return digest(exception.type, functions, self._place(way_in, None))
        message, facts = exception.message, dict(exception.facts)
        if "," in str(facts.get("validation_fields")):  # n bad fields have 2**n combinations
            message = facts["validation_fields"] = "several"
        return digest(exception.type, message, sorted(facts.items()), self._place(stack, exception.message))

    def _place(self, stack: Stack, message: str | None) -> object:
        place, hidden = self._trusted_place(stack, message), self._hidden(stack)
        if not hidden:
            return place
        functions = sorted({(frame.module, frame.function) for frame in hidden})
        return place, self._keyed(functions, hidden[-1].function, hidden[-1].line, hidden[-1].offset)

    def _keyed(self, *parts: object) -> str:
        return digest(*parts, key=self._secret())

    def _hidden(self, stack: Stack) -> Stack:
        """The untrusted frames that tell bugs apart. Foreign code does so only where the app's cannot."""
        if withheld := tuple(filter(self._is_withheld, stack)):
            return withheld
        return () if self._has_an_app_frame(stack) or any(self._trusted(stack[-1:])) else stack[-1:]

    def _trusted_place(self, stack: Stack, message: str | None) -> object:
        """The app's functions and its failing statement. Failing that, the innermost library function."""
        trusted = list(self._trusted(stack))
        if not (of_the_app := [(frame, safe) for frame, safe in trusted if safe.in_app]):
            return trusted and _function(trusted[-1][1])
        functions = sorted({_function(safe) for _, safe in of_the_app})  # in a recursion, data sets the order
        innermost, safe = of_the_app[-1]
        if innermost.is_line_only:  # with the caller, as no message tells apart the calls of a `fail(text)`
            return functions, _function(safe), [line_key(frame) for frame, _ in of_the_app[-2:]]
        return functions, _function(safe), statement_key(innermost, message or "")

    def _trusted(self, stack: Stack) -> Iterator[tuple[Frame, SafeFrame]]:
        for frame in stack:
            yield from ((frame, safe) for safe in self._splitter.frames((frame,)) if safe != OTHER_FRAME)


def digest(*parts: object, key: bytes = b"") -> str:
    return blake2b(ascii(parts).encode(), key=key, digest_size=16).hexdigest()


def _function(frame: SafeFrame) -> tuple[str, str]:
    """A comprehension has a frame of its own in some versions of Python. It counts as its function."""
    package = frame.module.partition(".")[0]
    if package in _OURS and not frame.in_app:  # our insides may move without regrouping anything
        return package, ""
    return str(frame.module), _COMPREHENSION.sub("", frame.function).rstrip(".") or "<module>"
