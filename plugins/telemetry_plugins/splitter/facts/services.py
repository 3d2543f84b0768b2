"""What a remote service answered: HTTP APIs, AWS, gRPC and Redis."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from telemetry_core.errors import TelemetryError, http_failure, known_code
from telemetry_plugins._support import stored

from ..trust import HEAP_TYPE
from .declared import Declared
from .reading import Found, argument, derives, entries, items, loaded, member, receiver, text

# The answer that an HTTP client got, and the error codes of APIs


HTTP_ATTRIBUTES = (
    "code",
    "error_code",
    "platform_code",
    "request",
    "response",
    "status",
    "status_code",
    "type",
)
"""What `http_failure` and `known_code` ask an exception for."""


def http(error: BaseException, declared: Declared) -> Found:
    failure = http_failure(error)
    if failure and failure.status and _is_an_answer(error, failure.status, declared):
        yield "http_status", failure.status
    code = known_code(error)
    if code and (_is_a_clients(type(error), declared) or not _holds(error, code)):
        yield "error_code", code


def _is_an_answer(error: BaseException, status: int, declared: Declared) -> bool:
    response = stored(error, "response")
    is_a_clients = declared.is_public(type(response)) and stored(response, "status_code") == status
    return is_a_clients or declared.library_fills(type(error))


def _is_a_clients(cls: type, declared: Declared) -> bool:
    """Whether a library says what the attributes mean. In a class of the app, `code` may be anything."""
    is_a_librarys = any(base.__flags__ & HEAP_TYPE and declared.is_public(base) for base in cls.__mro__)
    return issubclass(cls, TelemetryError) or (is_a_librarys and declared.library_fills(cls))


def _holds(error: BaseException, code: str) -> bool:
    """Whether the code is in the instance, as opposed to its class or the body of an answer."""
    own = (
        stored(error, name)
        for name in HTTP_ATTRIBUTES
        if stored(error, name) is not stored(type(error), name)
    )
    return any(known_code({"code": value}) == code for value in own)


# botocore's `ClientError`. The closed sets are the service model that ships with it, and a table of ours.


# Those that every service may answer with, and those that the models of S3 and EC2 leave out.
_UNMODELLED = frozenset(
    """AccessDenied AccessDeniedException AllAccessDisabled AuthFailure AuthorizationHeaderMalformed BadDigest
    BucketNotEmpty DependencyViolation DryRunOperation EntityTooLarge EntityTooSmall ExpiredToken
    ExpiredTokenException IllegalLocationConstraintException IncompleteBody IncompleteSignature
    IncorrectInstanceState IncorrectState InstanceLimitExceeded InsufficientInstanceCapacity InternalError
    InternalFailure InternalServerError InvalidAMIID.NotFound InvalidAccessKeyId InvalidAction InvalidArgument
    InvalidBucketName InvalidClientTokenId InvalidDigest InvalidGroup.NotFound InvalidInstanceID.Malformed
    InvalidInstanceID.NotFound InvalidParameterCombination InvalidParameterValue InvalidPart InvalidPartOrder
    InvalidRange InvalidRequest InvalidSignatureException InvalidSubnetID.NotFound InvalidToken
    InvalidVolume.NotFound InvalidVpcID.NotFound KeyTooLongError MalformedPolicy MalformedXML MethodNotAllowed
    MissingAuthenticationToken MissingParameter NoSuchBucket NoSuchBucketPolicy NoSuchCORSConfiguration
    NoSuchKey NoSuchLifecycleConfiguration NoSuchTagSet NoSuchUpload NoSuchVersion NotImplemented
    OperationAborted OptInRequired PermanentRedirect PreconditionFailed RequestExpired RequestLimitExceeded
    RequestTimeTooSkewed RequestTimeout ServiceUnavailable SignatureDoesNotMatch SlowDown Throttling
    ThrottlingException TooManyRequestsException UnauthorizedOperation UnrecognizedClientException
    ValidationError ValidationException
    """.split()  # noqa: SIM905
)


def aws(error: BaseException, declared: Declared) -> Found:
    response = entries(stored(error, "response"))
    model = _service_model(receiver(error, "botocore.client.BaseClient", "botocore", "aiobotocore"))
    code = text(entries(response.get("Error")).get("Code"))
    yield "aws_code", code if code in _UNMODELLED or _is_modelled(code, model) else None
    yield "aws_operation", member(stored(error, "operation_name"), model.get("operations", ()))
    status = entries(response.get("ResponseMetadata")).get("HTTPStatusCode")
    yield "http_status", status if type(status) is int and 100 <= status <= 599 else None


def _is_modelled(code: str, model: dict[str, Any]) -> bool:
    errors = ((name, shape) for name, shape in model.get("shapes", {}).items() if shape.get("exception"))
    return any(code in (name, shape.get("error", {}).get("code")) for name, shape in errors)


def _service_model(client: object) -> dict[str, Any]:
    service = stored(client, "meta", "_service_model")
    name, paths = text(stored(service, "_service_name")), items(stored(client, "_loader", "_search_paths"))
    is_botocores = name and paths and _only_botocore_describes(name, tuple(map(text, paths)))
    return entries(stored(service, "_service_description")) if is_botocores else {}


@lru_cache(maxsize=64)
def _only_botocore_describes(service: str, paths: tuple[str, ...]) -> bool:
    """A model in `AWS_DATA_PATH` or `~/.aws/models` is not public."""
    describing = {path for path in paths if any(Path(path, service).glob("*/service-2*"))}
    return describing == {loaded("botocore.loaders.Loader.BUILTIN_DATA_PATH")}


# The status of a failed gRPC call


def grpc(error: BaseException, declared: Declared) -> Found:
    for code in (stored(error, "_state", "code"), stored(error, "_code")):  # the second is grpc.aio's
        if type(code) is loaded("grpc.StatusCode"):
            yield "grpc_status", code.name


# The prefix of a Redis error reply. `ERR` says nothing, so a known opening goes with it.


REDIS_MEANINGS = {
    "ASK": "slot is being migrated",
    "BUSY": "a script is running",
    "BUSYGROUP": "consumer group already exists",
    "BUSYKEY": "key already exists",
    "CLUSTERDOWN": "the cluster is down",
    "CROSSSLOT": "keys are in different slots",
    "ERR": "",
    "EXECABORT": "transaction discarded",
    "LOADING": "the data set is being loaded",
    "MASTERDOWN": "the link to the master is down",
    "MISCONF": "cannot persist to disk",
    "MOVED": "slot is on another node",
    "NOAUTH": "authentication required",
    "NOGROUP": "no such key or consumer group",
    "NOPERM": "no permission",
    "NOPROTO": "unsupported protocol version",
    "NOREPLICAS": "not enough replicas",
    "NOSCRIPT": "no such script",
    "OOM": "out of memory",
    "READONLY": "cannot write to a replica",
    "TRYAGAIN": "slot is being rehashed",
    "WRONGPASS": "wrong user name or password",
    "WRONGTYPE": "key holds the wrong kind of value",
}
_REDIS_OPENINGS = (
    "DB index is out of range",
    "hash value is not an integer",
    "increment or decrement would overflow",
    "index out of range",
    "invalid expire time",
    "max number of clients reached",
    "no such key",
    "syntax error",
    "unknown command",
    "value is not a valid float",
    "value is not an integer or out of range",
    "wrong number of arguments",
)


def redis(error: BaseException, declared: Declared) -> Found:
    if not declared.library_made(error):
        return
    reply = text(argument(error, 0))
    if reply.startswith("Command # "):
        reply = reply.rpartition(" of pipeline caused error: ")[2].lstrip("('\"")
    prefix = text(stored(error, "status_code"))
    if not prefix and derives(type(error), "redis.exceptions.ResponseError"):
        # Older clients keep no prefix. They cut off those that they know, and leave the others in the text.
        prefix = "ERR" if reply.startswith(_REDIS_OPENINGS) else reply.partition(" ")[0]
    if prefix == "ERR":
        openings = (f"ERR {known}" for known in _REDIS_OPENINGS if reply.startswith(known))
        yield "redis_error", next(openings, "ERR")
    elif prefix in REDIS_MEANINGS:
        yield "redis_error", prefix
