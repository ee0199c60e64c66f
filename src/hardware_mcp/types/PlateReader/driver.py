"""A plate reader through PyLabRobot."""

import asyncio
import json
import math
import socket
from collections.abc import Coroutine
from pkgutil import resolve_name
from typing import Any

from pylabrobot import plate_reading
from pylabrobot.plate_reading.backend import PlateReaderBackend

from hardware_mcp.driver import DeviceFault, LinkError, OutcomeUnknown, Refused, Result

SETTINGS = ("backend", "options", "labware", "kind")
PLATES = {
    "plate_6": "cor_cos_6_wellplate_16800uL_Fb",
    "plate_24": "cor_cos_24_wellplate_3470uL_Fb",
    "plate_96": "cor_96_wellplate_360uL_Fb",
    "plate_384": "biorad_384_wellplate_50uL_Vb",
}
"""The wells of these lie on the standard grids. A deep-well plate would hit the optics of most readers."""
TALLEST_MM = 20.5
"""Of those plates."""
MEASURES: dict[str, tuple[str, ...]] = {
    "CLARIOstarBackend": ("absorbance",),
    # It takes the height of its focus in "device units", and does not say how long those are.
    "ExperimentalSparkBackend": ("absorbance",),
    # These do not take the arguments of PyLabRobot's own `PlateReader`.
    "MolecularDevicesBackend": (),
    # These have no tray to move.
    "_ByonoyBase": (),
}
"""The backends of PyLabRobot 0.2.2, or their base classes, that cannot do both kinds of reading."""
RANGES = {
    "ExperimentalTecanInfinite200ProBackend": {
        "abs_wavelength": (230, 1000),
        "excitation": (230, 850),
        "emission": (230, 850),
    }
}
"""Those that a backend checks, and does not publish as BioTek's do."""
NAME_IT = "If it fits, name its PyLabRobot definition under settings.labware in connection.yaml."
REPLY_S = 40
Rows = list[list[float]]


class SimulatorBackend(PlateReaderBackend):  # type: ignore[misc]
    """Speaks to simulation/simulator.py."""

    def __init__(self, host: str, port: int) -> None:
        self._socket = socket.create_connection((host, port), REPLY_S)
        self._lines = self._socket.makefile("r", encoding="ascii")

    def _ask(self, *words: object) -> Any:
        try:
            self._socket.sendall(" ".join(map(str, words)).encode() + b"\n")
            verdict, data = json.loads(self._lines.readline())
        except (OSError, ValueError):
            raise LinkError(f"The simulator did not confirm {words[0]}.", lost=True) from None
        if verdict != "ok":
            raise RuntimeError(data)
        return data

    def _read(self, plate: Any, *words: object) -> list[dict[str, Rows]]:
        return [{"data": self._ask(*words, plate.num_items_y, plate.num_items_x)}]

    async def setup(self) -> None:
        """It is connected already."""

    async def stop(self) -> None:
        self._socket.close()

    async def open(self) -> None:
        self._ask("open")

    async def close(self, plate: Any) -> None:
        self._ask("close")

    async def read_absorbance(self, plate: Any, wells: Any, wavelength: int) -> list[dict[str, Rows]]:
        return self._read(plate, "absorbance", wavelength)

    async def read_fluorescence(
        self,
        plate: Any,
        wells: Any,
        excitation_wavelength: int,
        emission_wavelength: int,
        focal_height: float,
    ) -> list[dict[str, Rows]]:
        return self._read(plate, "fluorescence", excitation_wavelength, emission_wavelength)

    async def read_luminescence(self, plate: Any, wells: Any, focal_height: float) -> list[dict[str, Rows]]:
        raise NotImplementedError("The simulator reads no luminescence.")


def _named(package: str, name: object, setting: str) -> Any:
    try:
        return resolve_name(f"pylabrobot.{package}.{name}")
    except (AttributeError, ValueError):
        raise ValueError(f"settings.{setting} is {name!r}, which is not in pylabrobot.{package}.") from None


def _has_its_wells(plate: Any, labware: dict[str, Any]) -> bool:
    if (plate.num_items_y, plate.num_items_x) != (labware["rows"], labware["columns"]):
        return False
    geometry, first = labware["geometry"], plate.get_item("A1")
    middle = first.location + first.center()
    theirs = middle.x, middle.y, plate.item_dx, plate.item_dy
    ours = [geometry[key] for key in ("a1_x_mm", "a1_y_mm", "column_pitch_mm", "row_pitch_mm")]
    return math.dist(theirs[:2], ours[:2]) < 0.5 and math.dist(theirs[2:], ours[2:]) < 0.05


