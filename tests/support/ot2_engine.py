"""Runs under Opentrons' own Python: gives an OT-2's HTTP commands to their protocol engine, with no hardware.

Reads the commands as JSON. Prints each one's error, and where the engine then has the first channel.
"""

import asyncio
import json
import sys

from opentrons.hardware_control import API
from opentrons.protocol_engine import Config, DeckType
from opentrons.protocol_engine.commands import CommandCreateAdapter
from opentrons.protocol_engine.create_protocol_engine import create_protocol_engine
from opentrons.protocol_engine.error_recovery_policy import never_recover
from opentrons_shared_data.labware.labware_definition import labware_definition_type_adapter


async def main():
    virtual = dict.fromkeys(("use_virtual_pipettes", "use_virtual_modules", "use_virtual_gripper"), True)
    config = Config("OT-2 Standard", DeckType.OT2_STANDARD, use_simulated_deck_config=True, **virtual)
    engine = await create_protocol_engine(await API.build_hardware_simulator(), config, never_recover)

    async def queued():
        while command_id := await engine._state_store.wait_for(
            engine.state_view.commands.get_next_to_execute
        ):
            yield command_id

    engine.set_and_start_queue_worker(queued)
    answers, rack = [], {}
    for params in json.load(sys.stdin):
        name = params.pop("do")
        if name == "define":
            uri = engine.add_labware_definition(labware_definition_type_adapter.validate_python(params))
            rack = dict(zip(("namespace", "loadName", "version"), uri.split("/"), strict=True))
            continue
        params |= {"loadPipette": {"pipetteId": params.get("mount")}, "loadLabware": rack}.get(name, {})
        request = CommandCreateAdapter.validate_python(
            {"commandType": name, "params": params, "intent": "setup"}
        )
        done = await engine.add_and_execute_command(request)
        position = getattr(done.result, "position", None)
        answers.append(
            {"do": name, "error": done.error and done.error.detail, "at": position and position.model_dump()}
        )
    print(json.dumps(answers))


asyncio.run(main())
