"""The sampler, doser and HPLC: what their standard cases cannot show."""

import pytest

from hardware_mcp.assays.solubility.chromatogram import features
from hardware_mcp.assays.solubility.chromatogram_files import read_chromatogram
from hardware_mcp.demo.chemistry import HPLC, SAMPLER, STOCK
from hardware_mcp.sim.solubility import solubility_mg_per_ml
from tests.support.bench import code, eventually
from tests.support.chemistry import SOLID, open_chemistry

pytestmark = pytest.mark.anyio
DOSER = "doser-01"
SLURRY = [
    {"well": "A1", "substance": "acetone", "volume_ul": 2000},
    {"well": "A1", "substance": SOLID, "mass_mg": 150},
]


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with open_chemistry(tmp_path_factory.mktemp("bench"), units=(DOSER, SAMPLER, HPLC)) as bench:
        yield bench


@pytest.fixture
async def bench(shared):
    racks = [
        {"barcode": "R1", "kind": "vial_rack", "slot": f"{SAMPLER}/rack", "wells": SLURRY},
        {"barcode": "R2", "kind": "vial_rack", "slot": f"{DOSER}/pan"},
    ]
    await shared.stock(racks + [each for each in STOCK if each["slot"].startswith(HPLC)])
    shared.simulator(HPLC).change(sensitivity=1.0)
    return shared


def peak(bench, result):
    return features(read_chromatogram(bench.kernel.artifacts.path(result["chromatogram"]))).peak_at(1.2)


async def standard(bench, mg_per_ml):
    return peak(
        bench, await bench.must(HPLC, "inject_standard", substance=SOLID, concentration_mg_per_ml=mg_per_ml)
    )


async def test_a_standard_and_the_dilution_give_back_the_solubility(bench):
    into = {"destination": "ALIQUOTS-1", "destination_well": "A1", "volume_ul": 50}
    dilution = (await bench.must(SAMPLER, "sample", source="R1", source_well="A1", **into))["dilution"]
    found = peak(bench, await bench.must(HPLC, "inject", source="ALIQUOTS-1", source_well="A1"))
    measured = found.area / (await standard(bench, 5)).area * 5 * dilution
    assert measured == pytest.approx(solubility_mg_per_ml(SOLID, "acetone", 22), rel=0.02)


async def test_a_blank_has_no_peak_and_a_strong_standard_a_flat_one(bench):
    assert await standard(bench, 0) is None
    assert "saturated" in (await standard(bench, 20)).flags


async def test_the_detector_drifts_when_and_as_far_as_it_is_told(bench):
    bench.simulator(HPLC).inject("detector_drift", loss=0.19, after=1, over=2)
    areas = [(await standard(bench, 5)).area for _ in range(4)]
    assert [each / areas[0] for each in areas] == pytest.approx([1, 0.9, 0.81, 0.81], rel=0.02)


async def test_books_and_world_have_the_mass_that_was_dosed(bench):
    dose = {"destination": "R2", "destination_well": "A1", "substance": SOLID, "mass_mg": 150}
    mass_mg = (await bench.must(DOSER, "dose", **dose))["mass_mg"]
    booked = (await bench.agent("inventory", labware="R2"))["wells"][0]["contents"][0]["mass_mg"]
    assert booked == bench.world["labware"]["R2"]["wells"]["A1"]["solids_mg"][SOLID] == mass_mg != 150


async def test_a_lost_reply_is_unknown_and_the_sample_is_not_drawn_again(bench):
    sampler = bench.simulator(SAMPLER)
    sampler.inject("garble_reply", to="SAMPLE")
    ends = {"source": "R1", "source_well": "A1", "destination": "R1", "destination_well": "B1"}
    record = await bench.do(SAMPLER, "sample", volume_ul=50, **ends)
    assert code(record) == ("unknown", "not_confirmed")
    assert await bench.uncertain() >= {"R1:A1", "R1:B1"}
    assert sampler.received.count(f"SAMPLE {SAMPLER}/rack A1 {SAMPLER}/rack B1 50.0 200.0") == 1
    assert (await bench.operator("resolve", action_id=record["action_id"], outcome="done"))[
        "state"
    ] == "READY"


async def test_a_stop_ends_a_dose_a_run_and_a_spin(tmp_path):
    work = {
        DOSER: ("dose", "DOSE", {"destination": "V1", "substance": SOLID, "mass_mg": 5000}),
        HPLC: ("inject_standard", "STANDARD", {"substance": SOLID, "concentration_mg_per_ml": 1}),
        "centrifuge-01": ("spin", "SPIN", {"speed_rpm": 1000, "duration_s": 3600}),
    }
    async with open_chemistry(tmp_path, speed=10, units=tuple(work)) as bench:
        await bench.edit("inventory_add", barcode="V1", kind="vial", slot=f"{DOSER}/pan")
        for device, (action, word, args) in work.items():
            begun = await bench.operator.invoke(device, action, args, wait_s=0)
            unit = bench.simulator(device)
            await eventually(
                lambda unit=unit, word=word: any(each.startswith(word) for each in unit.received)
            )
            assert (await bench.agent("stop", device=device))["confirmed"]
            assert (await bench.operator("wait", action_id=begun["action_id"]))["status"] == "cancelled"
        busy = {DOSER: "dosing", HPLC: "running", "centrifuge-01": "spinning"}
        assert [await bench.agent.get(*each) for each in busy.items()] == [False] * 3
        assert await bench.uncertain() == {"V1:A1"}
