"""Every interface of a service, opened and closed together."""

import contextlib
import secrets
from collections.abc import AsyncIterator

from hardware_mcp.api.service import Service
from hardware_mcp.model.errors import Json
from hardware_mcp.transport.http.listener import serving_http
from hardware_mcp.transport.local_socket import serving_locally
from hardware_mcp.transport.mcp.endpoint import Endpoint

GRACE_S = 2.0
"""How long each listener waits, as it closes, for the answers in flight to get out."""


@contextlib.asynccontextmanager
async def listening(service: Service, port: int | None = None) -> AsyncIterator[Json]:
    """Gives the HTTP `url`, and the `port` and `secret` of the local socket."""
    endpoint = Endpoint(service)
    secret = secrets.token_urlsafe(32)
    async with (
        serving_http(service, endpoint, port, GRACE_S) as url,
        serving_locally(service, endpoint, secret, GRACE_S) as local_port,
    ):
        yield {"url": url, "port": local_port, "secret": secret}
