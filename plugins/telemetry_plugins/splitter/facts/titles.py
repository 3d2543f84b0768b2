"""Facts in an exception's message."""

from http import HTTPStatus

from telemetry_core.event import ExceptionInfo

_STATUS_PHRASES = {str(status.value): status.phrase for status in HTTPStatus}


def titled(template: str | None, info: ExceptionInfo) -> str | None:
    """With no template, the facts are the best title that there is."""
    if template:
        return template
    facts = {key: str(info.facts[key]) for key in info.safe_facts}
    if phrase := _STATUS_PHRASES.get(facts.get("http_status", "")):
        facts["http_status"] += f" {phrase}"
    return ", ".join(facts.values()) or None
