"""Where errors go while the `sentry` plugin is off."""

from ..sink import SentrySink


class ClientSink(SentrySink):
    """Sends to the DSN of one of the SDK's clients, and takes only that client's events."""

    is_a_clients = True
