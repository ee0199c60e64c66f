"""What an operator is shown of an action, a run or a change to the lab that waits for approval."""

import hashlib
import json
from collections.abc import Iterable

from pydantic import SerializeAsAny

from hardware_mcp.model.actions import StoredFile
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.record import Located, Omitted, Result


class Approval(Located):
    """A change to the lab has just these fields. An action and a run each add their own."""

    action_id: str | None
    """None for a run."""
    device: str
    action: str
    args: Json
    agent: str
    reason: str | None
    why: list[str]
    reversible: bool
    expires_at: str
    digest: Omitted[str] = None
    """Of all the rest but `files`. Given to `approve`, it approves nothing but what was shown."""
    files: Omitted[list[StoredFile]] = None
    """What the artifact ids among its arguments stand for."""

    def argument_values(self) -> Iterable[object]:
        return self.args.values()

    def compute_digest(self) -> str:
        shown = self.model_dump(mode="json", exclude={"digest", "files"})
        return hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()


class ApprovalList(Result):
    approvals: list[SerializeAsAny[Approval]]


class Approved(Result):
    approved: str


class Denied(Result):
    denied: str


def denial(by: str, reason: str | None) -> Refused:
    message = f"{by} denied it" + (f": {reason}" if reason else ".")
    return Refused("not_permitted", message, hint="Do not ask again without a new reason.")


def expiry() -> Refused:
    return Refused("not_permitted", "Nobody approved it in time.", hint="Tell an operator, then ask again.")


def policy_changed() -> Refused:
    return Refused("not_permitted", "The policy changed while it waited.", hint="Make the request again.")
