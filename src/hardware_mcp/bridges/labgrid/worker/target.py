"""A place as a labgrid target: the environment's drivers where it has them, else those for its resources."""

import os
import subprocess
from enum import Enum
from typing import Any

from labgrid import Environment, Target, target_factory
from labgrid.exceptions import NoDriverFoundError
from labgrid.remote.client import find_role_by_place
from labgrid.resource.remote import RemotePlace
from labgrid.strategy import GraphStrategy

# For each job: what the environment's driver would be, and the drivers that are tried without one.
_DRIVERS = {
    "power": (
        "PowerProtocol",
        "NetworkPowerDriver USBPowerDriver SiSPMPowerDriver PDUDaemonDriver "
        "TasmotaPowerDriver YKUSHPowerDriver",
    ),
    "io": (
        "DigitalOutputProtocol",
        "WaveShareModbusCoilDriver ModbusCoilDriver Eth008DigitalOutputDriver OneWirePIODriver "
        "HttpDigitalOutputDriver DeditecRelaisDriver GpioDigitalOutputDriver "
        "LXAIOBusPIODriver HIDRelayDriver",
    ),
    "sd_mux": (None, "USBSDMuxDriver USBSDWireDriver USBSDWire3Driver"),
    "usb_mux": (None, "LXAUSBMuxDriver"),
    "console": ("ConsoleProtocol", "SerialDriver"),
    "ssh": (None, "SSHDriver"),
    "strategy": ("Strategy", ""),
    "dfu": (None, "DFUDriver"),
    "fastboot": (None, "AndroidFastbootDriver"),
    "bootstrap": ("BootstrapProtocol", "IMXUSBDriver MXSUSBDriver RKUSBDriver"),
    "usb_storage": (None, "USBStorageDriver"),
    "script": (None, "FlashScriptDriver"),
}


class Unable(Exception):
    """Nothing has been done."""


def reason(error: BaseException) -> str:
    if isinstance(error, subprocess.CalledProcessError):
        last = (error.output or b"").decode(errors="replace").strip().splitlines()[-1:]
        return f"Its program exited with {error.returncode}: {''.join(last)[:500]}"
    text = str(getattr(error, "msg", None) or error).strip().partition("\n")[0][:1000]
    cause = f" {reason(error.__cause__)}" if error.__cause__ else ""
    return text if isinstance(error, Unable) else f"{type(error).__name__}: {text}{cause}"


class Place:
    def __init__(self, place: str, environment: str | None, role: str | None) -> None:
        self._name, self._found = place, dict[tuple[str, str | None], Any]()
        env = Environment(environment) if environment else None
        if env:
            env.config.set_option("coordinator_address", os.environ["LG_COORDINATOR"])
            role = role or find_role_by_place(env.config.get_targets(), place)
        if env and role:
            config = env.config.get_targets().get(role)
            if not config or find_role_by_place({role: config}, place) is None:
                raise Unable(f"{environment} has no target {role} whose RemotePlace is {place}.")
            self.target = env.get_target(role)
        else:
            self.target = Target(place, env=env)
            RemotePlace(self.target, name=place)

    def driver(self, job: str, name: str | None = None) -> Any:
        """Not activated."""
        if (job, name) not in self._found:
            self._found[job, name] = self._configured(job, name) or self._made(job, name)
        return self._found[job, name]

    def active(self, job: str, name: str | None = None) -> Any:
        driver = self.driver(job, name)
        try:
            self.target.activate(driver)
        except Exception as error:
            raise Unable(f"The {job} of {self._name} cannot be used. {reason(error)}") from None
        return driver

    def _configured(self, job: str, name: str | None) -> Any:
        protocol, classes = _DRIVERS[job]
        for wanted in [protocol] if protocol else classes.split():
            try:
                return self.target.get_driver(wanted, name=name, activate=False)
            except NoDriverFoundError as error:
                if "multiple" in error.msg:
                    raise Unable(f"{error.msg}. Give a name, or call one of them default.") from None
        return None

    def _made(self, job: str, name: str | None) -> Any:
        fitting: dict[Any, tuple[Any, str]] = {}
        for cls in map(target_factory.class_from_string, _DRIVERS[job][1].split()):
            ((key, accepted),) = cls.bindings.items()
            accepted = accepted if isinstance(accepted, set) else [accepted]
            kinds = {getattr(each, "__name__", each) for each in accepted}
            for resource in self.target.resources:
                is_accepted = any(each.__name__ in kinds for each in type(resource).__mro__)
                if is_accepted and name in (None, resource.name):
                    fitting.setdefault(resource, (cls, key))
        chosen = [each for each in fitting if each.name == "default"] or list(fitting)
        if job == "strategy":
            raise Unable(f"{self._name} has no environment with a strategy.")
        if not chosen:
            raise Unable(f"{self._name} has no resource for {job}{f' named {name}' if name else ''}.")
        if len(chosen) > 1:
            names = ", ".join(each.name for each in chosen)
            raise Unable(
                f"{self._name} has several resources for {job}: {names}. Give a name, or rename one default."
            )
        cls, key = fitting[chosen[0]]
        if bound := next((each for each in chosen[0].clients if isinstance(each, cls)), None):
            return bound
        self.target.set_binding_map({key: chosen[0].name})
        return cls(self.target, name=chosen[0].name)


def require_state(strategy: Any, state: str) -> None:
    """A strategy is a graph, or has a `status` from an enum. One of another kind judges the name itself."""
    if isinstance(strategy, GraphStrategy):
        known = list(strategy.states)
    elif isinstance(status := getattr(strategy, "status", None), Enum):
        known = [name for name in type(status).__members__ if name != "unknown"]
    else:
        return
    if state not in known:
        raise Unable(f"The strategy has no state {state}. It has: {', '.join(known)}.")


def forget_state(strategy: Any) -> None:
    """Or it would skip the state in which it believes the board to be, and refuse all after one failure."""
    strategy.broken = None
    if isinstance(strategy, GraphStrategy):
        strategy.invalidate()
    elif isinstance(status := getattr(strategy, "status", None), Enum):
        strategy.status = type(status).__members__.get("unknown", status)
