"""Whatever is pipetted and whatever fails, nothing is made or lost, and the inventory is the world."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardware_mcp.model.inventory import Labware
from hardware_mcp.model.pipettes import Move, Pipette
from hardware_mcp.model.shipped_labware import shipped_kinds
from hardware_mcp.safety.strokes import plan_strokes
from hardware_mcp.safety.tips import TipSupply
from hardware_mcp.safety.wells import as_blocks, wells_in
from tests.support.pipetting import HEAD, ONE, TWO, block, open_robots, samples, trough

pytestmark = pytest.mark.anyio
ROWS = "ABCDEFGH"
WELLS = st.sampled_from(block("ABCD", 2))


def amounts(robots):
    """Of each liquid, and of the solute in it, in all wells and tips."""
    state, total = robots.kernel.inventory.state, Counter()
    for well in [*(well for _, well in state.all("well")), *(tip.load for _, tip in state.all("tip"))]:
        assert float(well.volume_ul) == pytest.approx(sum(each.volume_ul for each in well.contents))
        for each in well.contents:
            total.update({each.substance: each.volume_ul, f"{each.substance} in {each.unit}": each.amount})
    return total


def some_transfer(chance, device):
    height, width = (
        (8, chance.choice([1, 2, 12])) if device == HEAD else (chance.randint(1, 8), chance.randint(1, 2))
    )

    def wells(barcode):
        if barcode == "R":
            return "A1"
        step = 2 if barcode == "Q" else 1
        row, column = chance.randint(0, 8 - height) * step, chance.randint(0, min(2, 12 - width)) * step
        last = "ABCDEFGHIJKLMNOP"[row + (height - 1) * step] + str(column + (width - 1) * step + 1)
        return f"{'ABCDEFGHIJKLMNOP'[row]}{column + 1}:{last}/{step}"

    source, destination = chance.choice("RRSSP"), chance.choice("PPQSR")
    args = {"source": source, "source_well": wells(source), "destination": destination}
    args |= {"destination_well": wells(destination), "volume_ul": chance.choice([2.5, 7.3, 20, 33.3])}
    options = [
        {},
        {"new_tip": "once"},
        {"new_tip": "per_source"},
        {"multi_dispense": True},
        {"mix_after_ul": 6},
    ]
    return args | chance.choice(options)


@pytest.mark.parametrize("seed", range(2))
async def test_amounts_are_conserved_and_the_books_are_the_world_after_any_faults(tmp_path, seed):
    chance, ends = random.Random(seed), Counter()
    async with open_robots(tmp_path) as robots:
        for device in (ONE, TWO, HEAD):
            labware = {"R": trough(concentration="3 mM"), "S": samples(block(ROWS, 12)), "P": "plate_96"}
            racks = dict.fromkeys("TUV", "tips_300") | {"W": "tips_20"}
            await robots.deck(device, **labware, Q="plate_384", **racks)
            for _ in range(12):
                before, fault = amounts(robots), chance.choice([None, None, "clog", "jam"])
                if fault:
                    robots.simulator(device).inject(fault, after=chance.randint(0, 2))
                record = await robots.do(device, "transfer", **some_transfer(chance, device))
                ends[record["status"], bool(await robots.uncertain())] += 1
                assert amounts(robots) == pytest.approx(before)
                assert robots.mismatches() == []
                # As an operator would, who takes off the tips and books what the wells are found to hold.
                for name in await robots.uncertain():
                    barcode, _, well = name.partition(":")
                    if well:
                        held = robots.world["labware"][barcode]["wells"].get(
                            well, {"liquids_ul": {"none": 0}}
                        )
                        found = [
                            {"well": well, "substance": s, "volume_ul": v}
                            for s, v in held["liquids_ul"].items()
                        ]
                        await robots.edit("inventory_set", barcode=barcode, wells=found)
                await robots.operator("inventory_stock", name=f"{device}/tip", count=0)
    assert min(ends["succeeded", False], ends["failed", False], ends["failed", True]) >= 2, ends


def mixed(strokes):
    """What each well holds afterwards. All channels draw before any dispenses."""
    held = {well: Counter({well: 1000.0}) for well in block("ABCD", 2)}
    for moves in strokes:
        drawn = []
        for move in moves:
            source = held[move.source_well]
            share = move.volume_ul / source.total()
            drawn.append({name: volume * share for name, volume in source.items()})
            source.subtract(drawn[-1])
        for move, liquid in zip(moves, drawn, strict=True):
            held[move.destination_well].update(liquid)
    return {(well, name): volume for well, each in held.items() for name, volume in each.items()}


@given(st.lists(st.tuples(WELLS, WELLS), max_size=30))
def test_strokes_leave_the_wells_as_the_moves_would_one_after_another(pairs):
    kinds, moves = shipped_kinds(), [Move("P", start, "P", end, 20) for start, end in pairs]
    supply = TipSupply(
        {1: Pipette(channels=8, min_ul=1, max_ul=300)}, [(Labware("T", "tips_300"), kinds["tips_300"])]
    )
    strokes = plan_strokes(moves, lambda _: kinds["plate_96"], supply, "always", False)
    assert mixed(each.moves for each in strokes) == pytest.approx(mixed([move] for move in moves))


@given(st.lists(WELLS, min_size=1) | st.just(block("ABCD", 2)))
def test_wells_written_as_blocks_are_read_back_the_same(wells):
    assert wells_in("wells", as_blocks(wells)) == wells
