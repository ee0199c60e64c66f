"""Instructions that wait for a person. Each belongs to one running job, and goes when that does."""

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from hardware_mcp.journal.journal import Journal
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.job import Job
from hardware_mcp.model.access import Caller
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.instructions import (
    Confirmation,
    Instruction,
    InstructionConfirmed,
    InstructionDeclined,
    Wanted,
    entered,
)
from hardware_mcp.model.secrets import scrub


@dataclass
class _Waiting:
    job: Job
    shown: Instruction
    wanted: Mapping[str, Wanted]
    answer: asyncio.Future[Confirmation | Refused]


class Instructions:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._journal, self._clock = journal, clock
        self._waiting: dict[str, _Waiting] = {}

    def waiting(self) -> list[Instruction]:
        return [each.shown for each in self._waiting.values()]

    async def give(
        self, device: Device, job: Job, text: str, wanted: Mapping[str, Wanted], within_s: float
    ) -> Confirmation:
        """Wait for the person. Raises Refused if they decline."""
        if device.twin_of:
            message = "A rehearsal gives no instruction to a real person."
            raise Refused("not_permitted", message, hint="The type's simulator has to stand in for them.")
        # An id of its own, so that a second click on "done" cannot confirm the action's next instruction.
        key = uuid.uuid4().hex[:8]
        about = {"action_id", "run_id", "device", "action", "agent", "reason", "simulated"}
        shown = Instruction(
            id=key,
            **job.record.model_dump(include=about),
            text=scrub(text),
            readings=[reading.shown(name) for name, reading in wanted.items()],
            asked_at=self._clock.stamp(),
            expires_at=self._clock.stamp_in(within_s),
        )
        waiting = _Waiting(job, shown, wanted, asyncio.get_running_loop().create_future())
        self._waiting[key] = waiting
        device.note(EventKind.INSTRUCTION_GIVEN, id=key, action_id=job.action_id, text=shown.text)
        try:
            answer = await asyncio.shield(waiting.answer)
        finally:
            if self._waiting.pop(key, None):
                device.note(EventKind.INSTRUCTION_WITHDRAWN, id=key, action_id=job.action_id)
        if isinstance(answer, Refused):
            raise answer
        return answer

    def confirm(
        self, caller: Caller, key: str, values: Mapping[str, object], note: str | None
    ) -> InstructionConfirmed:
        readings = scrub(entered(self._find(key).wanted, values))
        answer = Confirmation(caller.name, readings)
        self._settle(
            caller, key, answer, EventKind.INSTRUCTION_CONFIRMED, readings=readings, note=scrub(note)
        )
        return InstructionConfirmed(confirmed=key, readings=readings)

    def decline(self, caller: Caller, key: str, reason: str | None) -> InstructionDeclined:
        reason = scrub(reason)
        message = f"{caller.name} declined it" + (f": {reason}" if reason else ".")
        refusal = Refused("not_permitted", message, hint="Do not ask again without a new reason.")
        self._settle(caller, key, refusal, EventKind.INSTRUCTION_DECLINED, reason=reason)
        return InstructionDeclined(declined=key)

    def _find(self, key: str) -> _Waiting:
        waiting = self._waiting.get(key)
        if waiting is None or waiting.job.work_ended.is_set():
            raise Refused(
                "not_found",
                f"No instruction with the id {quoted(key)} waits.",
                hint="`hwmcp instructions` lists those that do. If you have carried out one that was "
                "withdrawn, say so with `hwmcp resolve`.",
            )
        return waiting

    def _settle(
        self, caller: Caller, key: str, answer: Confirmation | Refused, kind: EventKind, **data: object
    ) -> None:
        waiting = self._find(key)
        del self._waiting[key]
        data = {"id": key, "action_id": waiting.job.action_id, **data}
        self._journal.note(self._journal.event(kind, waiting.shown.device, caller.name, **data))
        waiting.answer.set_result(answer)
