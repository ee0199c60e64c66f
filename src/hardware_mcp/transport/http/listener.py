"""The HTTP listener: its address, TLS, and an end that lets answers out."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import h11
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from hardware_mcp.api.service import Service
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import Http, is_loopback
from hardware_mcp.transport.http.app import application
from hardware_mcp.transport.mcp.endpoint import Endpoint

MAX_SESSIONS = 1000
MAX_HEAD_BYTES = 256 * 1024
"""A gateway sends its caller's grants as a header, for which uvicorn's 16 KiB are too few."""
MAX_PIPELINED_BYTES = 512 * 1024
SILENCE_S = 30.0


@contextlib.asynccontextmanager
async def serving_http(
    service: Service, endpoint: Endpoint, port: int | None, grace_s: float
) -> AsyncIterator[str]:
    """Listens, and gives the URL."""
    lab, settings = service.policy.root, service.policy.settings.http
    sessions = StreamableHTTPSessionManager(endpoint.server, max_sessions=MAX_SESSIONS)
    app = _CountingPosts(application(service, sessions))
    server = _Uvicorn(_config(app, lab, settings, grace_s))
    with _bind(lab, settings.host, settings.port if port is None else port) as listener:
        failure: Exception | None = None
        async with sessions.run():
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield _url(settings, listener.getsockname()[1])
            except Exception as error:
                # The SDK's task group would wrap it in an ExceptionGroup.
                failure = error
            finally:
                endpoint.end_http_streams()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(grace_s):
                        while app.in_flight:
                            await asyncio.sleep(0.01)
                server.should_exit = True
        await serving
        if failure:
            raise failure


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the daemon's: the lab is made safe before anything stops listening."""
        yield


class _Protocol(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def data_received(self, data: bytes) -> None:
        """Watching for a caller to leave keeps uvicorn reading, so asking far ahead would fill memory."""
        super().data_received(data)
        if len(self.conn.trailing_data[0]) > MAX_PIPELINED_BYTES:
            self.transport.abort()
        elif self.conn.their_state is h11.IDLE:
            self._expect_request()

    def _expect_request(self) -> None:
        """uvicorn times only the pause after an answer, so a peer that vanished would keep its descriptor."""
        self.timeout_keep_alive_task = self.loop.call_later(SILENCE_S, self.timeout_keep_alive_handler)


class _CountingPosts:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        counted = scope["method"] == "POST"
        self.in_flight += counted
        try:
            await self._app(scope, receive, send)
        finally:
            self.in_flight -= counted


def _config(app: ASGIApp, lab: Path, settings: Http, grace_s: float) -> uvicorn.Config:
    tls = settings.tls
    if not (is_loopback(settings.host) or tls or settings.behind_tls_proxy):
        raise Refused(
            "not_permitted",
            f"http.host is {settings.host}, where tokens would cross the network in clear text.",
            hint="In lab.yaml give http.tls, or set http.behind_tls_proxy if a proxy supplies TLS.",
        )
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_Protocol,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        timeout_graceful_shutdown=round(grace_s),
        ssl_certfile=lab / Path(tls.certificate).expanduser() if tls else None,
        ssl_keyfile=lab / Path(tls.key).expanduser() if tls else None,
        # With none, OpenSSL would wait at the terminal for an encrypted key's.
        ssl_keyfile_password="none",
    )
    try:
        config.load()
    except OSError as error:
        raise Refused(
            "unavailable",
            f"TLS cannot use {config.ssl_certfile} with the key {config.ssl_keyfile}: {error}.",
            hint="http.tls in lab.yaml names two PEM files, from the lab folder. The key has no passphrase. "
            "Put them back, or correct it and run `hwmcp apply --offline`.",
        ) from None
    return config


def _bind(lab: Path, host: str, port: int) -> socket.socket:
    """Port 0 is the last one again if that is free, so that a URL given to a client stays true."""
    memory = layout.state_dir(lab) / "http-port"
    if port == 0:
        with contextlib.suppress(OSError, ValueError, Refused):
            return _listen(host, int(memory.read_text(encoding="utf-8")))
    listener = _listen(host, port)
    with contextlib.suppress(OSError):
        memory.write_text(str(listener.getsockname()[1]), encoding="utf-8")
    return listener


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise Refused("invalid_argument", f"The port is {port}.", hint="Give one from 0 to 65535.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise Refused(
            "unavailable",
            f"The daemon cannot listen on {host} port {port}: {error.strerror}.",
            hint="Choose another with --port or with http.port in lab.yaml; 0 picks a free one.",
        ) from None
    # asyncio sets this only on sockets that it made. Without it, an answer waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(settings: Http, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"{'https' if settings.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
