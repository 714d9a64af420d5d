"""Who may use the server: its own Host and Origin, the API key, and the size of a request."""

import ipaddress
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedmt.errors import FedmtError

MIN_API_KEY_LENGTH = 16
MAX_FILE_BYTES = 10 * 2**20
_MAX_BODY_BYTES = 2 * 2**20
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class AccessPolicy:
    host_names: frozenset[str]
    api_key: str | None

    @classmethod
    def from_options(cls, host: str, api_key: str | None, allowed_hosts: Sequence[str]) -> Self:
        names = {"localhost", host.lower(), *(_parse_host_name(name) for name in allowed_hosts)}
        # Another name means that a proxy forwards requests from elsewhere.
        if not all(map(_is_loopback, names)):
            if not api_key:
                raise FedmtError(
                    "other machines could reach this server, so it needs an API key: set FEDMT_API_KEY "
                    f"(`api_key` in Python) to a random string such as {secrets.token_urlsafe(16)}"
                )
            machine_name = socket.gethostname().lower()
            names |= {machine_name, f"{machine_name}.local"}
        if api_key and len(api_key) < MIN_API_KEY_LENGTH:
            raise FedmtError(
                f"the API key has {len(api_key)} characters, expected at least {MIN_API_KEY_LENGTH}"
            )
        return cls(frozenset(names - {""}), api_key or None)

    def check_api_key(self, key: object) -> None:
        if self.api_key and not secrets.compare_digest(
            str(key).encode(errors="replace"), self.api_key.encode()
        ):
            raise HTTPException(403, "Invalid API key" if key else "This server needs an API key")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


@dataclass(frozen=True)
class AccessMiddleware:
    app: ASGIApp
    policy: AccessPolicy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # A file's limit is checked exactly later. This one allows for the other fields.
        limit = _MAX_BODY_BYTES + MAX_FILE_BYTES * (scope["path"] == "/translate_file")
        byte_count = 0

        async def receive_within_limit() -> Message:
            nonlocal byte_count
            message = await receive()
            if (byte_count := byte_count + len(message.get("body", b""))) > limit:
                raise HTTPException(413, f"The request is larger than {limit >> 20} MiB")
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        if reason := self._find_rejection_reason(scope):
            return await JSONResponse({"error": reason}, 403)(scope, receive, send_with_headers)
        return await self.app(scope, receive_within_limit, send_with_headers)

    def _find_rejection_reason(self, scope: Scope) -> str | None:
        """These stop a page of another site, which could otherwise use the browser to reach loopback."""
        headers = Headers(scope=scope)
        host, local_address = headers.get("host", "").lower(), (scope.get("server") or [None])[0]
        if _parse_host_name(host) not in {*self.policy.host_names, local_address}:
            return "This server does not have that host name. Its operator can add one with --allow-host"
        if headers.get("origin", f"://{host}").lower().partition("://")[2] != host:
            return "This server accepts no requests from other sites' pages"
        return None
