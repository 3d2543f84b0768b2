"""Which proxy a post goes through, and how to log in to it.

A proxy's URL may hold a password, and errors are printed and stored. So the credentials are cut off before
anything parses the URL, and no error quotes any part of it.
"""

from __future__ import annotations

import os
import re
import sys
from binascii import b2a_base64
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, unquote, unquote_to_bytes, urlsplit

from ..protocol import lasting
from . import ConnectionOptions, check_headers

_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}
_SOCKS_TIMEOUT = 5.0


class Proxy:
    def __init__(self, address: str, headers: Mapping[str, str], setting: str) -> None:
        """Raises a lasting `ConnectionError` if it cannot be used, so that nothing goes around it."""
        self.setting = setting
        """Where it was named."""
        scheme = re.match(r"(\w+)://", address)
        self._login, _, place = address[scheme.end() if scheme else 0 :].rpartition("@")
        self.scheme = scheme[1].lower() if scheme else "http"
        self.host, self.port = "", 0
        with suppress(ValueError, KeyError):
            url, usual_port = urlsplit(f"//{place}"), _PORTS[self.scheme]
            self.host, self.port = url.hostname or "", url.port or usual_port
        if not self.host:
            raise self.fault("the proxy's address is no http, https or SOCKS URL")
        try:
            check_headers(headers)
        except ValueError as error:
            raise lasting(ConnectionError(str(error)), "the option 'proxy_headers'") from None
        self.headers = basic_login("proxy-authorization", self._login) | dict(headers)
        if self.scheme.startswith("socks"):
            try:
                self._pysocks = import_module("socks")
            except ImportError:
                raise self.fault("a SOCKS proxy needs the package PySocks") from None

    def fault(self, problem: str) -> ConnectionError:
        return lasting(ConnectionError(problem), self.setting)

    def dial(self, host: str, port: int) -> int:
        """For SOCKS: a descriptor that is connected to the host."""
        socks = self._pysocks
        user, _, password = self._login.partition(":")
        try:
            connection = socks.create_connection(
                (host, port),
                _SOCKS_TIMEOUT,
                proxy_type=socks.SOCKS5 if "5" in self.scheme else socks.SOCKS4,
                proxy_addr=self.host,
                proxy_port=self.port,
                proxy_rdns=self.scheme[-1] in "ah",
                proxy_username=unquote(user),
                proxy_password=unquote(password),
            )
        except socks.ProxyError as error:
            if isinstance(error.socket_err or error, socks.SOCKS5AuthError):
                raise self.fault("the proxy refused the login") from None
            raise
        return int(connection.detach())


def proxy_for(url: SplitResult, options: ConnectionOptions) -> Proxy | None:
    address, setting = options.proxy, "the proxy in its options"
    if address is None:
        address, setting = _from_the_environment(url)
    if not address.strip():
        return None
    if options.proxy_headers:
        setting += ", and 'proxy_headers'"
    return Proxy(address.strip(), options.proxy_headers, setting)


def basic_login(header: str, login: str) -> dict[str, str]:
    """The header for a URL's `user:password`, or none if that is empty."""
    if not login:
        return {}
    user, _, password = login.partition(":")
    secret = unquote_to_bytes(f"{user}:{password}".encode(errors="surrogateescape"))
    return {header: f"Basic {b2a_base64(secret, newline=False).decode()}"}


def _from_the_environment(url: SplitResult) -> tuple[str, str]:
    """The proxy's address, which is empty if there is none, and where it is set."""
    variables = {name.lower(): name for name in sorted(os.environ)}  # lower case counts, and sorts last
    if sys.platform != "win32" and variables.keys().isdisjoint((f"{url.scheme}_proxy", "all_proxy")):
        return "", ""
    import urllib.request  # slow, and it loads `ssl`

    settings: Any = urllib.request
    read, bypass = settings.getproxies, settings.proxy_bypass
    # Asking macOS for its settings can crash a forked child, whether the child asks or its parent did.
    if sys.platform == "darwin":
        read, bypass = settings.getproxies_environment, settings.proxy_bypass_environment
    proxies = read()
    kind = url.scheme if url.scheme in proxies else "all"
    if kind not in proxies or bypass(url.netloc.rpartition("@")[2]):
        return "", ""
    if _is_among(url.hostname or "", proxies.get("no", "")):
        return "", ""
    variable = variables.get(f"{kind}_proxy")
    return proxies[kind], f"the variable {variable}" if variable else "the system's proxy setting"


def _is_among(host: str, no_proxy: str) -> bool:
    """Whether `host` is an address in one of the listed networks. The standard library compares only text."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(re.sub(r"[\s\[\]]", "", entry), strict=False):
                return True
    return False
