"""botocore's `ClientError`. The closed sets are the service model that ships with it, and a table of ours."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from .declared import Declared
from .reading import Found, entries, items, loaded, member, receiver, stored, text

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


def facts(error: BaseException, declared: Declared) -> Found:
    response = entries(stored(error, "response"))
    model = _model(receiver(error, "botocore.client.BaseClient", "botocore", "aiobotocore"))
    code = text(entries(response.get("Error")).get("Code"))
    yield "aws_code", code if code in _UNMODELLED or _is_modelled(code, model) else None
    yield "aws_operation", member(stored(error, "operation_name"), model.get("operations", ()))
    status = entries(response.get("ResponseMetadata")).get("HTTPStatusCode")
    yield "http_status", status if type(status) is int and 100 <= status <= 599 else None


def _is_modelled(code: str, model: dict[str, Any]) -> bool:
    errors = ((name, shape) for name, shape in model.get("shapes", {}).items() if shape.get("exception"))
    return any(code in (name, shape.get("error", {}).get("code")) for name, shape in errors)


def _model(client: object) -> dict[str, Any]:
    service = stored(client, "meta", "_service_model")
    name, paths = text(stored(service, "_service_name")), items(stored(client, "_loader", "_search_paths"))
    is_botocores = name and paths and _only_botocore_describes(name, tuple(map(text, paths)))
    return entries(stored(service, "_service_description")) if is_botocores else {}


@lru_cache(maxsize=64)
def _only_botocore_describes(service: str, paths: tuple[str, ...]) -> bool:
    """A model in `AWS_DATA_PATH` or `~/.aws/models` is not public."""
    describing = {path for path in paths if any(Path(path, service).glob("*/service-2*"))}
    return describing == {loaded("botocore.loaders.Loader.BUILTIN_DATA_PATH")}
