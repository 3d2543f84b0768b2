"""The way to a remote sink: fold storms, queue on disk, send from a thread."""

from .children import on_spawn
from .directories import sweep
from .sender import Sender

__all__ = ["Sender", "on_spawn", "sweep"]
