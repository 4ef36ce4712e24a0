"""Request authorization: bearer tokens, or Host and Origin checks if no token is configured."""

import hmac
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from rotorwatch.service.errors import ForbiddenError, UnauthorizedError
from rotorwatch.service.settings import Settings

Permission = Literal["read", "diagnose", "change"]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_PROBE_PATHS = ("/healthz", "/readyz")
_PUBLIC_PAGE_PATHS = ("/", "/docs", "/openapi.json")
_DIAGNOSE_PATHS = ("/diagnose", "/charts")


class Authorizer:
    def __init__(self, settings: Settings) -> None:
        grants = (
            (settings.token, {"read", "diagnose", "change"}),
            (settings.diagnose_token, {"diagnose"}),
            (settings.read_token, {"read"}),
        )
        self._token_permissions = [
            (token.get_secret_value().encode(), permissions) for token, permissions in grants if token
        ]
        self._allowed_hosts = frozenset(settings.allowed_hosts.lower().replace(",", " ").split())

    def authorize_request(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        if path in _PROBE_PATHS:
            return
        if not self._token_permissions:
            self._check_host_and_origin(method, headers)
        elif method not in SAFE_METHODS:
            self._check_token("diagnose" if path in _DIAGNOSE_PATHS else "change", headers)
        elif not (path in _PUBLIC_PAGE_PATHS or path.startswith("/console/")):
            self._check_token("read", headers)

    def _check_token(self, required_permission: Permission, headers: Mapping[bytes, bytes]) -> None:
        scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
        permissions = [
            permissions
            for token, permissions in self._token_permissions
            if hmac.compare_digest(token, credentials.strip())
        ]
        if scheme.lower() != b"bearer" or not permissions:
            raise UnauthorizedError("A valid token is required. Send it as `Authorization: Bearer TOKEN`.")
        if not any(required_permission in granted_permissions for granted_permissions in permissions):
            raise ForbiddenError(
                f"This token lacks the {required_permission!r} permission. Use a token that has it."
            )

    def _check_host_and_origin(self, method: str, headers: Mapping[bytes, bytes]) -> None:
        """Block cross-site requests and DNS rebinding. Without a token, this is the only protection against them."""
        host = headers.get(b"host", b"localhost")
        if not _is_trusted_host(host, self._allowed_hosts):
            raise ForbiddenError(
                f"Host name {host[:80].decode('latin-1')!r} is not allowed. "
                "Add it to ROTORWATCH_ALLOWED_HOSTS, or set a token."
            )
        origin = headers.get(b"origin")
        if origin is not None and method not in SAFE_METHODS and origin.partition(b"://")[2] != host:
            raise ForbiddenError(
                "Cross-origin request rejected: the Origin header must match the Host header."
            )


@lru_cache(maxsize=64)
def _is_trusted_host(host: bytes, allowed_hosts: frozenset[str]) -> bool:
    """Return False for a public DNS name outside `allowed_hosts`, which its owner could use for DNS rebinding."""
    try:
        hostname = urlsplit("//" + host.decode("latin-1")).hostname or ""
        return (
            "." not in hostname
            or hostname.endswith(".localhost")
            or hostname in allowed_hosts
            or bool(ip_address(hostname))
        )
    except ValueError:
        return False
