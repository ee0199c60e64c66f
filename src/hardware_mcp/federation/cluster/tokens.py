"""One set of tokens for all gateways. Each keeps them in its own file too, so a stop needs no database."""

import contextlib
from pathlib import Path

from pydantic import TypeAdapter

from hardware_mcp.api.auth import MAX_NAME, Token, Tokens
from hardware_mcp.client.platform import write_private
from hardware_mcp.federation.cluster.store import Changes, Replica
from hardware_mcp.federation.gateway.store import Kind
from hardware_mcp.model.layout import state_dir

_TOKENS, _REVOKED = Kind("token", Token), Kind("revoked", dict)
_BY_ID = TypeAdapter(dict[str, Token])


class SharedTokens:
    """What differs from the last agreed set was changed here, whenever that was, and is passed on."""

    def __init__(self, root: Path, tokens: Tokens, replica: Replica) -> None:
        self._shared, self._revoked = replica.copy_of(_TOKENS), replica.copy_of(_REVOKED)
        self._tokens, self._file = tokens, state_dir(root) / "shared-tokens.json"
        self._agreed: dict[str, Token] = {}
        with contextlib.suppress(OSError, ValueError):
            self._agreed = _BY_ID.validate_json(self._file.read_bytes())

    def changes(self) -> Changes:
        own = {token.id: token for token in self._tokens.all()}
        gone = self._agreed.keys() - own.keys() - self._revoked.keys()
        taken = {token.name.casefold() for token in self._valid() if token.id not in gone}
        changed: list[Token] = []
        for token in (token for token in own.values() if token.id not in self._revoked):
            if token.id not in self._shared:
                changed.append(_with_free_name(token, taken))
            elif token not in (self._agreed.get(token.id, token), self._shared[token.id]):
                changed.append(token)
        return {**{(_REVOKED, id_): {} for id_ in gone}, **{(_TOKENS, token.id): token for token in changed}}

    def adopt(self) -> None:
        """Only while there are no `changes`."""
        oldest_first = sorted(self._valid(), key=lambda token: (token.created_at, token.id))
        taken: set[str] = set()
        agreed = {token.id: _with_free_name(token, taken) for token in oldest_first}
        if agreed != {token.id: token for token in self._tokens.all()}:
            self._tokens.save_all(list(agreed.values()))
        if agreed != self._agreed:
            self._agreed = agreed
            with contextlib.suppress(OSError):
                write_private(self._file, _BY_ID.dump_json(agreed).decode())

    def _valid(self) -> list[Token]:
        return [token for token in self._shared.values() if token.id not in self._revoked]


def _with_free_name(token: Token, taken: set[str]) -> Token:
    """Every gateway begins with a token named `operator`. A later one of a name gets a suffix."""
    if token.name.casefold() in taken:
        token = token.model_copy(update={"name": f"{token.name[: MAX_NAME - 7]}-{token.id[:6]}"})
    taken.add(token.name.casefold())
    return token
