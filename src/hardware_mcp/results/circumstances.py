"""What else may explain a result: reagent lots, the very devices, and the room."""

import asyncio
import contextlib
from collections.abc import Iterable

from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.plans.compiled import Step
from hardware_mcp.runs.run import Run

_ROOM_WAIT_S = 5.0


async def observe(kernel: Kernel, run: Run, step: Step) -> Json:
    """As they are now. The books and the devices' cards will have changed by the time somebody asks."""
    place = run.state.samples[step.vial].place if step.vial else step.aliquot
    held = await run.bench.lots(step.device or "", place) if place else []
    # A doser knows the lot in its head, which the books do not.
    dosed = {
        each.args["substance"]: (run.state.progress[each.number].result or {}).get("lot")
        for each in run.state.steps.values()
        if each.operation == "add_compound" and each.vial and each.vial == step.vial
    }
    lots = [each | {"lot": each["lot"] or dosed.get(each["substance"])} for each in held]
    noted: Json = {"lots": lots, "room": await _room(kernel, run)}
    if not any("devices" in (each.circumstances or ()) for each in run.state.progress.values()):
        used = filter(None, (kernel.devices.get(name.removesuffix(TWIN_SUFFIX)) for name in run.devices()))
        noted["devices"] = [
            {
                "name": each.name,
                "type": each.policy.type.name,
                "serial": each.policy.card.serial,
                "simulated": run.twins or each.simulated,
            }
            for each in sorted(used, key=lambda each: each.name)
        ]
        if homes := run.state.locations():
            noted["devices"] = [
                {"name": name, "type": each["type"], "serial": each["serial"]}
                | {"simulated": run.twins or each["simulated"]}
                for name, each in sorted(homes.items())
            ]
    return noted


async def _room(kernel: Kernel, run: Run) -> Json:
    room = kernel.policy.settings.room
    if room and not run.twins:
        names = {"temperature_c": room.temperature, "humidity_percent": room.humidity}
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_ROOM_WAIT_S):
                read = await run.bench.read(room.device, list(filter(None, names.values())))
            return {key: read[name]["value"] for key, name in names.items() if name}
    return {}


def gathered(records: Iterable[Json]) -> Json:
    """Of the records of a run's steps. The room's values are means, and None where they are unknown."""
    noted = [each.circumstances for each in records if each.circumstances]

    def distinct(key: str) -> list[Json]:
        return list({str(item): item for each in noted for item in each.get(key, ())}.values())

    def mean(key: str) -> float | None:
        values = [value for each in noted if (value := each["room"].get(key)) is not None]
        return round(sum(values) / len(values), 1) if values else None

    room = {key: mean(key) for key in ("temperature_c", "humidity_percent")}
    return {"lots": distinct("lots"), "devices": distinct("devices"), "room": room}