class PlateReader:
    def __init__(self, setup: Any) -> None:
        settings, where = setup.settings, setup.connection
        if unknown := sorted(settings.keys() - set(SETTINGS)):
            raise ValueError(f"There is no setting {unknown[0]}. Valid: {', '.join(SETTINGS)}.")
        if where.simulated and "backend" not in settings:
            backend = SimulatorBackend(where.host, where.port)
        else:
            make = _named("plate_reading", settings.get("backend"), "backend")
            backend = make(**settings.get("options", {}))
        limited = (MEASURES[base.__name__] for base in type(backend).__mro__ if base.__name__ in MEASURES)
        self._measures = next(limited, ("absorbance", "fluorescence"))
        self._plates = {
            kind: _named("resources", name, "labware")
            for kind, name in (PLATES | settings.get("labware", {})).items()
        }
        self._listed = set(settings.get("labware", {}))
        self._unbooked = {"kind": settings.get("kind", "plate_96"), "barcode": None}
        self._reader: Any = plate_reading.PlateReader("reader", 0, 0, 0, backend)
        self._loop = asyncio.new_event_loop()
        self._tray_out = False

    def close(self) -> None:
        if self._reader.setup_finished:
            self._loop.run_until_complete(self._reader.stop())

    def get_tray_out(self) -> bool:
        return self._tray_out

    def get_backend(self) -> str:
        return type(self._reader.backend).__name__

    def get_reads_absorbance(self) -> bool:
        return "absorbance" in self._measures

    def get_reads_fluorescence(self) -> bool:
        return "fluorescence" in self._measures

    def do_open_tray(self, ctx: Any) -> Result:
        self._begin(ctx)
        self._run("move the tray out", self._reader.open())
        self._tray_out = True
        return Result(confirmed_by="signal")

    def do_close_tray(self, ctx: Any) -> Result:
        labware = ctx.inventory["slots"]["tray"]
        self._draw_in(ctx, labware)
        return Result(confirmed_by="signal")

    def do_read_absorbance(self, ctx: Any, wavelength_nm: int) -> Result:
        self._require_within(abs_wavelength=wavelength_nm)
        return self._read(ctx, "read_absorbance", wavelength_nm)

    def do_read_fluorescence(
        self, ctx: Any, excitation_nm: int, emission_nm: int, focal_height_mm: float
    ) -> Result:
        self._require_within(excitation=excitation_nm, emission=emission_nm, focal_height=focal_height_mm)
        return self._read(ctx, "read_fluorescence", excitation_nm, emission_nm, focal_height_mm)

    def _require_within(self, **settings: float) -> None:
        """A backend would check its ranges only with the plate inside."""
        ranges = RANGES.get(self.get_backend(), {})
        for name, value in settings.items():
            low, high = getattr(self._reader.backend, f"{name}_range", ranges.get(name, (value, value)))
            if not low <= value <= high:
                message = (
                    f"This reader's {name.replace('_', ' ')} is from {low:g} to {high:g}, not {value:g}."
                )
                raise Refused("limit_exceeded", message, hint="Put that limit into its instance.md.")

    def _read(self, ctx: Any, method: str, *settings: float) -> Result:
        labware = ctx.inventory["slots"]["tray"] or self._unbooked
        self._draw_in(ctx, labware)
        ctx.checkpoint()
        ctx.progress(message="Reading")
        reading = getattr(self._reader, method)(*settings, use_new_return_type=True)
        rows = self._run("read", reading)[0]["data"]
        values = {}
        for well in self._reader.get_plate().get_all_items():
            value = rows[well.get_row()][well.get_column()]
            values[well.get_identifier()] = value if value is not None and math.isfinite(value) else None
        data = {"labware": labware["barcode"], "values": values}
        try:
            self.do_open_tray(ctx)
        except DeviceFault as fault:
            # The reading is good, and must not be lost with the tray.
            data["warnings"] = [str(fault)]
        return Result(data, "signal")

    def _plate(self, labware: dict[str, Any]) -> Any:
        """A low product needs no entry, if PyLabRobot has it or its wells are on a usual grid."""
        kind, geometry = labware["kind"], labware.get("geometry")
        if geometry and not geometry["typical"]:
            if kind in self._listed:
                plate = self._plates[kind]("plate")
            elif "pylabrobot" in labware:
                plate = _named("resources", labware["pylabrobot"], "labware")("plate")
            else:
                usual = (make("plate") for make in self._plates.values())
                plate = next((each for each in usual if _has_its_wells(each, labware)), None)
            height_mm = geometry["height_mm"]
            if height_mm > max(TALLEST_MM, plate.get_size_z() + 1 if kind in self._listed else 0):
                message = f"A {kind} is {height_mm:g} mm tall, and may hit the reader's optics."
                raise Refused("precondition_failed", message, hint=NAME_IT)
            if plate:
                # Some readers are told the height, and keep their optics just above it.
                plate._size_z = plate._local_size_z = height_mm
                return plate
        elif kind in self._plates:
            return self._plates[kind]("plate")
        raise Refused("precondition_failed", f"The reader does not know a {kind}.", hint=NAME_IT)

    def _draw_in(self, ctx: Any, labware: dict[str, Any] | None) -> None:
        plate = self._plate(labware) if labware else None
        for old in list(self._reader.children):
            self._reader.unassign_child_resource(old)
        if plate is not None:
            self._reader.assign_child_resource(plate)
        self._begin(ctx)
        self._run("draw the tray in", self._reader.close())

    def _begin(self, ctx: Any) -> None:
        """PyLabRobot's setup moves most readers, so it waits for the first action."""
        ctx.checkpoint()
        self._tray_out = False
        if not self._reader.setup_finished:
            self._run("start", self._reader.setup())
            ctx.checkpoint()

    def _run(self, what: str, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            return self._loop.run_until_complete(work)
        except LinkError:
            raise
        except OSError as error:
            raise OutcomeUnknown(f"The link failed as the reader tried to {what}: {error!r}"[:500]) from error
        except Exception as error:
            raise DeviceFault(f"The reader failed to {what}: {error!r}"[:500]) from error
