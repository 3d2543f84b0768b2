"""The switch between the facade and whichever pipeline is attached. Standard library only."""

from .notices import notice, say
from .process import at_worker_exit, in_worker
from .router import release, router

__all__ = ["at_worker_exit", "in_worker", "notice", "release", "router", "say"]
