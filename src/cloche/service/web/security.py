"""The middleware in front of every route: the token, the Host and Origin checks, and the size limits."""

import base64
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.types import Message as AsgiEvent

from cloche.messages import Message
from cloche.service.config import MAX_UPLOAD_MB
from cloche.service.web.errors import HttpError
from cloche.service.web.pages import render_error_page

MAX_BODY_MB = 8

_SECURITY_HEADERS = (
    (b"x-frame-options", b"DENY"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        max_mb = MAX_UPLOAD_MB if scope["path"].endswith("/upload") else MAX_BODY_MB
        received_byte_count = 0

        async def receive_with_limit() -> AsgiEvent:
            nonlocal received_byte_count
            event = await receive()
            received_byte_count += len(event.get("body", b""))
            _check_size(received_byte_count, max_mb)
            return event

        async def send_with_headers(event: AsgiEvent) -> None:
            if event["type"] == "http.response.start":
                event["headers"] = [*event.get("headers", []), *_SECURITY_HEADERS]
            await send(event)

        headers = Headers(scope=scope)
        try:
            _check_same_origin(headers, scope["method"])
            if self._token is None:
                _check_local_host(headers)
            elif scope["path"] != "/healthz":
                _check_token(headers, self._token)
            _check_size(int(headers.get("content-length", 0)), max_mb)
        except HttpError as error:
            is_page = scope["method"] == "GET" and "text/html" in headers.get("accept", "")
            response = await render_error_page(Request(scope), error) if is_page else error.build_response(headers)
            return await response(scope, receive, send_with_headers)
        return await self._app(scope, receive_with_limit, send_with_headers)


def _check_same_origin(headers: Headers, method: str) -> None:
    """Reject a request that a browser sends on behalf of another site, unless it only follows a link."""
    origin = headers.get("origin")
    is_other_origin = origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()
    is_navigation = method == "GET" and headers.get("sec-fetch-dest") == "document"
    if is_other_origin or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_navigation):
        raise HttpError(403, Message("service.cross_site_request"))


def _check_local_host(headers: Headers) -> None:
    """Without a token, only this machine may call. Any other Host header means DNS rebinding or a proxy."""
    try:
        is_local = is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname or "")
    except ValueError:
        is_local = False
    if not is_local or any(name in headers for name in ("forwarded", "x-forwarded-for", "x-real-ip")):
        raise HttpError(403, Message("service.non_local_request"))


def _check_token(headers: Headers, token: str) -> None:
    """Accept `token` as a bearer token or, for browsers, as the Basic password of any user name."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    received_token = credentials.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            received_token = base64.b64decode(received_token).partition(b":")[2]
        except ValueError:
            received_token = b""
    if not hmac.compare_digest(received_token, token.encode()):
        challenge = {"WWW-Authenticate": 'Basic realm="cloche", charset="UTF-8"'}
        raise HttpError(401, Message("service.unauthorized"), challenge)


def _check_size(byte_count: int, max_mb: int) -> None:
    if byte_count > max_mb * 2**20:
        raise HttpError(413, Message("service.request_too_large", max_mb=max_mb))
