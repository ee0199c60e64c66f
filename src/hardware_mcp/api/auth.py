"""Tokens, and turning what a connection presents into a caller."""

import hashlib
import re
import secrets
from dataclasses import replace
from pathlib import Path
from typing import get_args

from hardware_mcp.client.platform import write_private
from hardware_mcp.model.access import (
    DAEMON,
    GROUP,
    GROUPS,
    Caller,
    Credentials,
    Delegation,
    Grant,
    Role,
    parse_holder,
)
from hardware_mcp.model.capabilities import Category
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.layout import tokens_file
from hardware_mcp.model.record import Record
from hardware_mcp.model.schema import File, Section
from hardware_mcp.model.secrets import TOKEN_PREFIX, scrub
from hardware_mcp.safety.delegation import narrowed

MAX_NAME = 64
_EVERYDAY = (Grant(),)


class TokenDetails(Record):
    id: str
    name: str
    role: Role
    grants: list[Grant]
    created_at: str
    gateway: bool


class Token(Section):
    id: str
    name: str
    role: Role
    grants: list[Grant]
    created_at: str
    sha256: str
    gateway: bool = False
    """Its holder is believed about its callers' names, also where those are protected."""

    def shown(self) -> TokenDetails:
        return TokenDetails(**self.model_dump(exclude={"sha256"}))


class _TokensFile(File):
    tokens: list[Token]


class Tokens:
    """They have a file of their own so that a stop is still accepted while the journal is damaged."""

    def __init__(self, lab: Path, tokens: list[Token]) -> None:
        self._file = tokens_file(lab)
        self._index(tokens)

    @classmethod
    def load(cls, lab: Path) -> "Tokens":
        try:
            return cls(lab, _TokensFile.model_validate_json(tokens_file(lab).read_bytes()).tokens)
        except FileNotFoundError:
            raise Refused("not_found", f"{lab} has not been initialised.", hint="Run `hwmcp init`.") from None
        except (OSError, ValueError) as error:
            message = f".hwmcp/tokens.json cannot be read ({type(error).__name__})."
            raise Refused("unavailable", message, hint="Restore it, or run `hwmcp token recover`.") from None

    def all(self) -> list[Token]:
        return list(self._by_name.values())

    def named(self, name: str) -> Token:
        if token := self._by_name.get(name.casefold()):
            return token
        names = (token.name for token in self.all())
        raise Refused("not_found", f"No token is named {quoted(name)}.", hint=suggest(name, names))

    def mint(self, name: str, role: Role, grant: Grant, now: str) -> tuple[str, Token]:
        """The secret, and the token to `save`."""
        _check_name(name)
        if "#" in name or name.casefold() in self._by_name:
            message = f"The name {quoted(name)} is in use, or has a # in it."
            raise Refused("invalid_argument", message, hint="Choose another, or revoke that token first.")
        secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
        token_id, grants = secrets.token_hex(8), [] if role == "viewer" else [grant]
        return secret, Token(
            id=token_id, name=name, role=role, grants=grants, created_at=now, sha256=_hash(secret)
        )

    def save(self, name: str, token: Token | None) -> None:
        """Put `token` under this name, or remove what is there."""
        others = [each for each in self.all() if each.name.casefold() != name.casefold()]
        self.save_all([*others, token] if token else others)

    def save_all(self, tokens: list[Token]) -> None:
        try:
            write_private(self._file, _TokensFile(tokens=tokens).model_dump_json(indent=1))
        except OSError as error:
            raise Refused(
                "unavailable", f"The tokens cannot be saved: {error}", hint="Free some disk space."
            ) from None
        self._index(tokens)

    def identify(self, credentials: Credentials, *, require_token: bool) -> Caller:
        allow = None if credentials.allow is None else frozenset(map(_check_category, credentials.allow))
        if credentials.token is None:
            if require_token or not credentials.local:
                raise Refused(
                    "not_permitted", "A token is needed.", hint="Set HWMCP_TOKEN, or send a bearer token."
                )
            caller = Caller(_check_name(credentials.agent or "agent"), "agent", credentials.via)
        else:
            token = self._by_hash.get(_hash(credentials.token.strip()))
            if token is None:
                raise _invalid_token()
            if credentials.delegation:
                return self._delegate(token, credentials.delegation, require_token)
            _, mark, suffix = (credentials.agent or "").partition("#")
            caller = Caller(
                _check_name(token.name + mark + suffix), token.role, credentials.via, token_id=token.id
            )
        role = (
            "agent"
            if caller.role == "operator" and (caller.via == "mcp" or allow is not None)
            else caller.role
        )
        stdio = credentials.local and caller.via == "mcp"
        caller = replace(caller, role="viewer" if credentials.read_only else role, allow=allow, stdio=stdio)
        caller = self.revalidate(caller, require_token=require_token)
        if f"{GROUP}flash" in (allow or ()) and not any("flash" in each.categories for each in caller.grants):
            raise Refused(
                "not_permitted",
                f"LABGRID_MCP_ALLOW names flash, which {caller.name} has not been granted.",
                hint="An operator runs `hwmcp token create NAME --role agent --categories operate,flash "
                "--images FOLDER`. Put that token into HWMCP_TOKEN.",
            )
        return caller

    def revalidate(self, caller: Caller, *, require_token: bool) -> Caller:
        """The caller with the grants that it has now, if it would still be let in."""
        if caller is DAEMON:
            return caller
        token = self._by_name.get((caller.gateway or caller.name).partition("#")[0].casefold())
        if caller.token_id is None and (token or require_token):
            message = f"The name {caller.name} belongs to a token." if token else "A token is needed."
            raise Refused(
                "not_permitted", message, hint="Set HWMCP_TOKEN, or choose another name with --agent."
            )
        if caller.token_id is not None and (token is None or token.id != caller.token_id):
            raise _invalid_token()
        grants = tuple(token.grants) if token else _EVERYDAY
        if caller.gateway:
            grants = narrowed(grants, caller.delegated)
        return caller if caller.grants == grants else replace(caller, grants=grants)

    def _delegate(self, token: Token, claim: Delegation, require_token: bool) -> Caller:
        """The gateway's caller, with no more than the gateway's token has."""
        name = claim.name
        # Whatever a gateway takes for a name must pass here, or that caller's stop would never arrive.
        _check_name(name[:MAX_NAME].rstrip())
        taken = name.partition("#")[0].casefold() in self._by_name
        if token.gateway:
            believed = claim.has_token or not taken
        else:
            # As far as a caller without a token is, unless names here are some other gateway's to vouch for.
            believed = not (taken or require_token or any(each.gateway for each in self.all()))
        if not believed:
            # A refusal would also keep it from stopping.
            name = f"{token.name}#{name}"
        allow = None if claim.allow is None else frozenset(map(_check_category, claim.allow))
        most: Role = "agent" if claim.via == "mcp" or allow is not None else "operator"
        role = min(token.role, claim.role, most, key=get_args(Role).index)
        own = tuple(claim.grants)
        grants = narrowed(token.grants, own)
        rules = tuple(claim.rules)
        _, run_id = parse_holder(name)
        return Caller(
            name, role, claim.via, grants, allow, token.id, claim.stdio, token.name, own, rules, run_id
        )

    def _index(self, tokens: list[Token]) -> None:
        self._by_name = {token.name.casefold(): token for token in tokens}
        self._by_hash = {token.sha256: token for token in tokens}


