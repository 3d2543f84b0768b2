"""Errors as short text, for a terminal or for a model's tool result."""

from __future__ import annotations

import traceback
from subprocess import CalledProcessError

from .._capture import ShellError, is_abort, message_of, to_exception
from . import messages

MAX_LENGTH = 10_000


def format_error(error: object, wording: messages.Wording | None = None) -> str:
    """Past 10,000 characters, the middle is left out."""
    if is_abort(error):
        said = "" if isinstance(error, BaseExceptionGroup) else message_of(error)
        return shorten(said or messages.INTERRUPTED.text(wording=wording))
    parts = [message_of(error)]
    if isinstance(error, ShellError | CalledProcessError):
        parts = [f"Exit code {error.returncode}", _text(error.stderr), _text(error.stdout)]
    return shorten(
        "\n".join(part.rstrip() for part in parts if part.strip()) or messages.NO_OUTPUT.text(wording=wording)
    )


def short_stack(error: object, max_frames: int = 5) -> str:
    """The type and message, then the innermost frames, innermost first."""
    error = to_exception(error)
    frames = list(traceback.walk_tb(error.__traceback__))[::-1][: max(max_frames, 0)]
    lines = [f"  at {f.f_code.co_filename}:{line} in {f.f_code.co_qualname}" for f, line in frames]
    header = f"{type(error).__name__}: {message_of(error)}".removesuffix(": ")
    return "\n".join([shorten(header), *lines])


def shorten(text: str) -> str:
    if len(text) <= MAX_LENGTH:
        return text
    half = MAX_LENGTH // 2
    return f"{text[:half]}\n\n... [{len(text) - MAX_LENGTH} characters left out] ...\n\n{text[-half:]}"


def _text(output: str | bytes | None) -> str:
    return output.decode(errors="replace") if isinstance(output, bytes) else output or ""
