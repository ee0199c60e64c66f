"""`driver: screen`: a vendor's desktop program or a front panel, read by OCR and worked by clicks."""

from dataclasses import replace

from hardware_mcp.bridges.manual.check import tasks
from hardware_mcp.bridges.mapping.check import bridge_info, fault_inputs
from hardware_mcp.bridges.screen.check import check_section
from hardware_mcp.bridges.screen.options import GESTURE, LOOK, ScreenConnection, ScreenOptions
from hardware_mcp.driver import Driver, Setup
from hardware_mcp.model.capabilities import ActionSpec, Parameter
from hardware_mcp.model.policy import Action, DevicePolicy


def _create(setup: Setup) -> Driver:
    from hardware_mcp.bridges.screen.driver import ScreenDriver

    return ScreenDriver(setup)


def _for_learning() -> dict[str, ActionSpec]:
    def text(description: str) -> Parameter:
        return Parameter(type="string", optional=True, description=description)

    offset = Parameter(type="integer", default=0, description="Pixels from the middle of that text.")
    return {
        LOOK: ActionSpec(
            description="Keep a picture of the window, and list the texts in it.",
            timeout_ms=600_000,
            reversible=True,
        ),
        GESTURE: ActionSpec(
            description="One click, text or key in the window. Give one of click, type and key.",
            parameters={
                "click": text("A text that the window shows exactly once."),
                "dx": offset,
                "dy": offset,
                "type": text("What to type."),
                "key": text("Such as enter, tab, escape or ctrl+a."),
            },
            side_effects="Whatever the program does with it. No limit or precondition of the type applies.",
            category="shell",
            require_operator=True,
            timeout_ms=600_000,
        ),
    }


def _tailor(device: DevicePolicy) -> DevicePolicy:
    connection, kind = device.connection, device.type
    assert isinstance(connection, ScreenConnection)
    added = _for_learning() if connection.learning else {}
    if not (added or connection.by_camera):
        return device
    files = kind.files
    capabilities = files.capabilities.model_copy(update={"actions": files.capabilities.actions | added})
    e_stop = files.safety.e_stop.model_copy(update={"remote": kind.remote_stop and not connection.by_camera})
    files = replace(
        files, capabilities=capabilities, safety=files.safety.model_copy(update={"e_stop": e_stop})
    )
    actions = {**kind.actions, **{name: Action(name, spec) for name, spec in added.items()}}
    return replace(device, type=replace(kind, files=files, actions=actions))


INFO = bridge_info(
    ScreenOptions,
    ScreenConnection,
    _create,
    check_section,
    extra="screen",
    tailor=_tailor,
    tasks=tasks,
    fault_inputs=fault_inputs,
    caveat="This instrument is read from a picture of its screen, by OCR. Success means that it showed "
    "there, and a program that has frozen goes on showing its last state. A remote stop is a click: it takes "
    "seconds, and fails while a dialog is open or the screen is locked. Each action keeps a picture from "
    "before and after.",
)
