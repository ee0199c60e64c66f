"""How a bench turns away a request that comes late: delayed on a cut link, or from a gateway that froze.

The gateway gets a ticket, then makes sure that it conducts the run for `valid_s` more, then sends both. The
bench measures that time from when it gave the ticket, on its own clock, so no two clocks need to agree.
"""

import secrets

from pydantic import Field

from hardware_mcp.api.operation import Request
from hardware_mcp.model.clock import uptime_s
from hardware_mcp.model.errors import Json, Refused

LONGEST_S = 60.0
_REMEMBERED_S = 3600.0


class Permit(Request):
    instance: str
    at: float
    cursor: int = Field(ge=0, lt=2**63)
    valid_s: float = Field(le=LONGEST_S)


class Tickets:
    def __init__(self) -> None:
        self._instance = secrets.token_hex(8)
        self._voided: dict[str, float] = {}
        """Oldest first."""

    def issue(self, cursor: int) -> Json:
        return {"instance": self._instance, "at": uptime_s(), "cursor": cursor}

    def void(self, subject: str) -> None:
        """No ticket given so far is good for this any more."""
        self._voided.pop(subject, None)
        self._voided[subject] = now = uptime_s()
        while now - self._voided[oldest := next(iter(self._voided))] > _REMEMBERED_S:
            del self._voided[oldest]

    def is_fresh(self, permit: Permit) -> bool:
        return permit.instance == self._instance and uptime_s() - permit.at <= permit.valid_s

    def stands(self, permit: Permit, *subjects: str) -> bool:
        return all(self._voided.get(each, permit.at) <= permit.at for each in subjects)

    def require_standing(self, permit: Permit | None, *subjects: str) -> None:
        if not (permit and self.stands(permit, *subjects)):
            raise Refused("run_held", "Its gateway has taken the step back.", hint="See what holds the run.")
