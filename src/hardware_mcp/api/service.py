"""The one entrance to a lab: every interface identifies its caller here, and calls operations here."""

import asyncio
import logging
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from pydantic import ValidationError

from hardware_mcp.api.auth import Tokens
from hardware_mcp.api.federation_port import BenchStatus, FederationPort
from hardware_mcp.api.messages import to_json_in_chunks
from hardware_mcp.api.operation import (
    AnyOperation,
    Operation,
    Request,
    RequestT,
    ResultT,
    declared_operations,
)
from hardware_mcp.api.throttle import Throttle
from hardware_mcp.experience.service import Experience
from hardware_mcp.journal.database import unusable
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.subscribers import Callback, KindFilter, every_kind
from hardware_mcp.kernel.alerts import alerts
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller, Credentials, Grant
from hardware_mcp.model.alerts import Alert
from hardware_mcp.model.errors import Json, Refused, quoted, suggest
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.model.secrets import sanitize, scrub
from hardware_mcp.results.service import Results
from hardware_mcp.runs.procedures import Procedures
from hardware_mcp.runs.service import Runs

_log = logging.getLogger(__name__)


T = TypeVar("T")


@dataclass(eq=False)
class Service:
    """It also holds the parts of the lab that the operations' handlers use."""

    kernel: Kernel
    tokens: Tokens
    experience: Experience
    runs: Runs
    results: Results
    procedures: Procedures
    instance: str
    """Tells this start of this daemon from any other."""
    start_federation: Callable[["Service"], Awaitable[FederationPort]]
    federation: FederationPort | None = None
    """None until the lab has, or has invited, a bench."""
    closing: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.operations = dict(declared_operations())
        self._throttle = Throttle()
        self._starting_federation = asyncio.Lock()
        self._states: dict[object, object] = {}

    def state(self, kind: Callable[["Service"], T]) -> T:
        """What operations keep between calls: the one `kind(service)`, made when it is first needed."""
        if kind not in self._states:
            self._states[kind] = kind(self)
        return cast(T, self._states[kind])

    @property
    def policy(self) -> LabPolicy:
        return self.kernel.policy

    def identify(self, credentials: Credentials) -> Caller:
        return self.tokens.identify(credentials, require_token=self.policy.settings.access.require_tokens)

    def offered(self, caller: Caller) -> list[AnyOperation]:
        return [operation for operation in self.operations.values() if caller.is_at_least(operation.role)]

    def attached(self, caller: Caller) -> AbstractContextManager[None]:
        return self.kernel.leases.attached(caller.name)

    def subscribe(self, callback: Callback, wanted: KindFilter = every_kind) -> Callable[[], None]:
        """Call back with the lab's own events, and those of its benches."""

        def forward(event: Event) -> None:
            if event.kind == EventKind.BENCH_EVENT and self.federation:
                event = self.federation.unwrap(event)
            if wanted(event.kind):
                callback(event)

        return self.kernel.journal.subscribe(
            forward, lambda kind: kind == EventKind.BENCH_EVENT or wanted(kind)
        )

    async def become_gateway(self) -> FederationPort:
        async with self._starting_federation:
            if self.federation is None:
                self.federation = await self.start_federation(self)
        return self.federation

    def benches(self) -> list[BenchStatus]:
        return self.federation.benches() if self.federation else []

    def alerts(self) -> list[Alert]:
        lost = [bench.alert() for bench in self.benches() if not bench.online]
        return [*alerts(self.kernel), *self.runs.executor.alerts(), *lost]

    async def dispatch(
        self, operation: Operation[RequestT, ResultT], caller: Caller, request: RequestT
    ) -> ResultT:
        """Run an operation for a caller who has been admitted."""
        if self.federation:
            return await self.federation.dispatch(operation, caller, request)
        return await operation.handler(self, caller, request)

    async def call(self, caller: Caller, name: str, params: Json, *, local: bool = False) -> Json:
        """A `local` caller came through the local socket."""
        try:
            if self.kernel.closed:
                raise _shut_down()
            self.kernel.supervisor.mark_seen(caller)
            if name == "stop":
                local = local or (caller.stdio and not caller.gateway)
                anywhere = local and not self.policy.settings.access.require_tokens
                return await self._call(caller, name, params, anywhere=anywhere)
            with self._throttle.admit(caller.name, self.policy.settings.access.requests_per_s):
                return await self._call(caller, name, params)
        except Refused as refusal:
            return scrub(refusal.answer())
        except sqlite3.Error as error:
            return (_shut_down() if self.kernel.closed else unusable(error)).answer()
        except Exception as error:
            _log.exception("The operation %s failed", quoted(name))
            message = f"The daemon failed with {type(error).__name__}."
            return Refused("unavailable", message, hint="See .hwmcp/daemon.log, and report it.").answer()

    async def _call(self, caller: Caller, name: str, params: Json, *, anywhere: bool = False) -> Json:
        """With `anywhere`, a token narrows nothing: its holder could have called without it."""
        operation = self.operations.get(name)
        if operation is None:
            names = (each.name for each in self.offered(caller))
            raise Refused("not_found", f"There is no operation {quoted(name)}.", hint=suggest(name, names))
        try:
            caller = self.kernel.pipeline.revalidate(caller)
            if anywhere:
                caller = replace(caller, grants=(Grant(),))
            if not (operation.checks_role or caller.is_at_least(operation.role)):
                raise Refused(
                    "not_permitted",
                    f"{name} needs the role {operation.role}; here {caller.name} has the role {caller.role}.",
                    hint="Ask an operator. An operator's token counts as such only outside MCP.",
                )
            if operation.needs_journal:
                self.kernel.journal.require_intact()
            request = _parse(operation, params)
            if operation.gateways_only and caller.gateway is None:
                raise Refused(
                    "not_permitted", "Only a gateway asks for this.", hint="See the guide to gateways."
                )
            return await to_json_in_chunks(await self.dispatch(operation, caller, request))
        except Refused as refusal:
            if operation.role != "viewer":
                self._audit(caller, name, params, refusal)
            raise

    def _audit(self, caller: Caller, name: str, params: Json, refusal: Refused) -> None:
        given = sanitize(params, width=20)
        device = self.kernel.devices.get(str(given.get("device")))
        journal, error = self.kernel.journal, sanitize(refusal.to_json())
        journal.note(
            journal.event(
                EventKind.REFUSED,
                device.name if device else None,
                caller.name,
                operation=name,
                params=given,
                error=error,
            )
        )


