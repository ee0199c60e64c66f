"""Any Micro-Manager configuration, through pymmcore-plus. It runs in a worker."""

import math
import os
import re
import runpy
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from hardware_mcp.driver import Args, DeviceFault, OutcomeUnknown, Refused, Result, Value

# A type's folder is no package.
frames = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("frames.py"))))
Light = runpy.run_path(str(Path(__file__).with_name("light.py")))["Light"]

DEFAULTS: dict[str, Any] = {
    "config": None,
    "adapters": None,
    "objective_group": "Objective",
    "channel_group": None,
    "home_axes": ["xy"],
    "tolerance_xy_um": 1.0,
    "tolerance_z_um": 0.25,
    "settle_ms": 100,
    "autofocus_range_um": 50,
    "live_focus_score": False,
    "enclosure": None,
    "lasers": {},
}
STALLED_S = 5.0
HALT_S = 10.0
LEAST_CONFIDENCE = 0.3
FIELD = ("x_um", "y_um", "z_um", "objective", "channel", "exposure_ms")
Position = tuple[float, ...]


def lacking(what: str) -> Refused:
    hint = "See this unit's Micro-Manager configuration, and the settings in its connection.yaml."
    return Refused("precondition_failed", f"This microscope has no {what}.", hint=hint)


class Axis:
    """The stage or the focus drive. Some report idle while they travel, so the position decides."""

    def __init__(self, core: Any, name: str, tolerance_um: float, settle_ms: float) -> None:
        self.core, self.name = core, name
        self.label = core.getXYStageDevice() if name == "xy" else core.getFocusDevice()
        self.tolerance_um, self.settle_s = tolerance_um, settle_ms / 1000
        self.finished = True

    def position(self) -> Position:
        if not self.label:
            return ()
        at = self.core.getXYPosition(self.label) if self.name == "xy" else [self.core.getPosition(self.label)]
        return tuple(round(each, 3) + 0.0 for each in at)

    def move(self, ctx: Any, target: Position) -> Position:
        if not self.label:
            raise lacking("XY stage" if self.name == "xy" else "focus drive")
        ctx.checkpoint()
        self.finished = False
        (self.core.setXYPosition if self.name == "xy" else self.core.setPosition)(self.label, *target)
        return self.arrive(ctx, target)

    def home(self, ctx: Any) -> None:
        ctx.checkpoint()
        self.finished = False
        self.core.home(self.label)
        self.arrive(ctx, None)

    def arrive(self, ctx: Any, target: Position | None) -> Position:
        def pause() -> float:
            ctx.sleep(0.01)
            time.sleep(0.001)
            return -float(ctx.remaining_s)

        at = self.rest(pause, target)
        self.finished = True
        return at

    def rest(self, pause: Callable[[], float], target: Position | None = None) -> Position:
        """Where it has stood still for the settling time. `pause` waits a moment and tells the time."""
        anchor, since = self.position(), pause()
        while True:
            now, at = pause(), self.position()
            if not at:
                return at
            if self.core.deviceBusy(self.label) or math.dist(at, anchor) > self.tolerance_um / 2:
                anchor, since = at, pause()
            elif now - since >= self.settle_s and math.dist(at, target or at) <= self.tolerance_um:
                return at
            elif now - since >= STALLED_S + self.settle_s:
                message = f"{self.label} came to rest at {list(at)} um, and not at {list(target or ())}."
                raise DeviceFault(
                    message, hint="Look for an obstacle or an end switch.", code="not_confirmed"
                )


