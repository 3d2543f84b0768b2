"""The way to a remote sink: fold storms, queue on disk, send from a thread."""

from .directories import sweep
from .sender import Sender

__all__ = ["Sender", "sweep"]
