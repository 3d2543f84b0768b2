"""ASGI and WSGI middleware. Standard library only."""

from ._asgi import AsgiMiddleware
from ._request import EVENT_ID
from ._wsgi import WsgiMiddleware

__all__ = ["EVENT_ID", "AsgiMiddleware", "WsgiMiddleware"]
