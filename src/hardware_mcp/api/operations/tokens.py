"""Making, granting and revoking tokens."""

import json

from pydantic import ValidationError

from hardware_mcp.api.arguments import Flag, Label, Labels
from hardware_mcp.api.auth import Token, TokenDetails
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.operations.daemon import administration_lock
from hardware_mcp.api.routing import Cluster, Route
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller, Grant, Role
from hardware_mcp.model.capabilities import Category
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.record import Omitted, Result

MAX_GRANTS_BYTES = 200_000
"""A gateway sends them to its benches in a header with each request, also with a stop."""


class TokenRevokeRequest(Request):
    """End a token. Its leases end, and its requests that wait for approval are refused."""

    name: Label


class TokenGrantRequest(TokenRevokeRequest):
    """Add a grant to a token."""

    categories: list[Category] | None = None
    devices: Labels | None = None
    tags: dict[str, str] | None = None
    hours: Label | None = None
    """In the daemon's local time, such as 08:00-18:00."""
    images: Labels | None = None
    """Where what is flashed may come from: folders, images' hashes, or `uploads`."""


class TokenCreateRequest(TokenGrantRequest):
    """Make a token. It is shown this once."""

    role: Role
    gateway: Flag = False
    """For a gateway, which may then name its callers. They never get more than this token has."""


class TokenListRequest(Request):
    """The tokens and their grants."""


class TokenChange(Result):
    shared: Omitted[bool] = None
    """Where gateways share a database: whether the others have been told."""


class TokenCreated(TokenChange):
    token: str
    name: str
    role: Role
    grants: list[Grant]


class TokenGranted(TokenDetails, TokenChange):
    pass


class TokenRevoked(TokenChange):
    revoked: str


class TokenList(Result):
    tokens: list[TokenDetails]


@operation("operator", cluster=Cluster.CHANGES_TOKENS)
async def token_create(service: Service, caller: Caller, request: TokenCreateRequest) -> TokenCreated:
    async with service.state(administration_lock):
        secret, token = service.tokens.mint(
            request.name, request.role, _grant(service, request), service.kernel.clock.stamp()
        )
        token = token.model_copy(update={"gateway": request.gateway})
        await _save(service, EventKind.TOKEN_CREATED, caller, token)
    return TokenCreated(token=secret, name=token.name, role=token.role, grants=token.grants)


@operation("operator", cluster=Cluster.CHANGES_TOKENS)
async def token_grant(service: Service, caller: Caller, request: TokenGrantRequest) -> TokenGranted:
    async with service.state(administration_lock):
        token = service.tokens.named(request.name)
        if token.role == "viewer":
            raise Refused("invalid_argument", f"{token.name} is a viewer.", hint="Create an agent's token.")
        token = token.model_copy(update={"grants": [*token.grants, _grant(service, request)]})
        await _save(service, EventKind.TOKEN_GRANTED, caller, token)
    return TokenGranted(**dict(token.shown()))


@operation("operator", Route.COMBINED, cluster=Cluster.CHANGES_TOKENS, needs_journal=False)
async def token_revoke(service: Service, caller: Caller, request: TokenRevokeRequest) -> TokenRevoked:
    kernel, token = service.kernel, service.tokens.named(request.name)
    if [each for each in service.tokens.all() if each.role == "operator"] == [token]:
        raise Refused("not_permitted", f"{token.name} is the last operator.", hint="Create another first.")
    async with service.state(administration_lock):
        # Taking a right away does not wait for the journal.
        service.tokens.save(token.name, None)
        kernel.journal.note(
            kernel.journal.event(EventKind.TOKEN_REVOKED, None, caller.name, token=token.shown().to_json())
        )
    why = Refused("not_permitted", "Its token was revoked.", hint="Ask an operator.")
    kernel.approvals.withdraw(lambda pending: pending.job.caller.token_id == token.id, why)
    held = [
        lease
        for lease in kernel.leases.held.values()
        if (lease.record.gateway or lease.agent.partition("#")[0]) == token.name
    ]
    kernel.leases.end(held, "its token was revoked")
    kernel.supervisor.on_revoked(token.name)
    await kernel.journal.settled()
    return TokenRevoked(revoked=token.name)


@operation("operator", cluster=Cluster.READS_DATABASE, needs_journal=False)
async def token_list(service: Service, caller: Caller, request: TokenListRequest) -> TokenList:
    return TokenList(tokens=[token.shown() for token in service.tokens.all()])


async def _save(service: Service, kind: EventKind, caller: Caller, token: Token) -> None:
    if (size := len(json.dumps([grant.model_dump() for grant in token.grants]))) > MAX_GRANTS_BYTES:
        raise Refused(
            "invalid_argument",
            f"Its grants would take {size:,} bytes; a token may have at most {MAX_GRANTS_BYTES:,}.",
            hint="Grant by tags, and not by the devices' names.",
        )
    journal = service.kernel.journal
    await journal.commit(journal.event(kind, None, caller.name, token=token.shown().to_json()))
    service.tokens.save(token.name, token)


def _grant(service: Service, request: TokenGrantRequest) -> Grant:
    given = request.model_dump(include=set(Grant.model_fields), exclude_none=True)
    if request.devices is not None:
        given["devices"] = [_full_name(service, name) for name in request.devices]
    try:
        return Grant(**given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        message = f"{error['loc'][0]} cannot be {quoted(error['input'])}."
        raise Refused(
            "invalid_argument", message, hint="Name a category; write hours like 08:00-18:00."
        ) from None


def _full_name(service: Service, name: str) -> str:
    """A device as a grant keeps it."""
    if service.federation:
        return service.federation.full_name(name)
    return service.kernel.devices.real(name).name
