"""The shutters of a Micro-Manager configuration, and which of them let a laser's light out."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

Setting = tuple[str, str]
"""A device, and one of its properties."""
OFF = ("off", "closed", "false")


def is_off(value: str) -> bool:
    try:
        return float(value) == 0
    except ValueError:
        return value.casefold() in OFF


class Light:
    def __init__(self, core: Any, lasers: Iterable[Mapping[str, Any]]) -> None:
        from pymmcore_plus import DeviceType

        self._core, self._lasers = core, list(lasers)
        self._shutters = set(core.getLoadedDevicesOfType(DeviceType.Shutter))
        self._devices = set(core.getLoadedDevices()) - {"Core"}
        for kind in (DeviceType.Serial, DeviceType.Hub):
            self._devices -= set(core.getLoadedDevicesOfType(kind))
        # A Multi Shutter, a DA Shutter and their like offer the devices that they can work as choices.
        self._wiring = {
            (device, name)
            for device in self._devices
            for name in core.getDevicePropertyNames(device)
            if (self._devices - {device}) & set(core.getAllowedPropertyValues(device, name))
        }

    def shutters(self) -> list[str]:
        """The lasers' first. One that only passes commands on, and to nothing, cannot be asked."""
        relays = {device for device, _ in self._wiring}
        others = (each for each in self._shutters if each not in relays or self._behind([each], {}) != {each})
        return list(dict.fromkeys([*(laser["shutter"] for laser in self._lasers), *sorted(others)]))

    def laser_shutters(self) -> list[str]:
        return [each for each in self.shutters() if self.is_laser(each)]

    def is_laser(self, device: str, planned: Mapping[Setting, str] | None = None) -> bool:
        """Whether it is part of a laser or works one, now or with the `planned` settings."""
        parts = (laser[key] for laser in self._lasers for key in ("shutter", "device"))
        return bool(self._behind([device], planned or {}) & self._behind(parts, planned or {}))

    def may_fire(self, preset: Mapping[Setting, str]) -> bool:
        """Whether a preset could light a laser by itself. What an adapter's property means is not known."""
        powers = {(laser["device"], laser["property"]) for laser in self._lasers}
        touched = {
            setting[0]
            for setting, value in preset.items()
            if setting not in self._wiring | powers and not is_off(value)
        }
        # Micro-Manager opens a newly chosen shutter if the last one was open.
        if touched & self._shutters and ("Core", "Shutter") in preset:
            touched.add(preset["Core", "Shutter"])
        return any(self.is_laser(each, preset) for each in touched)

    def is_open(self, shutters: list[str]) -> bool:
        return any(self._core.getShutterOpen(each) for each in shutters)

    def close(self, shutters: list[str]) -> None:
        """One shutter that fails does not keep the others open."""
        for shutter in shutters:
            with suppress(RuntimeError):
                self._core.setShutterOpen(shutter, False)
        for shutter in shutters:
            self._core.waitForDevice(shutter)
            if self._core.getShutterOpen(shutter):
                raise RuntimeError(f"{shutter} is still open.")

    def _behind(self, devices: Iterable[str], planned: Mapping[Setting, str]) -> set[str]:
        """These devices, and all that they work."""
        found: set[str] = set()
        new = set(devices)
        while new:
            found |= new
            wires = [each for each in self._wiring if each[0] in new]
            ends = {self._core.getProperty(*each) for each in wires} | {planned.get(each) for each in wires}
            new = (self._devices & ends) - found
        return found
