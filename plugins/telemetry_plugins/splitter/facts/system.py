"""The operating system's codes, TLS failures, how a process ended, and what could not be imported."""

import errno
import os
import signal

from telemetry_plugins._support import stored

from ..statements import bytecode
from ..statements.expressions import as_call, name_of, statement
from ..trust.files import with_parents
from .declared import Declared
from .reading import Found, derives, failing_frame, member, text

_SIGNALS = {-each.value: each.name for each in signal.Signals}
_PASS_ERRORS_ON = ("concurrent.futures.", "multiprocessing.pool")
_SSL_REASONS = (
    "CERTIFICATE_VERIFY_FAILED",
    "UNEXPECTED_EOF_WHILE_READING",
    "UNSUPPORTED_PROTOCOL",
    "WRONG_VERSION_NUMBER",
)
# Windows words its messages in the user's language, so these stand in for them.
WINDOWS_ERRORS = {
    1: "Incorrect function",
    2: "File not found",
    3: "Path not found",
    4: "Too many open files",
    5: "Access is denied",
    6: "Invalid handle",
    8: "Not enough memory",
    17: "Not the same drive",
    21: "Device not ready",
    32: "File is in use by another process",
    33: "Part of the file is locked",
    50: "Not supported",
    53: "Network path not found",
    64: "Network name no longer available",
    67: "Network name not found",
    80: "File exists",
    87: "Invalid parameter",
    109: "Broken pipe",
    112: "Disk is full",
    121: "Semaphore timed out",
    123: "Invalid file name",
    126: "Module not found",
    127: "Procedure not found",
    145: "Directory is not empty",
    183: "File already exists",
    193: "Not a valid Win32 application",
    206: "File name is too long",
    225: "File was blocked as a virus",
    231: "All pipe instances are busy",
    232: "Pipe is being closed",
    267: "Invalid directory name",
    740: "Elevation required",
    995: "Operation aborted",
    1114: "DLL initialization failed",
    1224: "File is mapped into memory",
    1225: "Connection refused",
    1314: "Privilege not held",
    1450: "Not enough system resources",
    1455: "Paging file is too small",
    1920: "File cannot be accessed",
    10013: "Socket access is denied",
    10022: "Invalid argument",
    10035: "Operation would block",
    10038: "Not a socket",
    10048: "Address already in use",
    10049: "Address not available",
    10051: "Network is unreachable",
    10053: "Connection aborted",
    10054: "Connection reset by peer",
    10055: "No buffer space",
    10057: "Socket is not connected",
    10060: "Connection timed out",
    10061: "Connection refused",
    10065: "No route to host",
}


def os_error(error: BaseException, declared: Declared) -> Found:
    if derives(type(error), "ssl.SSLError"):  # whose errno is no errno
        yield "ssl_reason", member(stored(error, "reason"), _SSL_REASONS)
        return
    number = stored(error, "errno")
    if type(number) is int and number in errno.errorcode and _is_an_errno(error, number, declared):
        yield "errno", errno.errorcode[number]
    number = stored(error, "winerror")
    if type(number) is int and number in WINDOWS_ERRORS:
        # On Windows it has an argument of its own, which `ctypes.WinError()` fills for the app to raise.
        is_an_argument = "winerror" in vars(OSError) and declared.is_public(type(error))
        yield "winerror", number if is_an_argument or declared.library_made(error) else None


def _is_an_errno(error: BaseException, number: int, declared: Declared) -> bool:
    """`OSError` takes the first of any two arguments for an errno, even if the app meant something else."""
    implied = type(OSError(number, ""))
    return (
        text(stored(error, "strerror")) == os.strerror(number)
        or (implied is not OSError and issubclass(type(error), implied))
        or _is_raised_as_one(error, number, declared)
    )


def _is_raised_as_one(error: BaseException, number: int, declared: Declared) -> bool:
    """Whether a library made the error, or trusted code says `raise OSError(errno.ENOSPC, ...)`."""
    frame = failing_frame(error)
    if frame is None or not bytecode.UNDERSTOOD:
        return False
    if declared.library_made(error):
        return declared.is_public(type(error)) and not frame.module.startswith(_PASS_ERRORS_ON)
    failing = statement([declared.trust.place(frame)])
    calls = filter(None, map(as_call, failing.raised() if failing else ()))
    names = (name_of(first).rpartition(".")[2] for call in calls for first in call.arguments[:1])
    return any(vars(errno).get(name) == number for name in names)


def process(error: BaseException, declared: Declared) -> Found:
    if type(status := stored(error, "returncode")) is int:
        yield ("exit_status", status) if 0 <= status <= 255 else ("signal", _SIGNALS.get(status))


def import_error(error: BaseException, declared: Declared) -> Found:
    """The module of a failed `import` statement. A name that is given to `import_module()` is data."""
    name, frame = text(stored(error, "name")), failing_frame(error)
    if not name or frame is None or not bytecode.UNDERSTOOD:
        return
    place = declared.trust.place(frame)
    failing = statement([place])
    if failing is not None and failing.op.kind == "import from":
        failing = next(iter(failing.operand(0)), None)
    if place is None or failing is None or failing.op.kind != "import name":
        return
    is_relative = any(level.op.arg for level in failing.operand(1))
    homes = with_parents(place.module.name) if is_relative else [""]
    written = (f"{home}.{failing.op.arg}".strip(".") for home in homes)
    if any(name in with_parents(path) for path in written):
        yield "module", name
