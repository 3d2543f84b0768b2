"""The prefix of a Redis error reply. `ERR` says nothing, so a known opening goes with it."""

from .declared import Declared
from .reading import Found, argument, derives, stored, text

MEANINGS = {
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
_OPENINGS = (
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


def facts(error: BaseException, declared: Declared) -> Found:
    if not declared.library_made(error):
        return
    reply = text(argument(error, 0))
    if reply.startswith("Command # "):
        reply = reply.rpartition(" of pipeline caused error: ")[2].lstrip("('\"")
    prefix = text(stored(error, "status_code"))
    if not prefix and derives(type(error), "redis.exceptions.ResponseError"):
        # Older clients keep no prefix. They cut off those that they know, and leave the others in the text.
        prefix = "ERR" if reply.startswith(_OPENINGS) else reply.partition(" ")[0]
    if prefix == "ERR":
        yield "redis_error", next((f"ERR {known}" for known in _OPENINGS if reply.startswith(known)), "ERR")
    elif prefix in MEANINGS:
        yield "redis_error", prefix
