"""When to try again."""

from .backoff import retry_after, retry_delay

__all__ = ["retry_after", "retry_delay"]
