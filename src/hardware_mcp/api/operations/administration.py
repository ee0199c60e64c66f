"""Tokens, the policy and the daemon itself. None of it is a tool."""

import asyncio
import json
from collections.abc import Callable

from pydantic import ValidationError

from hardware_mcp.api.arguments import Flag, Label, Labels
from hardware_mcp.api.auth import Token, Tokens
from hardware_mcp.api.operation import Operation, Request
from hardware_mcp.catalog import applied
from hardware_mcp.catalog.difference import compare
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller, Grant, Role
from hardware_mcp.model.capabilities import Category
from hardware_mcp.model.errors import Json, Refused, quoted

MAX_GRANTS_BYTES = 200_000
"""A gateway sends them to its benches in a header with each request, also with a stop."""


class TokenRevoke(Request):
    """End a token. Its leases end, and its requests that wait for approval are refused."""

    name: Label


class TokenGrant(TokenRevoke):
    """Add a grant to a token."""

    categories: list[Category] | None = None
    devices: Labels | None = None
    tags: dict[str, str] | None = None
    hours: Label | None = None
    """In the daemon's local time, such as 08:00-18:00."""
    images: Labels | None = None
    """Where what is flashed may come from: folders, images' hashes, or `uploads`."""


class TokenCreate(TokenGrant):
    """Make a token. It is shown this once."""

    role: Role
    gateway: Flag = False
    """For a gateway, which may then name its callers. They never get more than this token has."""


class TokenList(Request):
    """The tokens and their grants."""


class Apply(Request):
    """Show how the lab's files differ from the policy in force or, given that answer's digest, apply them."""

    digest: Label | None = None


class Shutdown(Request):
    """Make the lab safe, and end the daemon."""

    force: Flag = False
    """Also while work runs, which is then halted."""
    leave_on: Flag = False
    """For an upgrade: leave the devices as they are."""


class Ping(Request):
    """Who the daemon takes the caller to be."""


