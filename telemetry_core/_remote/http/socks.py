"""Connecting through a SOCKS proxy, with PySocks."""

from collections.abc import Callable
from importlib import import_module
from urllib.parse import SplitResult, unquote

SCHEMES = ("socks4", "socks4a", "socks5", "socks5h")
_TIMEOUT = 5.0


def socks_dialler(proxy: SplitResult) -> Callable[[str, int], int]:
    """The function gives a connected descriptor. Without PySocks it fails, rather than avoid the proxy."""
    try:
        socks = import_module("socks")
    except ImportError:
        socks = None

    def dial(host: str, port: int) -> int:
        if socks is None:
            raise ConnectionError("a SOCKS proxy needs the package PySocks")
        connection = socks.create_connection(
            (host, port),
            _TIMEOUT,
            proxy_type=socks.SOCKS5 if "5" in proxy.scheme else socks.SOCKS4,
            proxy_addr=proxy.hostname,
            proxy_port=proxy.port or 1080,
            proxy_rdns=proxy.scheme[-1] in "ah",
            proxy_username=proxy.username and unquote(proxy.username),
            proxy_password=proxy.password and unquote(proxy.password),
        )
        return int(connection.detach())

    return dial
