"""The labware, slots and stock that each run was checked with, which nobody else may change until it ends."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hardware_mcp.journal.journal import Journal
from hardware_mcp.model.access import parse_holder
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.inventory import Key, key_of, text_of

FACT = "reservation"
# A run through a gateway is heard from every 20 s. Like its leases, its reservation outlasts a day's silence.
_SILENT_S, _LAPSES_S = 60.0, 86_400.0


@dataclass
class _Reservation:
    keys: frozenset[Key]
    renewed_at: float
    paused: bool


class Reservations:
    """A well is reserved with its labware, and a tip with its rack."""

    def __init__(
        self, journal: Journal, clock: Clock, named: Callable[[Key], str], in_use: Callable[[], Iterable[Key]]
    ) -> None:
        """`in_use` gives what the actions and bookings under way are changing."""
        self._journal, self._clock, self._named, self._in_use = journal, clock, named, in_use
        self._held = {
            holder: _Reservation(frozenset(map(key_of, fact["keys"])), clock.monotonic(), paused=True)
            for holder, fact in journal.read.facts(FACT).items()
        }

    def reserve(self, holder: str, keys: Iterable[Key], *, paused: bool) -> None:
        """All of them or none, in place of what the holder had."""
        self.require_free(holder, wanted := frozenset(keys))
        before = self._held.get(holder)
        # The check that follows would not see what work that began earlier is about to do.
        if changing := _reservable(self._in_use()) & (wanted - before.keys if before else wanted):
            message = f"{self._named(min(changing))} is in use by an action that is under way."
            raise Refused("leased", message, hint="Wait for it to end.", origin="experiment")
        self._held.pop(holder, None)
        if wanted:
            self._held[holder] = _Reservation(wanted, self._clock.monotonic(), paused)
        if wanted != (before.keys if before else frozenset()):
            names = sorted(map(text_of, wanted))
            event = self._journal.event(EventKind.RESERVED, None, holder, items=names)
            self._journal.note(event, {FACT: {holder: {"keys": names} if names else None}})

    def release(self, holder: str) -> None:
        self.reserve(holder, (), paused=False)

    def renew(self, holder: str) -> None:
        if holder in self._held:
            self._held[holder].renewed_at = self._clock.monotonic()

    def require_free(self, caller: str, keys: Iterable[Key], *, booking: bool = False) -> None:
        """While a run stands still an operator may refill or correct its labware: that is a `booking`."""
        if not self._held:
            return
        wanted = _reservable(keys)
        for holder, reservation in self._held.items():
            silent_s = self._clock.monotonic() - reservation.renewed_at
            if holder == caller or silent_s > _LAPSES_S:
                continue
            if booking and (reservation.paused or silent_s > _SILENT_S):
                continue
            if taken := reservation.keys & wanted:
                agent, run_id = parse_holder(holder)
                raise Refused(
                    "leased",
                    f"{self._named(min(taken))} is reserved for the run {run_id!r} of {agent}.",
                    hint="Pause that run first." if booking else "Wait for that run to end.",
                    origin="experiment",
                )


def _reservable(keys: Iterable[Key]) -> set[Key]:
    return {("labware", name.partition(":")[0]) if kind == "well" else (kind, name) for kind, name in keys}
