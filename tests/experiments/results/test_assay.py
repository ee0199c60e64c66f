"""Replays of made-up injections: what the loop's one real screen does not meet."""

from dataclasses import replace

import numpy as np
import pytest

from hardware_mcp.analysis.sweeps import SweepAnalysis
from hardware_mcp.assays.solubility import concentrations
from hardware_mcp.assays.solubility.chromatogram import Chromatogram, Features
from hardware_mcp.assays.solubility.findings import screen_findings
from hardware_mcp.assays.solubility.injections import Aliquot, Injection
from hardware_mcp.catalog import check
from hardware_mcp.model.actions import Artifact
from hardware_mcp.plugin import MAX_STEPS, CompiledSample, CompiledStep, EndedStep, Place, SweptParameter
from tests.support.labs import make_lab

TIME = np.linspace(0, 2, 401)
STANDARDS = [("standard", each, each) for each in (1, 4, 10)]


@pytest.fixture
def replay(tmp_path):
    def injection(number, role, seen, expected=None):
        noise = np.random.default_rng(number).normal(0, 0.05, len(TIME))
        signal = 100 * (seen or 0) * np.exp(-(((TIME - 1.2) / 0.03) ** 2)) + noise
        table = np.column_stack([TIME, signal])
        np.savetxt(tmp_path / str(number), table, delimiter=",", header="time_min,mAU", comments="")
        place = Place(labware="R", well="A1")
        vial = CompiledSample(id=f"v{number}", name="s", replicate=1, place=place, compound=role)
        data = expected and {
            "role": role,
            "compound": "x",
            "concentration_mg_ml": expected,
            "tolerance": 0.03,
        }
        step = CompiledStep(
            number=number, kind="invoke", summary="", plan_step=1, operation="inject", data=data
        )
        trace = Artifact.model_construct(id=str(number), name="trace.csv")
        ended = EndedStep(step, succeeded=seen is not None, artifacts=[trace])
        aliquot = Aliquot(number, 50, 5, 30, solid_mg=80, solvent_ul=2000)
        return Injection(ended, *((None, None) if expected else (vial, aliquot)), 30, ())

    return lambda *each: concentrations.replay(
        [injection(n, *e) for n, e in enumerate(each, 1)], tmp_path.joinpath
    )


def analysed(made, sweep=None):
    return SweepAnalysis(screen_findings({"r": made}, sweep))


def needs(made):
    return next(iter(made.channels.values())).needs


def test_one_bad_control_is_repeated_and_spoils_nothing(replay):
    start = [*STANDARDS, ("x", 3), ("control", 4.5, 5)]
    assert needs(replay(*start)) == "control"
    made = replay(*start, ("control", 5, 5))
    assert (needs(made), made.rows[3].measured.flags) == (None, ())
    assert made.rows[3].usable == pytest.approx(15, rel=0.01)


@pytest.mark.parametrize(
    ("second", "flag"), [(4.5, "drifted"), (5.5, "control_failed"), (0, "control_failed")]
)
def test_two_bad_controls_spoil_the_samples_since_the_last_good_one(replay, second, flag):
    made = replay(
        *STANDARDS, ("x", 3), ("control", 5, 5), ("x", 3), ("control", 4.5, 5), ("control", second, 5)
    )
    assert needs(made) == "recalibration"
    assert made.rows[3].usable
    assert (made.rows[5].usable, made.rows[5].measured.flags) == (None, (flag,))


def test_what_was_not_measured_is_never_zero(replay):
    made = replay(*STANDARDS, ("x", None), ("x", 0), ("y", 3), ("x", 8), ("x", 3))
    rows = [row.to_json() for row in analysed(made).report().rows[3:]]
    flags = ["failed", "not_detected", "no_calibration", "excess_ran_out", "no_control"]
    assert [row["flags"][-1] for row in rows] == flags
    assert [row["concentration_mg_ml"] for row in rows[:3]] == [None] * 3
    assert [row["used"] for row in rows] == [False] * 4 + [True]


def test_a_curve_is_fitted_to_the_temperatures_that_were_read(replay):
    made = replay(*STANDARDS, *(("x", seen) for seen in (2, 3, 4)))
    for row, (target, actual) in zip(made.rows[3:], [(25, 24), (40, 36), (55, 48)], strict=True):
        step = row.injection.step.model_copy(update={"condition": {"temperature_c": target}})
        row.injection = replace(
            row.injection, ended=replace(row.injection.ended, step=step), temperature_c=actual
        )
    curve = analysed(made).curves()["s"]
    assert (curve[0][0], curve[-1][0], curve[20][1]) == (24, 48, pytest.approx(15, rel=0.01))


def test_a_sweep_over_another_parameter_is_the_curves_axis(replay):
    made = replay(*STANDARDS, *(("x", seen) for seen in (2, 3, 4)))
    for row, speed in zip(made.rows[3:], (100, 200, 300), strict=True):
        step = row.injection.step.model_copy(update={"condition": {"temperature_c": 30, "speed_rpm": speed}})
        row.injection = replace(row.injection, ended=replace(row.injection.ended, step=step))
    found = analysed(made, SweptParameter(name="speed_rpm", unit="rpm"))
    assert found.report().x.to_json() == {"name": "speed_rpm", "unit": "rpm"}
    assert found.report().rows[-1].condition["speed_rpm"] == 300
    assert found.curves()["s"][20][:2] == [200, pytest.approx(15, rel=0.01)]
    assert not found.can_refine


@pytest.mark.parametrize(("standards", "said"), [([], "need standards"), ([("standard", 0, 4)], "no peak")])
def test_without_a_calibration_there_are_peaks_and_a_reason(replay, standards, said):
    found = analysed(replay(*standards, ("x", 3))).report()
    row = found.rows[-1].to_json()
    assert (row["concentration_mg_ml"], row["retention_min"]) == (None, pytest.approx(1.2, abs=0.01))
    assert said in found.notes[0]


@pytest.mark.parametrize(("count", "too_few"), [(4, True), (5, False)])
def test_with_no_conclusion_it_says_whether_there_were_too_few_measurements(replay, count, too_few):
    notes = analysed(replay(*STANDARDS, *[("x", 3)] * count)).report().notes
    assert ["Add replicates" in each for each in notes] == [False] + [True] * too_few


@pytest.mark.parametrize("room", ["{device: nobody}", "{device: doser-01, temperature: primed}"])
def test_the_rooms_sensor_must_exist(tmp_path, room):
    (make_lab(tmp_path) / "lab.yaml").write_text(f"room: {room}\n", encoding="utf-8")
    assert [(each.file, each.code) for each in check(tmp_path)] == [("lab.yaml", "invalid_value")]


def test_the_longest_run_reads_each_chromatogram_once(tmp_path, monkeypatch):
    opened, flat = [], Chromatogram(TIME, TIME)
    monkeypatch.setattr(
        f"{concentrations.__name__}.read_chromatogram", lambda file: opened.append(file) or flat
    )
    monkeypatch.setattr(f"{concentrations.__name__}.features", lambda trace: Features(0.05, ()))
    step = CompiledStep(number=1, kind="invoke", summary="", plan_step=1, operation="inject")
    traces = (Artifact.model_construct(id=str(number), name="trace.csv") for number in range(MAX_STEPS))
    injections = [Injection(EndedStep(step, True, artifacts=[each]), None, None, 30, ()) for each in traces]
    for _ in range(2):
        concentrations.replay(injections, tmp_path.joinpath)
    assert len(opened) == MAX_STEPS
