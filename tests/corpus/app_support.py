"""The shared module of an imaginary application: its messages, exceptions and checks."""

import enum
from dataclasses import dataclass

QUOTA_EXCEEDED = "Storage quota exceeded for {account}"
LOGIN_REQUIRED = "You must sign in first"
MESSAGES = {"locked": "Account %s is locked", "expired": "Account %s has expired"}


class Problem(enum.Enum):
    DUPLICATE = "An entry called {} already exists"
    RESERVED = "The name {} is reserved"


class AppError(Exception):
    pass


class NotFoundError(AppError):
    def __init__(self, kind, key):
        super().__init__(f"No {kind} found with key {key!r}")
        self.key = key


class UploadError(AppError):
    def __init__(self, filename, reason=None):
        self.filename, self.reason = filename, reason

    def __str__(self):
        text = f"Upload of {self.filename} failed"
        if self.reason:
            text += f" ({self.reason})"
        return text


class CodedError(AppError):
    code = "E000"

    def __str__(self):
        return f"[{self.code}] {super().__str__()}"


class BillingError(CodedError):
    code = "E402"


class TemplatedError(AppError):
    template = "An unknown error occurred"

    def __init__(self, **details):
        super().__init__(self.template.format(**details))


class VolumeBusyError(TemplatedError):
    template = "Volume {volume} is still attached to {host}"


class ForbiddenError(AppError):
    default_detail = "You do not have permission to do that"

    def __init__(self, detail=None, *, user=None):
        super().__init__(detail or self.default_detail)
        self.user = user


class ToolError(AppError):
    @classmethod
    def unknown(cls, tool):
        return cls(f"The model asked for an unknown tool: {tool}")


@dataclass
class FieldError(AppError):
    field: str
    value: str

    def __str__(self):
        return f"Field {self.field} does not accept {self.value!r}"


@dataclass
class ConflictError(AppError):
    key: str
    revision: int


def require(condition, message):
    if not condition:
        raise AppError(message)


def fail(template, *args):
    raise AppError(template % args)


def describe_missing(name):
    return f"Setting {name} is required but was not provided"