class _Administration:
    def __init__(
        self, kernel: Kernel, tokens: Tokens, closing: asyncio.Event, full_name: Callable[[str], str]
    ) -> None:
        self._kernel, self._tokens, self._closing, self._full_name = kernel, tokens, closing, full_name
        self._one_at_a_time = asyncio.Lock()

    async def create(self, caller: Caller, request: TokenCreate) -> Json:
        async with self._one_at_a_time:
            secret, token = self._tokens.mint(
                request.name, request.role, self._grant(request), self._kernel.clock.stamp()
            )
            token = token.model_copy(update={"gateway": request.gateway})
            await self._save("token_created", caller, token)
        return {"token": secret, "name": token.name, "role": token.role, "grants": token.shown()["grants"]}

    async def grant(self, caller: Caller, request: TokenGrant) -> Json:
        async with self._one_at_a_time:
            token = self._tokens.named(request.name)
            if token.role == "viewer":
                raise Refused(
                    "invalid_argument", f"{token.name} is a viewer.", hint="Create an agent's token."
                )
            token = token.model_copy(update={"grants": [*token.grants, self._grant(request)]})
            await self._save("token_granted", caller, token)
        return token.shown()

    async def revoke(self, caller: Caller, request: TokenRevoke) -> Json:
        kernel, token = self._kernel, self._tokens.named(request.name)
        if [each for each in self._tokens.all() if each.role == "operator"] == [token]:
            raise Refused(
                "not_permitted", f"{token.name} is the last operator.", hint="Create another first."
            )
        async with self._one_at_a_time:
            # Taking a right away does not wait for the journal.
            self._tokens.save(token.name, None)
            kernel.journal.note(kernel.journal.event("token_revoked", None, caller.name, token=token.shown()))
        why = Refused("not_permitted", "Its token was revoked.", hint="Ask an operator.")
        kernel.approvals.withdraw(lambda pending: pending.job.caller.token_id == token.id, why)
        held = [
            lease
            for lease in kernel.leases.held.values()
            if lease.shown.get("gateway", lease.agent.partition("#")[0]) == token.name
        ]
        kernel.leases.end(held, "its token was revoked")
        kernel.supervision.on_revoked(token.name)
        await kernel.journal.settled()
        return {"revoked": token.name}

    async def list(self, caller: Caller, request: TokenList) -> Json:
        return {"tokens": [token.shown() for token in self._tokens.all()]}

    async def apply(self, caller: Caller, request: Apply) -> Json:
        # A caller who leaves in the middle must not leave half a policy in force.
        return await asyncio.shield(asyncio.ensure_future(self._apply(caller, request.digest)))

    async def shutdown(self, caller: Caller, request: Shutdown) -> Json:
        kernel = self._kernel
        if (work := kernel.work()) and not request.force:
            running = ", ".join(f"{job.record['action']} on {device.name}" for device, job in work[:5])
            raise Refused(
                "device_busy", f"Work is running: {running}.", hint="Wait, or halt it with --force."
            )
        kernel.pipeline.closing = True
        kernel.journal.note(kernel.journal.event("shutdown", None, caller.name, **request.model_dump()))
        try:
            return {"shutting_down": True} | await kernel.secure(leave_on=request.leave_on)
        finally:
            self._closing.set()

    async def ping(self, caller: Caller, request: Ping) -> Json:
        return {"agent": caller.name, "role": caller.role}

    async def _apply(self, caller: Caller, digest: str | None) -> Json:
        kernel = self._kernel
        async with self._one_at_a_time:
            staged = await asyncio.to_thread(applied.stage, kernel.policy.root)
            changes = [
                change.to_json()
                for change in await asyncio.to_thread(compare, kernel.devices.applied, staged)
            ]
            if digest not in (None, staged.digest):
                raise Refused(
                    "not_permitted", "The files have changed since they were shown.", hint="Apply again."
                )

            async def activate() -> None:
                event = kernel.journal.event(
                    "policy_applied", None, caller.name, digest=digest, changes=changes
                )
                await kernel.journal.commit(event)
                await asyncio.to_thread(applied.activate, staged)

            report = {} if digest in (None, kernel.policy.digest) else await kernel.apply(staged, activate)
        told = {key: each for key, each in report.items() if each}
        return {"applied": digest is not None, "digest": staged.digest, "changes": changes} | told

    async def _save(self, kind: str, caller: Caller, token: Token) -> None:
        if (size := len(json.dumps(token.shown()["grants"]))) > MAX_GRANTS_BYTES:
            raise Refused(
                "invalid_argument",
                f"Its grants would take {size:,} bytes; a token may have at most {MAX_GRANTS_BYTES:,}.",
                hint="Grant by tags, and not by the devices' names.",
            )
        journal = self._kernel.journal
        await journal.commit(journal.event(kind, None, caller.name, token=token.shown()))
        self._tokens.save(token.name, token)

    def _grant(self, request: TokenGrant) -> Grant:
        given = request.model_dump(include=set(Grant.model_fields), exclude_none=True)
        if request.devices is not None:
            given["devices"] = [self._full_name(name) for name in request.devices]
        try:
            return Grant(**given)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            message = f"{error['loc'][0]} cannot be {quoted(error['input'])}."
            raise Refused(
                "invalid_argument", message, hint="Name a category; write hours like 08:00-18:00."
            ) from None


def operations(
    kernel: Kernel, tokens: Tokens, closing: asyncio.Event, full_name: Callable[[str], str]
) -> list[Operation]:
    """`full_name` spells a device as a grant keeps it."""
    does = _Administration(kernel, tokens, closing, full_name)
    return [
        Operation("token_create", TokenCreate, does.create, "operator"),
        Operation("token_grant", TokenGrant, does.grant, "operator"),
        Operation("token_revoke", TokenRevoke, does.revoke, "operator"),
        Operation("token_list", TokenList, does.list, "operator"),
        Operation("apply", Apply, does.apply, "operator"),
        Operation("shutdown", Shutdown, does.shutdown, "operator"),
        Operation("ping", Ping, does.ping, "viewer"),
    ]
