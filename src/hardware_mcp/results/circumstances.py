"""What else may explain a result: reagent lots, the very devices, and the room."""

import asyncio
import contextlib
from collections.abc import Sequence

from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.record import Omitted, Record
from hardware_mcp.plans.compiled import CompiledStep
from hardware_mcp.results.records import DeviceUsed, ReagentLot, RoomClimate, RunCircumstances
from hardware_mcp.runs.run import Run

_ROOM_WAIT_S = 5.0


class StepCircumstances(Record):
    """As they were when a step measured. The inventory and the devices' cards will have changed since."""

    lots: list[ReagentLot] = []
    room: dict[str, object] = {}
    devices: Omitted[list[DeviceUsed]] = None
    """Only a run's first measurement has them."""


async def observe(kernel: Kernel, run: Run, step: CompiledStep) -> StepCircumstances:
    state = run.state
    place = state.samples[step.sample].place if step.sample else step.portion
    held = await run.bench.lots(step.device or "", place) if place else []
    # A device that adds a substance may know its lot, which the inventory does not.
    added = {
        each.args["substance"]: (state.progress[each.number].result or {}).get("lot")
        for each in state.steps.values()
        if each.sample and each.sample == step.sample and "substance" in each.args
    }
    lots = [
        ReagentLot(substance=each.substance, lot=each.lot or _text(added.get(each.substance)))
        for each in held
    ]
    noted = StepCircumstances(lots=lots, room=await _room(kernel, run))
    if not any("devices" in (each.circumstances or ()) for each in state.progress.values()):
        noted.devices = sorted(_devices(kernel, run), key=lambda each: each.name)
    return noted


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _devices(kernel: Kernel, run: Run) -> list[DeviceUsed]:
    if locations := run.state.locations():
        return [
            DeviceUsed(name=name, type=each.type, serial=each.serial, simulated=run.twins or each.simulated)
            for name, each in locations.items()
        ]
    found = (kernel.devices.get(name.removesuffix(TWIN_SUFFIX)) for name in run.devices())
    return [
        DeviceUsed(
            name=each.name,
            type=each.policy.type.name,
            serial=each.policy.card.serial,
            simulated=run.twins or each.simulated,
        )
        for each in filter(None, found)
    ]


async def _room(kernel: Kernel, run: Run) -> dict[str, object]:
    room = kernel.policy.settings.room
    if room and not run.twins:
        names = {"temperature_c": room.temperature, "humidity_percent": room.humidity}
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_ROOM_WAIT_S):
                read = await run.bench.read(room.device, list(filter(None, names.values())))
            return {key: read[name].value for key, name in names.items() if name}
    return {}


def of_run(run: Run, parts: Sequence[Run]) -> RunCircumstances:
    """`parts` are a campaign's runs, or the run itself."""
    stored = (each.circumstances for part in parts for each in part.state.progress.values())
    noted = [StepCircumstances.model_validate(each) for each in stored if each]

    def mean(key: str) -> float | None:
        values = [value for each in noted if isinstance(value := each.room.get(key), int | float)]
        return round(sum(values) / len(values), 1) if values else None

    devices = list({repr(device): device for each in noted for device in each.devices or ()}.values())
    policies = filter(None, (run.policy.devices.get(name) for name in run.devices()))
    simulated = [each.simulated for each in devices] + [each.simulated for each in policies]
    simulated += [each.simulated for each in run.state.locations().values()]
    brief = run.brief()
    return RunCircumstances(
        experiment_id=brief.experiment_id,
        status=brief.status,
        finished_at=brief.finished_at,
        objective=run.state.plan.objective,
        simulated=run.twins or any(simulated),
        lots=list({repr(lot): lot for each in noted for lot in each.lots}.values()),
        devices=devices,
        room=RoomClimate(temperature_c=mean("temperature_c"), humidity_percent=mean("humidity_percent")),
    )
