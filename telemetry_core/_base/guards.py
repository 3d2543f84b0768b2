"""Questions about any exception, answered without ever raising."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would bring `enum` into the facade
import errno
from itertools import pairwise

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# An exception's class may have replaced any of these attributes with a property that raises or lies.
ARGS, TRACEBACK, CAUSE, CONTEXT, HIDES_CONTEXT = (
    vars(BaseException)[name].__get__
    for name in ("args", "__traceback__", "__cause__", "__context__", "__suppress_context__")
)

_abort_classes: list[type[BaseException]] = [KeyboardInterrupt]
# By name, so that asking imports neither asyncio nor concurrent.futures.
_ABORT_NAMES = frozenset({"AbortError", "CancelledError"})
_GREEN_LIBRARIES = frozenset({"eventlet", "gevent", "greenlet"})
_OURS = ("telemetry_core", "telemetry_plugins")
_CO_VARARGS = 0x04


def register_abort(cls: type[BaseException]) -> None:
    """Treat another library's class, and its subclasses, as an abort."""
    _abort_classes.append(cls)


def is_abort(error: object) -> bool:
    """Whether `error` means "stop", as Ctrl-C and cancellation do, or is a group of only those."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_abort, error.exceptions))
    return any(cls in _abort_classes or cls.__name__ in _ABORT_NAMES for cls in type(error).__mro__)


def message_of(value: object) -> str:
    """`str(value)`, or a placeholder if that raises."""
    try:
        return str.__str__(str(value))  # the outer call sheds a subclass of str
    except Exception as error:
        raise_if_from_signal_handler(error)
        return f"<{type(value).__name__}: str() raised {type(error).__name__}>"


def peek(value: object, path: str) -> Any:
    """The attribute at a dotted `path`, or None. Properties raise more than AttributeError."""
    try:
        if "." not in path:
            return getattr(value, path, None)
        for name in path.split("."):
            value = getattr(value, name, None)
            if value is None:
                break
    except Exception as error:
        raise_if_from_signal_handler(error)
        return None
    return value


def to_exception(value: object) -> BaseException:
    """`value` itself if it is an exception, or else an exception that says what it was."""
    return value if isinstance(value, BaseException) else Exception(message_of(value))


def errno_of(error: object) -> int | None:
    """The `errno` of an error that has one, or else None."""
    number = peek(error, "errno")
    return number if type(number) is int else None


def is_fs_inaccessible(error: object) -> bool:
    """Whether a path is missing or out of reach: the failures to expect when merely looking for a file."""
    return errno_of(error) in (errno.ENOENT, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.ELOOP)


def raise_if_from_signal_handler(error: BaseException) -> None:
    """For our guards: a handler that raises, as for a time limit, does so wherever the program is."""
    handlers = [_code_of(_signal.getsignal(number)) for number in range(1, _signal.NSIG)]
    traceback = TRACEBACK(error)
    while traceback is not None:
        if traceback.tb_frame.f_code in handlers or _was_called_for_a_signal(traceback.tb_frame):
            raise error
        traceback = traceback.tb_next


def _code_of(handler: Any) -> object:
    """The code that runs first, for a function, a method, a `partial` or an object with `__call__`."""
    if type(handler) is int or handler is None:
        return None
    handler = getattr(handler, "func", handler)
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def _was_called_for_a_signal(frame: Any) -> bool:
    """Knows a handler that has since been replaced: it got a number, and the frame that it interrupted."""
    code, interrupted = frame.f_code, frame.f_back
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & _CO_VARARGS)
    if not count or interrupted is None or str(frame.f_globals.get("__name__")).startswith(_OURS):
        return False  # reading the variables of a frame that still runs, as ours do, keeps them alive
    variables = frame.f_locals
    arguments = [variables.get(name) for name in code.co_varnames[:count]]
    if code.co_flags & _CO_VARARGS and type(arguments[-1]) is tuple:
        arguments[-1:] = arguments[-1]
    return any(type(number) is int and given is interrupted for number, given in pairwise(arguments))


class ignoring:
    """Like `contextlib.suppress`, but lets through what a signal handler raised.

    The `TimeoutError` of a time limit is an `OSError`, and so looks like a fault of our own files.
    """

    def __init__(self, *classes: type[Exception]) -> None:
        self._classes = classes

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, self._classes):
            return False
        raise_if_from_signal_handler(error)
        return True


def raise_if_meant_for_the_host(error: BaseException) -> None:
    """For guards around a plugin's code, which catch even a `CancelledError`.

    Raises what stops the program or the calling green thread, and whatever a signal handler raised.
    """
    if _is_a_stop(error):
        raise error
    raise_if_from_signal_handler(error)


def _is_a_stop(error: BaseException) -> bool:
    if isinstance(error, Exception):
        return False
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_a_stop, error.exceptions))
    modules = [cls.__module__ for cls in type(error).__mro__]
    # A green thread can be killed with any class. It then comes out of the library's own wait.
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is not None:
        modules.append(traceback.tb_frame.f_globals.get("__name__", ""))
    is_green = any(str(module).partition(".")[0] in _GREEN_LIBRARIES for module in modules)
    return is_green or isinstance(error, KeyboardInterrupt | SystemExit)
