"""ASGI and WSGI middleware. Standard library only."""

from .asgi import AsgiMiddleware
from .request import EVENT_ID
from .wsgi import WsgiMiddleware

__all__ = ["EVENT_ID", "AsgiMiddleware", "WsgiMiddleware"]
