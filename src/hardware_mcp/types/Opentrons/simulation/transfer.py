"""An example protocol for a Flex: 100 µL from a reservoir into one well."""

from typing import Any

requirements = {"robotType": "Flex", "apiLevel": "2.20"}


def run(protocol: Any) -> None:
    tips = protocol.load_labware("opentrons_flex_96_tiprack_200ul", "D1")
    reservoir = protocol.load_labware("nest_12_reservoir_15ml", "D2")
    plate = protocol.load_labware("corning_96_wellplate_360ul_flat", "D3")
    protocol.load_trash_bin("A3")
    pipette = protocol.load_instrument("flex_1channel_1000", "left", tip_racks=[tips])
    pipette.pick_up_tip()
    pipette.aspirate(100, reservoir["A1"])
    pipette.dispense(100, plate["A1"])
    pipette.drop_tip()
