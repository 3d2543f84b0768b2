"""What would leave for a failure of the code in `samples`."""

import pytest

from telemetry_core import log
from telemetry_core.testing import capture

DATA = "zqwalrus"


def sent(action, *args):
    """The outermost exception's title and facts. Fails if `DATA` would leave anywhere in the event."""
    with pytest.raises(Exception) as raised:
        action(*args)
    with capture("samples") as seen:
        log.error(raised.value)
    seen.assert_private(DATA)
    exception = seen.safe_events[0].exception
    assert exception.frames  # which a splitter that has failed leaves out
    return exception.message, dict(exception.facts)


def throw(error):
    raise error
