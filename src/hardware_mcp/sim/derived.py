"""The stand-in for a type with no simulator: it holds values, and an action applies its `effects`."""

from collections.abc import Mapping, Sequence
from typing import Any

from hardware_mcp.driver.interface import Args, Context, Result, Value
from hardware_mcp.model.capabilities import ActionSpec
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.model.policy import DevicePolicy
from hardware_mcp.model.schema import Scalar
from hardware_mcp.sim.initial import initial_values
from hardware_mcp.sim.simulator import Simulator


class DerivedSimulator(Simulator):
    """It has no wire, so it is its own driver, and `received` holds the names of the actions."""

    def __init__(self, device: DevicePolicy, clock: Clock) -> None:
        super().__init__(device.name, device.card.serial, clock)
        self._actions = device.type.actions
        self._values = initial_values(device)
        # The settings may be meant for a simulator whose extra is missing.
        self._values |= {k: v for k, v in device.connection.simulator.items() if k in self._values}

    async def start(self) -> Mapping[str, Any]:
        return {}

    @property
    def state(self) -> dict[str, Scalar]:
        return dict(self._values)

    def change(self, /, **state: Any) -> None:
        for key in state.keys() - self._values.keys():
            message = f"The twin has no property named {quoted(key)}."
            raise Refused("not_found", message, hint=suggest(key, self._values))
        self._values.update(state)

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        return {name: self._values[name] for name in names}

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        self.received.append(name)
        spec = self._actions[name].spec
        await self.clock.sleep((spec.duration_ms or 0) / 1000)
        for key, value in (spec.effects if isinstance(spec, ActionSpec) else {name: "args.value"}).items():
            if isinstance(value, str) and value.startswith("args."):
                self._values[key] = args.get(value.removeprefix("args."), self._values[key])
            else:
                self._values[key] = value
        # A target is reached at once, or a rehearsal would wait for it in vain.
        if not isinstance(spec, ActionSpec) and spec.measured_by and spec.measured_by in self._values:
            self._values[spec.measured_by] = args["value"]
        return Result({"derived": True})

    async def open(self) -> None:
        """There is no link to open."""

    async def halt(self) -> None:
        """Cancelling `act` has already kept its effects from happening."""

    async def feed(self) -> None:
        """There is no watchdog to starve."""

    async def close(self) -> None:
        """The values stay, as an instrument's would."""
