"""One session with a server: its services, and what their failures mean. No request is ever repeated."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from asyncua import Client, ua

from hardware_mcp.bridges.opcua.options import OpcUaConnection
from hardware_mcp.bridges.opcua.security import certificate_file, secure
from hardware_mcp.driver import Context, DeviceFault, LinkError, OutcomeUnknown, Setup

T = TypeVar("T")
Listener = Callable[[ua.DataValue], None]

_OPEN_TIMEOUT_S = 20.0
_CLOSE_TIMEOUT_S = 2.0
_SESSION_MS = 60_000
_PUBLISH_MS = 50
_QUEUED_CHANGES = 16
_MOST_READS = ua.NodeId(ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead)
# asyncua has one timeout for every request, so it gets one that never comes and we keep our own.
_NEVER_S = 4_000_000
_SESSION_GONE = ("BadSession", "BadSecureChannel", "BadConnectionClosed", "BadServerHalted", "BadShutdown")
_OWN_CERTIFICATE = ("BadCertificate", "BadSecurityChecksFailed")
_LOGIN = ("BadIdentityToken", "BadUserAccessDenied")
# The server itself does not know what became of these.
_INCONCLUSIVE = (
    "BadTimeout",
    "BadRequestTimeout",
    "BadRequestInterrupted",
    "BadCommunicationError",
    "BadNoCommunication",
    "BadInternalError",
    "BadUnexpectedError",
    "BadUnknownResponse",
)


def is_good(status: ua.StatusCode | None) -> bool:
    return status is None or status.value >> 30 == 0


class Session:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._where: OpcUaConnection = setup.connection
        self._timeout_s = setup.files.options.timeout_ms / 1000
        self.client = Client(self._where.url or "", timeout=_NEVER_S, watchdog_intervall=self._timeout_s)
        self.client.name = self.client.description = "Hardware MCP"
        # The library's watch is all that keeps an idle session alive.
        self.client.session_timeout = max(_SESSION_MS, 3 * setup.files.options.timeout_ms)
        self.client.connection_lost_callback = self._on_lost
        self._gone: str | None = "The link is not open."
        self._connected = False
        self._most_reads = 0
        """In one request. 0 is no limit."""
        self.unanswered: set[asyncio.Task[Any]] = set()

    async def open(self) -> None:
        for _, message in self._where.mistakes():
            raise LinkError.unreachable(message)
        introduced = False
        try:
            async with asyncio.timeout(_OPEN_TIMEOUT_S):
                await secure(self.client, self._where, self._setup.lab)
                introduced = self._where.security != "none"
                await self.client.connect()
        except (OSError, ValueError, TypeError, ua.UaError) as error:
            why = str(error).rstrip(".") or "no answer"
            message = f"Cannot open {self._where.url}: {why}.{self._advice(error, introduced)}"
            raise LinkError.unreachable(message) from None
        self._connected, self._gone = True, None
        self._most_reads = await self.value(_MOST_READS) or 0

    async def close(self) -> None:
        self._gone = "The link was closed."
        # The library forgets a socket that has gone silent, and would leave it open.
        protocol = self.client.uaclient.protocol
        try:
            if self._connected:
                with contextlib.suppress(Exception):
                    async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                        await self.client.close_session()
                        await self.client.close_secure_channel()
        finally:
            if protocol and protocol.transport:
                protocol.transport.close()

    async def ask(self, request: Callable[[], Awaitable[T]], *, waits: bool = False) -> T:
        protocol = self.client.uaclient.protocol
        if self._gone or protocol is None or protocol.is_closed:
            raise LinkError.unreachable(self._gone or "The server closed the connection.")
        try:
            async with asyncio.timeout(None if waits else self._timeout_s):
                return await request()
        except TimeoutError:
            raise LinkError("The server did not answer in time.") from None
        except ua.UaStatusCodeError as error:
            name = ua.StatusCode(error.code).name
            raise LinkError(f"The server answered {name}.", lost=name.startswith(_SESSION_GONE)) from None
        except (OSError, ua.UaError) as error:
            raise LinkError(f"The link to the server was lost: {error}.", lost=True) from None

    async def read(
        self, nodes: Sequence[ua.NodeId], attribute: ua.AttributeIds = ua.AttributeIds.Value
    ) -> list[ua.DataValue]:
        if 0 < (most := self._most_reads) < len(nodes):
            parts = [await self.read(nodes[at : at + most], attribute) for at in range(0, len(nodes), most)]
            return [each for part in parts for each in part]
        wanted = ua.ReadParameters(
            TimestampsToReturn=ua.TimestampsToReturn.Source,
            NodesToRead=[ua.ReadValueId(node, attribute) for node in nodes],
        )
        found: list[ua.DataValue] = await self.ask(lambda: self.client.uaclient.read(wanted))
        if len(found) != len(nodes):
            raise LinkError("The server's answer does not match the question.")
        return found

    async def value(self, node: ua.NodeId, attribute: ua.AttributeIds = ua.AttributeIds.Value) -> Any:
        return content((await self.read([node], attribute))[0])

    async def write(self, node: ua.NodeId, value: ua.Variant, what: str, ctx: Context | None) -> None:
        # Many servers reject a write that carries a status or a timestamp.
        one = ua.WriteValue(node, ua.AttributeIds.Value, Value=ua.DataValue(value, None))
        (status,) = await self._command(lambda: self.client.uaclient.write(ua.WriteParameters([one])), ctx)
        _judge(status, what)

    async def call(
        self, request: ua.CallMethodRequest, what: str, ctx: Context | None, *, waits: bool = False
    ) -> ua.CallMethodResult:
        (result,) = await self._command(lambda: self.client.uaclient.call([request]), ctx, waits=waits)
        _judge(result.StatusCode, what)
        return result

    async def _command(
        self, request: Callable[[], Awaitable[T]], ctx: Context | None, *, waits: bool = False
    ) -> T:
        """An action's command stays in `unanswered` when the action is cancelled, for the halt to see."""
        if ctx is None:
            return await self.ask(request)

        async def send() -> T:
            ctx.checkpoint()
            return await self.ask(request, waits=waits)

        task = asyncio.create_task(send())
        self.unanswered.add(task)
        task.add_done_callback(self._answered)
        return await asyncio.shield(task)

    def _answered(self, task: asyncio.Task[Any]) -> None:
        self.unanswered.discard(task)
        if not task.cancelled():
            task.exception()

    async def subscribe(self, listeners: dict[ua.NodeId, list[Listener]]) -> Any:
        subscription = await self.ask(
            lambda: self.client.create_subscription(_PUBLISH_MS, _Handler(listeners))
        )
        watch = partial(subscription.subscribe_data_change, queuesize=_QUEUED_CHANGES, sampling_interval=0)
        for node in listeners:  # One at a time, which is within any server's limit for a request.
            (item,) = await self.ask(partial(watch, [self.client.get_node(node)]))
            if isinstance(item, ua.StatusCode):
                raise LinkError(f"{node.to_string()} cannot be subscribed to: {item.name}.", sent=False)
        return subscription

    def _advice(self, error: Exception, introduced: bool) -> str:
        name = ua.StatusCode(error.code).name if isinstance(error, ua.UaStatusCodeError) else ""
        # Some servers answer a certificate that they do not know by hanging up.
        if name.startswith(_OWN_CERTIFICATE) or (introduced and isinstance(error, ConnectionError)):
            file = certificate_file(self._where, self._setup.lab)
            return f" If you have not yet, add our certificate, {file}, to those that the server trusts."
        return " Check `username` and `password` in connection.yaml." if name.startswith(_LOGIN) else ""

    async def _on_lost(self, error: Exception) -> None:
        if not self._gone:
            self._gone = f"The link to the server was lost: {str(error) or 'no answer'}."
            self._setup.report.lost(self._gone)


class _Handler:
    def __init__(self, listeners: dict[ua.NodeId, list[Listener]]) -> None:
        self._listeners = listeners

    def datachange_notification(self, node: Any, value: Any, data: Any) -> None:
        for listener in self._listeners[node.nodeid]:
            listener(data.monitored_item.Value)

    def status_change_notification(self, status: Any) -> None:
        """The session's own watch reports a lost link."""


@contextlib.contextmanager
def before_command() -> Iterator[None]:
    """For the questions that precede an action's first command: if they fail, nothing has changed."""
    try:
        yield
    except LinkError as error:
        error.sent = False
        raise


def content(data: ua.DataValue) -> Any:
    """None unless its quality is good."""
    return data.Value.Value if data.Value and is_good(data.StatusCode) else None


def _judge(status: ua.StatusCode, what: str) -> None:
    if is_good(status):
        return
    message = f"{what} ended with {status.name}: {status.doc}"
    if status.value >> 30 == 1 or status.name.startswith(_INCONCLUSIVE):
        raise OutcomeUnknown(message)
    raise DeviceFault(message, device_codes=[status.name])
