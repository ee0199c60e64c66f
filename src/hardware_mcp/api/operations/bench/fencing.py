"""How a bench turns away a request that comes late: delayed on a cut link, or from a gateway that froze.

The gateway gets a fencing token, then makes sure that it leads for `valid_s` more, then sends both. The
bench measures that time from when it gave the token, on its own clock, so no two clocks need to agree.
"""

import secrets

from pydantic import Field

from hardware_mcp.api.operation import Request
from hardware_mcp.model.clock import uptime_s
from hardware_mcp.model.record import Record

LONGEST_S = 60.0
_REMEMBERED_S = 3600.0


class FencingToken(Record):
    instance: str
    at: float
    cursor: int


class Permit(Request):
    instance: str
    at: float
    cursor: int = Field(ge=0, lt=2**63)
    valid_s: float = Field(le=LONGEST_S)


class FencingTokens:
    def __init__(self) -> None:
        self._instance = secrets.token_hex(8)
        self._revoked: dict[tuple[str, str], float] = {}
        """By `action` or `run` and its id, oldest first."""

    def issue(self, cursor: int) -> FencingToken:
        return FencingToken(instance=self._instance, at=uptime_s(), cursor=cursor)

    def revoke(self, subject: tuple[str, str]) -> None:
        """No token given so far is good for this any more."""
        self._revoked.pop(subject, None)
        self._revoked[subject] = now = uptime_s()
        while now - self._revoked[oldest := next(iter(self._revoked))] > _REMEMBERED_S:
            del self._revoked[oldest]

    def is_fresh(self, permit: Permit) -> bool:
        return permit.instance == self._instance and uptime_s() - permit.at <= permit.valid_s

    def is_revoked(self, permit: Permit, *subjects: tuple[str, str]) -> bool:
        return any(self._revoked.get(subject, permit.at) > permit.at for subject in subjects)
