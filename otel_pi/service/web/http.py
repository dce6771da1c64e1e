"""A small HTTP/1.1 server in which no client, however slow, can hold up another."""

import errno
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

import anyio
import h11
from anyio.abc import Listener, SocketAttribute, SocketStream

from otel_pi import limits
from otel_pi.errors import UserError

log = logging.getLogger(__name__)

# No one else can make these names resolve to this machine.
LOCAL_NAMES = ("localhost", "host.docker.internal")
SAFETY_HEADERS = [
    ("X-Content-Type-Options", "nosniff"),
    (
        "Content-Security-Policy",
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    ),
    ("Cache-Control", "no-store"),
]


class Request(NamedTuple):
    path: str
    headers: dict[str, str]
    client: str


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


Handler = Callable[[Request], Awaitable[Response]]


def plain(status: int, text: str) -> Response:
    return Response(status, f"{text}\n".encode(errors="replace"))


async def listen(host: str, port: int) -> Listener[SocketStream]:
    try:
        return await anyio.create_tcp_listener(local_host=host, local_port=port)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UserError(
                f"port {port} on {host} is already in use; choose another with --port"
            ) from None
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot listen on {host}, port {port}: {cause}") from None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host in LOCAL_NAMES or host.endswith(".localhost")


class HttpServer:
    def __init__(self, listener: Listener[SocketStream], handle: Handler) -> None:
        self._listener = listener
        self._handle = handle
        self._local_only = is_loopback(listener.extra(SocketAttribute.local_address)[0])
        self._clients: dict[anyio.CancelScope, None] = {}

    async def serve(self) -> None:
        async with self._listener:
            await self._listener.serve(self._connection)

    async def _connection(self, stream: SocketStream) -> None:
        # At the limit the oldest client goes, so idle ones cannot keep a scrape out.
        if len(self._clients) >= limits.HTTP_CLIENTS:
            oldest = next(iter(self._clients))
            del self._clients[oldest]
            oldest.cancel()
        async with stream:
            gone = (
                anyio.BrokenResourceError,
                anyio.EndOfStream,
                anyio.TypedAttributeLookupError,
                OSError,
            )
            with anyio.CancelScope() as scope, suppress(*gone):
                self._clients[scope] = None
                try:
                    await self._exchange(stream)
                finally:
                    self._clients.pop(scope, None)

    async def _exchange(self, stream: SocketStream) -> None:
        protocol = h11.Connection(h11.SERVER, max_incomplete_event_size=limits.HTTP_HEAD_BYTES)
        head_only = False
        try:
            with anyio.fail_after(limits.HTTP_REQUEST_SECONDS):
                while (event := protocol.next_event()) is h11.NEED_DATA:
                    protocol.receive_data(await stream.receive(limits.HTTP_HEAD_BYTES))
            assert isinstance(event, h11.Request)
            head_only = event.method == b"HEAD"
            response = await self._answer(event, stream.extra(SocketAttribute.remote_address)[0])
        except h11.RemoteProtocolError as error:
            response = plain(error.error_status_hint, HTTPStatus(error.error_status_hint).phrase)
        headers = [
            ("Content-Type", response.content_type),
            ("Content-Length", str(len(response.body))),
            ("Connection", "close"),
            *SAFETY_HEADERS,
        ]
        reason = HTTPStatus(response.status).phrase
        head = protocol.send(
            h11.Response(status_code=response.status, headers=headers, reason=reason)
        )
        with anyio.fail_after(limits.HTTP_REQUEST_SECONDS):
            await stream.send(head if head_only else head + response.body)

    async def _answer(self, request: h11.Request, client: str) -> Response:
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        try:
            host = urlsplit(f"//{headers.get('host', 'localhost')}").hostname or ""
            path = urlsplit(request.target.decode("latin-1")).path
        except ValueError:
            return plain(400, "Bad Request")
        # A web page can point its own name at 127.0.0.1, but cannot change the Host it sends.
        if self._local_only and not is_loopback(host):
            return plain(403, "This listener is on loopback, and answers only to a local Host.")
        if request.method not in (b"GET", b"HEAD"):
            return plain(405, "Only GET and HEAD are allowed.")
        try:
            return await self._handle(Request(path, headers, client))
        except Exception:
            log.exception("cannot answer %s", path)
            return plain(500, "Internal error; see the log.")
