"""What the catalog knows of this driver, and which capabilities each kind of instance gets."""

from collections.abc import Iterator
from dataclasses import replace

from hardware_mcp.bridges.labgrid.board import Board
from hardware_mcp.bridges.labgrid.options import STATE_PREFIX, LabgridConnection, LabgridOptions
from hardware_mcp.bridges.labgrid.places import Places
from hardware_mcp.driver.interface import Driver, Setup
from hardware_mcp.model.capabilities import ActionSpec, CapabilitiesFile
from hardware_mcp.model.policy import Action, DevicePolicy
from hardware_mcp.model.protocol import DriverInfo, Mismatch, TypeFiles
from hardware_mcp.model.safety import SafetyFile

_STATE = ActionSpec(
    description="Have the environment's strategy bring the board into this state.",
    group="power",
    timeout_ms=900_000,
)


def _create(setup: Setup) -> Driver:
    is_board = "power" in setup.files.capabilities.properties
    return Board(setup) if is_board else Places(setup)


def _check(files: TypeFiles) -> Iterator[Mismatch]:
    wanted = [("actions", name, "do") for name in files.capabilities.actions]
    for name, spec in files.capabilities.properties.items():
        wanted += [("properties", name, verb) for verb in spec.access.split("_")]
    for section, name, verb in wanted:
        if not any(hasattr(driver, f"{verb}_{name}") for driver in (Board, Places)):
            yield Mismatch("capabilities.yaml", (section, name), f"The labgrid driver cannot {verb} {name}.")


def _tailor(device: DevicePolicy) -> DevicePolicy:
    """An instance with a `place` is that board. One without is the coordinator, and supplies the rest."""
    connection = device.connection
    assert isinstance(connection, LabgridConnection)
    safety = device.type.files.safety
    if not connection.power_off_at_end:
        kept = {name: value for name, value in safety.lease_end.set.items() if name != "power"}
        safety = safety.model_copy(update={"lease_end": safety.lease_end.model_copy(update={"set": kept})})
    states = {STATE_PREFIX + each: Action(STATE_PREFIX + each, _STATE) for each in connection.states}
    card = device.card.model_copy(update={"lease": "required"})
    board = replace(_served_by(Board, device, safety, states), card=card, shared=True)
    if connection.place:
        return board
    own = _served_by(Places, device, SafetyFile(), {})
    kind = replace(own.type, card=own.type.card.model_copy(update={"class_": "board_coordinator"}))
    return replace(own, type=kind, interlocks=(), template=board)


def _served_by(
    driver: type, device: DevicePolicy, safety: SafetyFile, more: dict[str, Action]
) -> DevicePolicy:
    kind = device.type
    properties = {name: spec for name, spec in kind.properties.items() if hasattr(driver, f"get_{name}")}
    actions = {
        n: each for n, each in kind.actions.items() if n in properties or hasattr(driver, f"do_{n}")
    } | more
    specs = {name: each.spec for name, each in actions.items() if isinstance(each.spec, ActionSpec)}
    capabilities = CapabilitiesFile(properties=properties, actions=specs)
    files = replace(kind.files, capabilities=capabilities, safety=safety)
    return replace(device, type=replace(kind, files=files, actions=actions))


INFO = DriverInfo(
    options=LabgridOptions,
    connection=LabgridConnection,
    create=_create,
    check=_check,
    timeout_s=lambda files: 5.0,
    extra="labgrid",
    tailor=_tailor,
)