def offline_operator(lab: Path, token: str | None) -> Caller:
    """For a command that works on the lab's files without the daemon."""
    caller = Tokens.load(lab).identify(Credentials(via="cli", token=token), require_token=True)
    if not caller.is_at_least("operator"):
        raise Refused("not_permitted", f"{caller.name} is no operator.", hint="Ask an operator.")
    return caller


def _hash(secret: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _invalid_token() -> Refused:
    return Refused(
        "not_permitted", "The token is not valid, or has been revoked.", hint="Ask an operator for one."
    )


def _check_name(name: str) -> str:
    reserved = re.fullmatch(rf"(?i){DAEMON.name}(#.*)?", name)
    if reserved or not name.isprintable() or name != scrub(name).strip() or not 0 < len(name) <= MAX_NAME:
        raise Refused(
            "invalid_argument",
            f"{quoted(scrub(name))} cannot be an agent's name.",
            hint=f"Use up to {MAX_NAME} printable characters, and not {DAEMON.name}.",
        )
    return name


def _check_category(name: str) -> str:
    if name.startswith(GROUP):
        if (word := name.removeprefix(GROUP)) not in GROUPS:
            message = f"LABGRID_MCP_ALLOW cannot name {quoted(word)}."
            raise Refused("invalid_argument", message, hint=suggest(word, GROUPS))
        return name
    if name not in get_args(Category):
        raise Refused(
            "invalid_argument", f"{quoted(name)} is no category.", hint=suggest(name, get_args(Category))
        )
    return name
