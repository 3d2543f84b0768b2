"""The status of a failed gRPC call."""

from .declared import Declared
from .reading import Found, loaded, stored


def facts(error: BaseException, declared: Declared) -> Found:
    for code in (stored(error, "_state", "code"), stored(error, "_code")):  # the second is grpc.aio's
        if type(code) is loaded("grpc.StatusCode"):
            yield "grpc_status", code.name
