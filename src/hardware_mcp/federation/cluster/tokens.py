"""One set of tokens for all gateways. Each keeps them in its own file too, so a stop needs no database."""

import contextlib
import json
from pathlib import Path

from hardware_mcp.api.auth import MAX_NAME, Token, Tokens
from hardware_mcp.client.platform import write_private
from hardware_mcp.federation.cluster.leadership import Facts, Ledger
from hardware_mcp.model.errors import Json
from hardware_mcp.model.layout import state_dir

_TOKEN, _REVOKED = "token", "revoked"


class SharedTokens:
    """What differs from the last agreed set was changed here, whenever that was, and is passed on."""

    def __init__(self, root: Path, tokens: Tokens, ledger: Ledger) -> None:
        self._tokens, self._ledger = tokens, ledger
        self._file = state_dir(root) / "shared-tokens.json"
        self._agreed: dict[str, Json] = {}
        with contextlib.suppress(OSError, ValueError):
            self._agreed = json.loads(self._file.read_bytes())

    def changes(self) -> Facts:
        shared, revoked = self._ledger.facts[_TOKEN], self._ledger.facts[_REVOKED]
        own = {token.id: token.model_dump() for token in self._tokens.all()}
        gone = self._agreed.keys() - own.keys() - revoked.keys()
        changes: dict[tuple[str, str], Json] = {(_REVOKED, id_): {} for id_ in gone}
        taken = {
            each["name"].casefold() for id_, each in shared.items() if id_ not in gone and id_ not in revoked
        }
        for id_, token in ((id_, token) for id_, token in own.items() if id_ not in revoked):
            if id_ not in shared:
                changes[_TOKEN, id_] = _apart(token, taken)
            elif token != self._agreed.get(id_, token) and token != shared[id_]:
                changes[_TOKEN, id_] = token
        return changes

    def adopt(self) -> None:
        """Only while there are no `changes`."""
        shared, revoked, taken = self._ledger.facts[_TOKEN], self._ledger.facts[_REVOKED], set[str]()
        oldest_first = sorted(shared.values(), key=lambda each: (each["created_at"], each["id"]))
        agreed = {each["id"]: _apart(each, taken) for each in oldest_first if each["id"] not in revoked}
        if agreed != {token.id: token.model_dump() for token in self._tokens.all()}:
            self._tokens.save_all([Token.model_validate(each) for each in agreed.values()])
        if agreed != self._agreed:
            self._agreed = agreed
            with contextlib.suppress(OSError):
                write_private(self._file, json.dumps(agreed))


def _apart(token: Json, taken: set[str]) -> Json:
    """Every gateway begins with a token named `operator`. A later one of a name gets a suffix."""
    if token["name"].casefold() in taken:
        token = token | {"name": f"{token['name'][: MAX_NAME - 7]}-{token['id'][:6]}"}
    taken.add(token["name"].casefold())
    return token
