"""Micro-Manager devices, in Python, for the microscope in simulator.py. They run in the driver's worker."""

import json
import math
import socket
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from pymmcore_plus.experimental import unicore

from hardware_mcp.driver import LinkError

SIDE = 512
SENSOR_PIXEL_UM = 6.5
BEAD_SPACING_UM, BEAD_RADIUS_UM = 14.0, 0.25
OBJECTIVES = ("10x", "20x", "40x", "100x")
BRIGHTNESS = {"DAPI": 0.6, "FITC": 1.0, "TRITC": 0.8}


class Wire:
    def __init__(self, host: str, port: int, lost: Any) -> None:
        self._file = socket.create_connection((host, port), timeout=10).makefile("rw", encoding="ascii")
        self._lock, self._lost = threading.Lock(), lost

    def __call__(self, line: str) -> Any:
        try:
            with self._lock:
                print(line, file=self._file, flush=True)
                answer = json.loads(self._file.readline())
        except (OSError, ValueError):
            self._lost("The simulated microscope does not answer.")
            raise LinkError("The simulated microscope does not answer.", lost=True) from None
        if isinstance(answer, dict) and "error" in answer:
            raise RuntimeError(answer["error"])
        return answer


def draw(scene: dict[str, Any]) -> Any:
    """Each square of the slide has one bead, always in the same place. Defocus spreads its light."""
    power = int(scene["objective"][:-1])
    pixel_um = SENSOR_PIXEL_UM / power
    light = np.full((SIDE, SIDE), 2.0, np.float32)
    if scene["sample"] == "beads":
        count = math.ceil(SIDE * pixel_um / BEAD_SPACING_UM / 2) + 2
        across, down = (
            np.arange(-count, count + 1) + scene[axis] // BEAD_SPACING_UM for axis in ("x_um", "y_um")
        )
        column, row = (each.ravel() for each in np.meshgrid(across, down))
        dx, dy, glow = (np.sin(column * 12.99 + row * 78.23 + seed) * 43758.55 % 1 for seed in range(3))
        sharp = math.hypot(1.0, BEAD_RADIUS_UM / pixel_um)
        blur = math.hypot(sharp, 0.25 * math.sqrt(power / 10) * scene["defocus_um"])

        def profiles(cells: Any, centre_um: float) -> Any:
            at = (cells * BEAD_SPACING_UM - centre_um) / pixel_um + SIDE / 2
            away = (np.arange(SIDE, dtype=np.float32) - at[:, None].astype(np.float32)) / blur
            # Cut off, since arithmetic on the tiniest floats is slow.
            return np.exp(-0.5 * np.minimum(away * away, 40))

        peaks = 400 * BRIGHTNESS[scene["channel"]] * (0.2 + glow**3) * (sharp / blur) ** 2
        light += (profiles(row + dy, scene["y_um"]).T * peaks.astype(np.float32)) @ profiles(
            column + dx, scene["x_um"]
        )
    photons = light * scene["exposure_ms"]
    noise = np.random.default_rng(scene["frames"]).standard_normal(photons.shape, np.float32)
    return np.clip(100 + photons + noise * np.sqrt(photons + 4), 0, 65535)


class Part:
    def __init__(self, ask: Wire, name: str = "") -> None:
        super().__init__()
        self.ask, self.part = ask, name


class Drive(Part):
    def busy(self) -> bool:
        return bool(self.ask(f"BUSY? {self.part}"))

    def stop(self) -> None:
        self.ask(f"STOP {self.part}")

    def home(self) -> None:
        self.ask("HOME" if self.part == "xy" else "Z 0")

    def set_origin(self) -> None:
        raise RuntimeError("Unsupported device command")

    set_origin_x = set_origin_y = set_origin


class Stage(Drive, unicore.XYStageDevice):
    def set_position_um(self, x: float, y: float) -> None:
        self.ask(f"XY {x} {y}")

    def get_position_um(self) -> tuple[float, float]:
        return self.ask("GET? x_um"), self.ask("GET? y_um")


class Focus(Drive, unicore.StageDevice):
    def set_position_um(self, val: float) -> None:
        self.ask(f"Z {val}")

    def get_position_um(self) -> float:
        return float(self.ask("GET? z_um"))


class Wheel(unicore.StateDevice):
    def __init__(self, ask: Wire, name: str, labels: tuple[str, ...]) -> None:
        super().__init__(dict(enumerate(labels)))
        self.ask, self.part, self.labels = ask, name, labels

    def get_state(self) -> int:
        return self.labels.index(self.ask(f"GET? {self.part}"))

    def set_state(self, position: int) -> None:
        self.ask(f"{self.part.upper()} {self.labels[position]}")

    def busy(self) -> bool:
        return self.part == "objective" and bool(self.ask("BUSY? objective"))


class Camera(Part, unicore.SimpleCameraDevice):
    def get_exposure(self) -> float:
        return float(self.ask("GET? exposure_ms"))

    def set_exposure(self, exposure: float) -> None:
        self.ask(f"EXPOSURE {exposure}")

    def sensor_shape(self) -> tuple[int, int]:
        return SIDE, SIDE

    def dtype(self) -> Any:
        return np.uint16

    def snap(self, buffer: Any) -> Mapping[str, Any]:
        buffer[:] = draw(self.ask("SNAP"))
        return {}


class Laser(Part, unicore.ShutterDevice):
    def initialize(self) -> None:
        self.register_property(
            "Power",
            getter=lambda _: self.ask("GET? power_mw")[self.part],
            setter=lambda _, power_mw: self.ask(f"POWER {self.part} {power_mw}"),
            property_type=float,
        )

    def get_open(self) -> bool:
        return self.part in self.ask("GET? lasers_on")

    def set_open(self, open: bool) -> None:
        self.ask(f"LASER {self.part} {'ON' if open else 'OFF'}")


class Enclosure(Part, unicore.GenericDevice):
    def initialize(self) -> None:
        self.register_property("Closed", getter=lambda _: str(int(self.ask("GET? enclosure_closed"))))


class Core(unicore.UniMMCore):
    def getPixelSizeUm(self, cached: bool = False) -> float:
        """Pixel size presets cannot name a Python device."""
        return SENSOR_PIXEL_UM / int(self.getStateLabel("Objective")[:-1])


def connect(host: str, port: int, lost: Any) -> Core:
    ask, core = Wire(host, port, lost), Core()
    wheels = {"Objective": OBJECTIVES, "Channel": tuple(BRIGHTNESS)}
    devices: dict[str, unicore.Device] = {
        "XY": Stage(ask, "xy"),
        "Z": Focus(ask, "z"),
        "Camera": Camera(ask),
        "Enclosure": Enclosure(ask),
        **{name: Wheel(ask, name.lower(), labels) for name, labels in wheels.items()},
        **{f"Laser{line}": Laser(ask, line) for line in ask("GET? power_mw")},
    }
    for label, device in devices.items():
        core.loadPyDevice(label, device)
        core.initializeDevice(label)
    core.setXYStageDevice("XY")
    core.setFocusDevice("Z")
    core.setCameraDevice("Camera")
    for name, labels in wheels.items():
        for label in labels:
            core.defineConfig(name, label, name, "Label", label)
    core.setChannelGroup("Channel")
    return core