class Microscope:
    def __init__(self, setup: Any) -> None:
        self.setup, self.settings = setup, DEFAULTS | setup.settings
        self.homed = False
        self.turned = True
        self.scored: tuple[object, float] | None = None
        self.acting = threading.Lock()

    def open(self) -> None:
        for key in self.settings.keys() - DEFAULTS.keys():
            nearest = get_close_matches(key, DEFAULTS, 1, 0)[0]
            raise ValueError(f"connection.yaml has no setting {key}. Did you mean {nearest}?")
        # Its own log would otherwise grow to 800 MB in the user's folder.
        os.environ.setdefault("PYMM_LOG_FILE", "0")
        self.core = core = self._load()
        self.xy = Axis(core, "xy", self.settings["tolerance_xy_um"], self.settings["settle_ms"])
        self.z = Axis(core, "z", self.settings["tolerance_z_um"], self.settings["settle_ms"])
        self.channels = self.settings["channel_group"] or core.getChannelGroup()
        self.objectives = self.settings["objective_group"]
        if not core.isGroupDefined(self.objectives):
            for turret in core.guessObjectiveDevices()[:1]:
                for label in core.getStateLabels(turret):
                    core.defineConfig(self.objectives, label, turret, "Label", label)
        for group in filter(None, (self.channels, self.objectives)):
            if re.search("[\udc80-\udcff]", "".join(core.getAvailableConfigs(group))):
                raise ValueError(f"A preset of {group!a} is not in UTF-8. Save the .cfg file as that.")
        self.lasers = {int(line): laser for line, laser in self.settings["lasers"].items()}
        self.light = Light(core, self.lasers.values())
        # A worker that crashed may have left one open.
        self.light.close(self.light.laser_shutters())

    def _load(self) -> Any:
        if self.setup.connection.simulated and not self.settings["config"]:
            devices = runpy.run_path(str(Path(__file__).with_name("simulation") / "devices.py"))
            return devices["connect"](
                self.setup.connection.host, self.setup.connection.port, self.setup.report.lost
            )
        from pymmcore_plus import CMMCorePlus

        config, adapters = (
            self.settings[key] and self.setup.lab / Path(self.settings[key]).expanduser()
            for key in ("config", "adapters")
        )
        if not (config and config.is_file()):
            raise ValueError(f"settings.config in connection.yaml must name a .cfg file, and is {config}.")
        core = CMMCorePlus(mm_path=adapters and str(adapters))
        core.loadSystemConfiguration(config)
        if set(core.getLoadedDevices()) == {"Core"}:
            raise ValueError(f"{config} loads no device. It is empty, or is not saved as UTF-8.")
        return core

    def close(self) -> None:
        self.light.close(self.light.laser_shutters())
        self.core.unloadAllDevices()

    def read(self, names: Sequence[str]) -> dict[str, Value]:
        values = {}
        for name in names:
            with suppress(RuntimeError, IndexError, Refused):
                values[name] = getattr(self, f"get_{name}")()
        return values

    def get_x_um(self) -> float:
        return self.xy.position()[0]

    def get_y_um(self) -> float:
        return self.xy.position()[1]

    def get_z_um(self) -> float:
        return self.z.position()[0]

    def get_homed(self) -> bool:
        return self.homed

    def get_settled(self) -> bool:
        return self.xy.finished and self.z.finished and self.turned

    def get_objective(self) -> str | None:
        return self._preset(self.objectives)

    def get_channel(self) -> str | None:
        return self._preset(self.channels)

    def get_exposure_ms(self) -> float:
        return float(self.core.getExposure())

    def get_enclosure_closed(self) -> bool | None:
        if not (switch := self.settings["enclosure"]):
            return None
        return str(self.core.getProperty(switch["device"], switch["property"])) == str(switch["closed"])

    def get_laser_on(self) -> bool:
        return bool(self.light.is_open(self.light.laser_shutters()))

    def get_light_on(self) -> bool:
        return bool(self.light.is_open(self.light.shutters()))

    def get_focus_score(self) -> float | None:
        """A reading lights the sample only where the unit's settings allow that."""
        if self.scored and self.scored[0] == self.read(FIELD):
            return self.scored[1]
        if self.settings["live_focus_score"] and self.acting.acquire(blocking=False):
            try:
                return None if self.light.is_laser(self.core.getShutterDevice()) else self._snap()[1]
            finally:
                self.acting.release()
        return None

    def act(self, name: str, args: Args, ctx: Any) -> Any:
        method = getattr(self, f"do_{name}", None) or getattr(self, f"set_{name}")
        with self.acting:
            ctx.checkpoint()
            try:
                return method(ctx, **args)
            except RuntimeError as error:
                # Micro-Manager raises the same for a lost reply as for a refusal, so make sure of rest.
                self.halt()
                hint = "Check the instrument before you try again."
                if not (self.xy.finished and self.z.finished):
                    self.homed, hint = False, "Its position is in doubt. Invoke home, then move again."
                raise DeviceFault(f"Micro-Manager reports: {error}", hint=hint) from None

    def set_exposure_ms(self, ctx: Any, value: float) -> None:
        self.core.setExposure(value)

    def set_light_on(self, ctx: Any, value: bool) -> None:
        self.light.close(self.light.shutters())

    def set_channel(self, ctx: Any, value: str) -> None:
        preset = self._offered(self.channels, value, "channel", fold=False)
        self._prepare_light(self.channels, preset)
        self._select(self.channels, preset)

    def do_home(self, ctx: Any) -> Result:
        self.homed = False
        for axis in (self.z, self.xy):
            if axis.label and axis.name in self.settings["home_axes"]:
                axis.home(ctx)
            else:
                axis.arrive(ctx, None)
        self.homed = True
        return Result(confirmed_by="signal")

    def do_move_stage_absolute(self, ctx: Any, x_um: float, y_um: float) -> Result:
        x_um, y_um = self.xy.move(ctx, (x_um, y_um))
        return Result({"x_um": x_um, "y_um": y_um}, "readback")

    def do_move_z(self, ctx: Any, z_um: float) -> Result:
        return Result({"z_um": self.z.move(ctx, (z_um,))[0]}, "readback")

    def do_switch_objective(self, ctx: Any, objective: str) -> Result:
        preset = self._offered(self.objectives, objective, "objective", fold=True)
        self._prepare_light(self.objectives, preset)
        self.turned = False
        self._select(self.objectives, preset)
        if (found := self.get_objective()) != preset:
            raise DeviceFault(f"The turret reports {found}, and not {preset}.", code="not_confirmed")
        self.turned = True
        return Result({"objective": preset}, "readback")

    def do_autofocus(self, ctx: Any, range_um: float | None = None) -> Result:
        if not self.z.label:
            raise lacking("focus drive")
        self._require_light_allowed()
        start, reach = self.get_z_um(), range_um or self.settings["autofocus_range_um"]
        lowest, highest = ctx.bounds("move_z.z_um")
        if not lowest <= start <= highest:
            message = f"The focus drive is at {start} um, and a search stays within {lowest} to {highest}."
            raise Refused("precondition_failed", message, hint="Invoke move_z first.")
        low, high = max(lowest, start - reach), min(highest, start + reach)
        scores = self._search(ctx, low, high)
        best = max(scores, key=lambda z: scores[z])
        confidence = round(1 - min(scores.values()) / scores[best], 3) if scores[best] else 0.0
        if confidence < LEAST_CONFIDENCE:
            problem, hint = "The field is blank, or too dim", "Move to the sample, or raise exposure_ms."
        elif best in (min(scores), max(scores)):
            problem, hint = f"It is sharpest at the end, {best:g} um", "Search on from there."
        else:
            (z_um,) = self.z.move(ctx, (best,))
            return Result(
                {"z_um": z_um, "confidence": confidence, "focus_score": self._snap()[1]}, "readback"
            )
        self.z.move(ctx, (start,))
        message = f"No focus was found from {low:g} to {high:g} um. {problem}."
        raise DeviceFault(message, hint=hint, origin="experiment")

    def _search(self, ctx: Any, low: float, high: float) -> dict[float, float]:
        """A sweep of the whole range, then ever finer ones around its best plane."""
        scores: dict[float, float] = {}
        step, planes = (high - low) / 10, np.linspace(low, high, 11).tolist()
        while True:
            for z in (each for each in planes if low <= each <= high):
                ctx.progress(None, f"Frame {len(scores) + 1}, at {z:.1f} um")
                self.z.move(ctx, (z,))
                scores[z] = self._snap()[1]
            best = max(scores, key=lambda z: scores[z])
            if step <= 2 * self.z.tolerance_um or not scores[best]:
                return scores
            step /= 3
            planes = [best + step * each for each in (-2, -1, 1, 2)]

    def do_acquire_image(self, ctx: Any) -> Result:
        self._require_light_allowed()
        for axis in (self.xy, self.z):
            axis.arrive(ctx, None)
        known = self.read(FIELD)
        known["pixel_um"] = self.core.getPixelSizeUm() or None
        frame, score = self._snap()
        frames.write_ome(file := ctx.folder / "frame.ome.tif", frame, known)
        name = f"{self.setup.name}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.ome.tif"
        frame_id = ctx.store(name, file, media_type="image/tiff", preview=frames.preview(frame))
        found = {
            "frame_id": frame_id,
            "width": frame.shape[1],
            "height": frame.shape[0],
            **known,
            "focus_score": score,
            **frames.brightness(frame, self.core.getImageBitDepth()),
        }
        return Result(found, "signal")

    def do_run_laser_exposure(
        self, ctx: Any, wavelength_nm: int, power_mw: float, duration_ms: float
    ) -> Result:
        if (laser := self.lasers.get(wavelength_nm)) is None:
            raise lacking(f"laser of {wavelength_nm} nm")
        core, shutter, power = self.core, laser["shutter"], (laser["device"], laser["property"])
        per_mw, before = laser.get("units_per_mw", 1), core.getProperty(*power)
        try:
            core.setProperty(*power, power_mw * per_mw)
            core.waitForDevice(laser["device"])
            set_mw = float(core.getProperty(*power)) / per_mw
            # Never more than was approved, beyond the rounding of the device's own text.
            if not 0.95 * power_mw <= set_mw <= power_mw + 0.005:
                message = f"The laser took {set_mw:g} mW for {power_mw:g}, so its shutter was not opened."
                raise DeviceFault(message, hint="Choose a power that it can give.", code="not_confirmed")
            open_ms = self._expose(ctx, shutter, duration_ms)
        finally:
            with suppress(RuntimeError):
                if not core.getShutterOpen(shutter):
                    core.setProperty(*power, before)
        return Result({"wavelength_nm": wavelength_nm, "power_mw": set_mw, "open_ms": open_ms}, "readback")

    def _expose(self, ctx: Any, shutter: str, duration_ms: float) -> int:
        ctx.checkpoint()
        try:
            try:
                self.core.setShutterOpen(shutter, True)
                began = ctx.remaining_s
                if not self.core.getShutterOpen(shutter):
                    self.core.waitForDevice(shutter)
                    if not self.core.getShutterOpen(shutter):
                        raise RuntimeError(f"{shutter} does not report that it is open")
                ctx.sleep(max(0, duration_ms / 1000 - (began - ctx.remaining_s)))
            finally:
                self.light.close([shutter])
        except RuntimeError as error:
            raise OutcomeUnknown(f"Nobody knows how much light the sample got: {error}") from None
        return int(1000 * (began - ctx.remaining_s))

    def halt(self) -> None:
        deadline = time.monotonic() + HALT_S

        def pause() -> float:
            time.sleep(0.01)
            if time.monotonic() > deadline:
                raise OutcomeUnknown("The stage or the focus drive is still moving.", origin="device")
            return time.monotonic()

        try:
            self.light.close(self.light.shutters())
        finally:
            for axis in (each for each in (self.z, self.xy) if each.label):
                # Many adapters have no stop. Their position then shows when they have come to rest.
                with suppress(RuntimeError):
                    self.core.stop(axis.label)
        for axis in (self.z, self.xy):
            axis.rest(pause)

    def _laser_is_exposed(self) -> bool:
        return bool(self.light.is_laser(self.core.getShutterDevice()) and not self.get_enclosure_closed())

    def _require_light_allowed(self) -> None:
        if self._laser_is_exposed():
            message = "This channel uses a laser, and the enclosure is not closed."
            raise Refused("interlock_open", message, hint="Close it, or set another channel.")

    def _prepare_light(self, group: str, preset: str) -> None:
        """In an open enclosure no preset lights a laser, or hands an open shutter's state on to one."""
        if not self.lasers or self.get_enclosure_closed():
            return
        settings = {(each[0], each[1]): each[2] for each in self.core.getConfigData(group, preset)}
        if self.light.may_fire(settings):
            message = f"The preset {preset} can switch a laser on, and the enclosure is not closed."
            raise Refused("interlock_open", message, hint="Close it, or choose another preset.")
        self.light.close(self.light.shutters())

    def _snap(self) -> tuple[Any, float]:
        # An autofocus takes many frames, each too short for the interlock to see the laser.
        if self._laser_is_exposed():
            raise DeviceFault("The enclosure was opened, so no further frame was taken.", hint="Close it.")
        field, frame = self.read(FIELD), self.core.snap()
        self.scored = field, (score := frames.sharpness(frame))
        return frame, score

    def _preset(self, group: str) -> str | None:
        if not (group and self.core.isGroupDefined(group)):
            return None
        return self.core.getCurrentConfig(group) or None

    def _offered(self, group: str, name: str, what: str, *, fold: bool) -> str:
        presets: list[str] = list(self.core.getAvailableConfigs(group)) if group else []
        alike = [each for each in presets if fold and each.casefold() == name.casefold()]
        if name in presets or len(alike) == 1:
            return name if name in presets else alike[0]
        hint = f"Valid: {', '.join(presets) or 'none'}."
        raise Refused("invalid_argument", f"This microscope has no {what} {name!r}.", hint=hint)

    def _select(self, group: str, preset: str) -> None:
        self.core.setConfig(group, preset)
        # Not waitForConfig, which hides a timeout.
        for device in {setting[0] for setting in self.core.getConfigData(group, preset)} - {"Core"}:
            self.core.waitForDevice(device)
