"""A unit's limits and the lab's rules, for what one action does in many strokes."""

import pytest

from tests.support.bench import code
from tests.support.pipetting import DILUTION, ONE, open_robots, said, succeeds, transfer, trough

pytestmark = pytest.mark.anyio


async def test_limits_and_rules_bind_every_stroke_of_a_batch(tmp_path):
    limits = "limits: {transfer.volume_ul: {max: 100}, mix.volume_ul: {max: 80}}"
    rules = [
        {"name": "corner", "require": 'args.destination_well != "H12"'},
        {"name": "fumes", "require": 'step.operation != "transfer" || sample.solvent != "chloroform"'},
    ]
    async with open_robots(tmp_path, units={ONE: limits}, rules=rules) as robots:
        await robots.deck(
            ONE, R=trough(), D=trough("dye"), C=trough("chloroform"), P="plate_96", T="tips_300"
        )
        dilution = DILUTION | {"wells": "A1:A2", "factor": 2}
        await succeeds(robots, transfer("R", "P", "A3:D3", 50, multi_dispense=True), dilution)
        assert max(float(line.split()[3]) for line in robots.sent("aspirate")) == 100
        assert robots.sent("mix") == ["mix deck4 A2 80.0 3"]
        assert code(await robots.do(ONE, "remove", source="R", volume_ul=300)) == (
            "refused",
            "limit_exceeded",
        )
        assert "corner" in said(await robots.check(transfer("R", "P", "G12:H12", 50)))[0]
        assert "fumes" in said(await robots.check(dilution | {"wells": "B1:B2", "source": "C"}))[0]
