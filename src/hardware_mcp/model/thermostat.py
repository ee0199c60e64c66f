"""How a type heats, going by the units that it declares. The name of its class plays no part."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from hardware_mcp.model.capabilities import CapabilitiesFile, ValueSpec
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.units import celsius

HEATING_SWITCHES = ("heater_on", "circulating")


@dataclass(frozen=True)
class Thermostat:
    targets: Mapping[str, ValueSpec]
    """The properties that say which temperature it holds."""
    probes: Mapping[str, ValueSpec]
    """Those that say how hot it is."""
    switch: str | None
    """With none that is known, it is taken to hold its target at all times."""

    @property
    def inputs(self) -> set[str]:
        return {*self.targets, *self.probes, *filter(None, [self.switch])}

    def target_c(self, values: Mapping[str, Scalar | None]) -> float | None:
        """None if it is off, or does not say."""
        is_off = self.switch is not None and values.get(self.switch) is False
        return None if is_off else hottest_c(self.targets, values)


def thermostat_of(declared: CapabilitiesFile) -> Thermostat | None:
    temperatures = _temperatures(declared.properties)
    parameters = [
        each for action in declared.actions.values() for each in _temperatures(action.parameters).values()
    ]
    effects = {name for action in declared.actions.values() for name in action.effects}
    written = {
        name: spec
        for name, spec in temperatures.items()
        if declared.properties[name].access == "get_set" or name in effects
    }
    if not (written or parameters):
        return None
    # Where the type marks its targets, its other settings, such as an alarm's threshold, heat nothing.
    targets = {name: spec for name, spec in written.items() if spec.measured_by or name == "setpoint_c"}
    measured = {"temperature_c", *(spec.measured_by for spec in (*written.values(), *parameters))}
    read = {name: spec for name, spec in temperatures.items() if name not in written}
    probes = {name: spec for name, spec in read.items() if name in measured}
    switch = next((name for name in HEATING_SWITCHES if name in declared.properties), None)
    return Thermostat(targets or written, probes or read, switch)


def hottest_c(specs: Mapping[str, ValueSpec], values: Mapping[str, Scalar | None]) -> float | None:
    """Of those values that are temperatures."""
    numbers = ((values.get(name), spec.unit) for name, spec in specs.items() if spec.numeric and spec.unit)
    found = (celsius(cast(float, value), unit) for value, unit in numbers if value is not None)
    return max((each for each in found if each is not None), default=None)


def _temperatures(specs: Mapping[str, ValueSpec]) -> dict[str, ValueSpec]:
    return {name: spec for name, spec in specs.items() if hottest_c({name: spec}, {name: 0}) is not None}