def _shut_down() -> Refused:
    return Refused("unavailable", "The daemon has shut down.", hint="Repeat the request.")


def _parse(operation: AnyOperation, params: Json) -> Request:
    try:
        return cast(Request, operation.request.model_validate(params))
    except ValidationError as invalid:
        fields = operation.request.model_fields
        errors = sorted(
            invalid.errors(include_url=False), key=lambda error: error["type"] != "extra_forbidden"
        )
        error = errors[0]
        place = str(error["loc"][0]) if error["loc"] else ""
        if error["type"] == "extra_forbidden" and error["loc"][1:]:
            message, hint = f"{place} has no key {quoted(error['loc'][-1])}.", "See its schema for the keys."
        elif error["type"] == "extra_forbidden":
            message, hint = f"{operation.name} has no argument {quoted(place)}.", suggest(place, fields)
        else:
            said = error["msg"].removeprefix("Value error, ").rstrip(".")
            given = "" if error["type"] == "missing" or not place else f", but it is {quoted(error['input'])}"
            # Only a list's entries: a union puts the names of its types there, which say nothing to a caller.
            within = "[{}].{}".format(*at) if [*map(type, at := error["loc"][1:3])] == [int, str] else ""
            message = f"{place or operation.name}{within}: {said}{given}."
            hint = (
                fields[place].description if place in fields else None
            ) or f"It takes: {', '.join(fields)}."
        raise Refused("invalid_argument", message, hint=hint) from None
