"""Who may talk to the dashboard, and what its pages may load."""

import base64
import ipaddress
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from selfplay.errors import InputError

TOKEN_VARIABLE = "SELFPLAY_DASHBOARD_TOKEN"
SHORTEST_TOKEN = 16
MOST_BODY_BYTES = 65_536

_HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    """The address that the server listens on."""
    token: str | None = None
    names: tuple[str, ...] = ()
    """Host names, other than localhost, that the server is reached by."""

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.host):
            raise InputError(
                f"Other machines can reach '{self.host}', so the dashboard needs a token. "
                f"Set {TOKEN_VARIABLE}, for example to the output of `openssl rand -hex 32`."
            )
        if self.token and len(self.token) < SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} must have at least {SHORTEST_TOKEN} characters.")

    async def guard(self, request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refusal(request) or await serve(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        headers, for_api = request.headers, request.scope["path"].startswith("/api/")

        def refuse(status: int, message: str, extra: dict[str, str] | None = None) -> Response:
            if for_api:
                return JSONResponse({"error": message}, status, extra)
            return PlainTextResponse(message, status, extra)

        if not self._knows_host(headers.get("host", "")):
            return refuse(400, "Unknown Host header. Start the dashboard with --allow-host NAME.")
        if self.token and not secrets.compare_digest(_offered_token(request), self.token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="selfplay", charset="UTF-8"'}
            return refuse(401, "Give the dashboard's token as the password.", challenge)
        from_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if from_elsewhere and for_api:
            return refuse(403, "Other sites may not call this API.")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
            return refuse(413, f"A body must state a length of at most {MOST_BODY_BYTES} bytes.")
        return None

    def _knows_host(self, header: str) -> bool:
        """A page on another site can point its own name at this server, but never a bare address."""
        try:
            host = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        named = host in (name.lower() for name in (self.host, *self.names))
        return named or _is_loopback(host) or bool(self.token and _address(host))


def _offered_token(request: Request) -> bytes:
    """A bearer token from a program, or the password that a browser asked for."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.encode()
