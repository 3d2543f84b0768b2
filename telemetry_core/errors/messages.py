"""Every text for end users. An app can replace any of them, by name, with `wording=`."""

import sys
from collections.abc import Mapping
from typing import NamedTuple


class Message(NamedTuple):
    """A problem, and what to do about it. `name` is its key in a `wording`."""

    name: str
    problem: str
    interactive: str = ""
    """What to do, for someone at a prompt."""
    headless: str = ""
    """What to do, for someone who reads a job's output later."""

    def text(self, interactive: bool | None = None, wording: "Wording | None" = None) -> str:
        """By default, a run is interactive if its input is a terminal."""
        chosen = (wording or {}).get(self.name, self)
        if isinstance(chosen, str):
            return chosen
        if interactive is None:
            interactive = sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()
        return f"{chosen.problem} {chosen.interactive if interactive else chosen.headless}".strip()

    def filled(self, wording: "Wording | None" = None, **values: object) -> str:
        """The problem without its advice, with each `{name}` replaced by its value."""
        chosen = (wording or {}).get(self.name, self)
        text = chosen if isinstance(chosen, str) else chosen.problem
        for name, value in values.items():
            text = text.replace(f"{{{name}}}", str(value))
        return text


Wording = Mapping[str, str | Message]


def _advising(name: str, problem: str, advice: str) -> Message:
    """A message whose advice is the same at a prompt and in a job."""
    return Message(name, problem, advice, advice)


_LATER = ("Try again in a moment.", "Run the job again later.")
_LOG_IN = ("Log in to go on.", "Give the job a valid key or token.")

NOT_LOGGED_IN = Message("NOT_LOGGED_IN", "You are not logged in.", *_LOG_IN)
TOKEN_EXPIRED = Message("TOKEN_EXPIRED", "Your session has expired.", *_LOG_IN)
TOKEN_REVOKED = Message("TOKEN_REVOKED", "Your access token has been revoked.", *_LOG_IN)
NOT_ALLOWED = _advising("NOT_ALLOWED", "Your account may not use this.", "Ask an administrator to enable it.")
LOW_CREDIT = Message(
    "LOW_CREDIT", "Your credit is too low.", "Add credit to go on.", "Add credit and run the job again."
)
QUOTA_SPENT = _advising(
    "QUOTA_SPENT", "Your usage limit has been reached.", "Raise it, or wait for it to reset."
)
PLAN_LIMIT = Message("PLAN_LIMIT", "A limit of your plan has been reached.")
RATE_LIMITED = Message("RATE_LIMITED", "Too many requests were made.", *_LATER)
REPEATED_OVERLOAD = Message("REPEATED_OVERLOAD", "The service is overloaded.", *_LATER)
UNAVAILABLE = Message("UNAVAILABLE", "The service is not available.", *_LATER)
TIMEOUT = Message("TIMEOUT", "The request timed out.", *_LATER)
NO_CONNECTION = _advising(
    "NO_CONNECTION", "The service could not be reached.", "Check the network and proxy."
)
OUTCOME_UNKNOWN = _advising(
    "OUTCOME_UNKNOWN", "The request may or may not have taken effect.", "Check before sending it again."
)
PROMPT_TOO_LONG = Message(
    "PROMPT_TOO_LONG", "The conversation is too long.", "Compact it or start a new one.", "Shorten the input."
)
REQUEST_TOO_LARGE = Message(
    "REQUEST_TOO_LARGE",
    "The request is too large.",
    "Go back and attach less.",
    "Split or compress the input.",
)
IMAGE_TOO_LARGE = Message(
    "IMAGE_TOO_LARGE",
    "The image is too large.",
    "Go back and pick another.",
    "Resize it and run the job again.",
)
SESSION_ARCHIVED = _advising("SESSION_ARCHIVED", "This session has been archived.", "Start a new one.")
REQUEST_REFUSED = Message("REQUEST_REFUSED", "The service refused the request.")
UNEXPECTED = Message("UNEXPECTED", "Something went wrong.")
WAIT = Message("WAIT", "Wait {seconds} seconds.")
UPGRADE = Message("UPGRADE", "To raise it, see {url}")

# While a call is being retried, these take the place of the advice.
RETRYING = Message("RETRYING", "Trying again in {seconds} s (attempt {attempt} of {limit}).")
RETRYING_WITHOUT_LIMIT = Message("RETRYING_WITHOUT_LIMIT", "Trying again in {seconds} s (attempt {attempt}).")
STILL_WAITING = Message("STILL_WAITING", "Still waiting. Trying again in {seconds} s.")
SWITCHING = Message("SWITCHING", "Switching to a fallback.")

INTERRUPTED = Message("INTERRUPTED", "Interrupted by the user.")
NO_OUTPUT = Message("NO_OUTPUT", "The command failed with no output.")
SAVE_FAILED = Message("SAVE_FAILED", "The conversation could not be saved. It is kept in memory for now.")
COMPACTION_FAILED = Message("COMPACTION_FAILED", "The conversation could not be shortened. It is unchanged.")

# These are for the model.
TOOL_INTERRUPTED = Message(
    "TOOL_INTERRUPTED", "The tool was interrupted; outcome unknown. Check its effect before running it again."
)
TOOL_TIMED_OUT = Message("TOOL_TIMED_OUT", "The tool ran out of time. It may have taken effect in part.")
TOOL_DENIED = Message("TOOL_DENIED", "Permission to run this tool was denied.")
CONTINUE = Message("CONTINUE", "Continue from where you left off.")
NO_RESPONSE = Message("NO_RESPONSE", "No response requested.")
SUMMARY = Message("SUMMARY", "Earlier messages were replaced by this summary:\n\n{summary}")
MESSAGES_REMOVED = Message("MESSAGES_REMOVED", "Earlier messages were removed to save space.")
CALLS_REMOVED = Message("CALLS_REMOVED", "The last tool calls among them, which you have made already:")
IMAGE_LEFT_OUT = Message("IMAGE_LEFT_OUT", "An image was left out here, because it is too large to send.")
CALL_CUT_OFF = Message("CALL_CUT_OFF", "The reply ended before this call was complete, so it was not run.")
CALL_SKIPPED = Message("CALL_SKIPPED", "An earlier call in this reply failed, so this one was not run.")
CALL_NOT_SAVED = Message(
    "CALL_NOT_SAVED", "The call was not run: no tool can run until the conversation can be saved again."
)

__all__ = ["Message", "Wording", *(value.name for value in vars().values() if isinstance(value, Message))]
