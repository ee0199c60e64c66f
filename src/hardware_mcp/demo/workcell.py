"""A sealed plate goes from the hotel through peeler, pipettor, reader and microscope, and back."""

import uuid
from collections.abc import Callable

from hardware_mcp.client.lab import Lab
from hardware_mcp.client.result_types import ActionRecord, AsyncTypedCall
from hardware_mcp.demo.client import Agent, expect, refusal_in

ARM, PEELER, PIPETTOR, READER, SCOPE = "arm-01", "peeler-01", "pipettor-01", "reader-01", "scope-01"
PLATE, DYE = "ASSAY-1", "DYE-1"
WELLS = ("A1", "B1", "C1")
STOCK: list[dict[str, object]] = [
    {"barcode": "PLATE-0", "kind": "plate_96", "slot": f"{PEELER}/nest", "seal": "standard"},
    {
        "barcode": PLATE,
        "kind": "plate_96",
        "slot": "hotel/1",
        "seal": "adhesive_foil",
        "wells": [
            {"well": well, "volume_ul": 100, "substance": "buffer", "sample": f"S{number}"}
            for number, well in enumerate(WELLS, 1)
        ],
    },
    {
        "barcode": DYE,
        "kind": "reservoir",
        "slot": f"{PIPETTOR}/deck3",
        "wells": [{"volume_ul": 20_000, "substance": "tartrazine", "lot": "T-17"}],
    },
    {"barcode": "TIPS-1", "kind": "tips_300", "slot": f"{PIPETTOR}/deck4"},
]
TAPE = {"name": f"{PEELER}/tape", "count": 500}


def stock(operator: Lab) -> None:
    """What the demo lab starts with."""
    for labware in STOCK:
        operator.call("inventory_add", **labware)
    operator.call("inventory_stock", **TAPE)


async def walk(agent: Agent) -> None:
    agent.tell("heading", "Take a sealed plate through the workcell")
    await journey(agent.call, agent.says)


async def journey(call: AsyncTypedCall, say: Callable[[str], None] = lambda text: None) -> dict[str, object]:
    """Gives the reader's and the microscope's results. Raises LabError at the first step that goes wrong."""

    async def invoke(device: str, action: str, args: object) -> ActionRecord:
        action_id = f"{action}-{uuid.uuid4().hex[:8]}"
        return await call("invoke", device=device, action=action, args=args, action_id=action_id)

    async def do(device: str, action: str, /, **args: object) -> ActionRecord:
        return expect(await invoke(device, action, args))

    async def carry(slot: str) -> None:
        await do(ARM, "transfer", source=PLATE, destination=slot)

    async def refused(device: str, action: str, /, **args: object) -> None:
        say(f"refused: {refusal_in(await invoke(device, action, args))['message']}")

    await do(ARM, "home")
    await refused(ARM, "transfer", source=PLATE, destination=f"{PEELER}/nest")
    await do(ARM, "transfer", source=f"{PEELER}/nest", destination="hotel/2")
    await carry(f"{PEELER}/nest")
    await refused(PEELER, "peel", seal_type="standard")
    await do(PEELER, "peel", seal_type="adhesive_foil")

    await carry(f"{PIPETTOR}/deck1")
    await do(PIPETTOR, "initialise")
    await do(PIPETTOR, "transfer", source=DYE, destination=PLATE, destination_well="A1:B1", volume_ul=50)
    await do(PIPETTOR, "transfer", source=DYE, destination=PLATE, destination_well="B1", volume_ul="0.05 mL")

    await do(READER, "open_tray")
    await carry(f"{READER}/tray")
    reading = (await do(READER, "read_absorbance", wavelength_nm=427))["result"]
    if "values" in reading:
        say(", ".join(f"{well} = {reading['values'][well]:.2f} OD" for well in WELLS))

    await do(SCOPE, "home")
    await carry(f"{SCOPE}/stage")
    image = (await do(SCOPE, "acquire_image"))["result"]
    await carry("hotel/1")
    for well in (await call("inventory", labware=PLATE))["wells"]:
        shares = " and ".join(f"{each['volume_ul']:g} uL of {each['substance']}" for each in well["contents"])
        say(f"{well['well']} ({well['sample']}) holds {shares}")
    return {"reading": reading, "image": image}
