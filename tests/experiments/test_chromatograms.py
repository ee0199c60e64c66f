import math

import numpy as np
import pytest
from scipy.io import netcdf_file
from scipy.stats import exponnorm, norm

from hardware_mcp.assays.solubility.calibration import (
    Calibration,
    Control,
    Quantification,
    Standard,
    calibrate,
    check_excess,
    drift,
)
from hardware_mcp.assays.solubility.chromatogram import Chromatogram, features
from hardware_mcp.assays.solubility.chromatogram_files import read_chromatogram
from hardware_mcp.model.errors import Refused
from tests.support.daemon import hwmcp, hwmcp_text

TIME = np.arange(1200) / 200


def signal(*peaks, noise=0.05, seed=0):
    """Peaks of (time, area) on a sloping baseline."""
    chance = np.random.default_rng(seed)
    shapes = sum(area * norm.pdf(TIME, at, 0.03) for at, area in peaks)
    return shapes + 3 + 0.8 * TIME + chance.normal(0, noise, len(TIME))


def peaks(values, **options):
    return features(Chromatogram(TIME, values, **options)).peaks


def peak(area, seed=0):
    return features(Chromatogram(TIME, signal((2, area), seed=seed))).peak_at(2)


@pytest.fixture(scope="module")
def line():
    return calibrate([Standard(c, peak(10 * c, seed=c)) for c in (1, 2, 4, 8)], "mM")


@pytest.mark.parametrize("noise", [0, 0.05])
def test_peaks_have_their_time_area_and_purity(noise):
    main, impurity = peaks(signal((2, 19), (4.1, 1), noise=noise))
    assert (main.retention_min, impurity.retention_min) == pytest.approx((2, 4.1), abs=0.005)
    assert (main.area, impurity.area) == pytest.approx((19, 1), rel=0.01)
    assert (main.purity, main.width_min, main.flags) == (
        pytest.approx(0.95, abs=0.002),
        pytest.approx(0.0706, rel=0.03),
        (),
    )


def test_the_uncertainty_of_an_area_is_what_repeats_show():
    found = [peak(0.3, seed) for seed in range(100)]
    errors = [(each.area - 0.3) / each.area_uncertainty for each in found]
    assert 0.7 < math.sqrt(np.mean(np.square(errors))) < 1.3


def test_noise_rounding_and_a_flat_line_have_no_peaks():
    for seed in range(20):
        assert peaks(signal(seed=seed)) == peaks(signal(noise=0.02, seed=seed).round(1)) == ()
    assert peaks(np.zeros(len(TIME))) == ()


def test_a_tail_is_counted_and_a_gradients_hump_is_not():
    tailing = 10 * exponnorm.pdf(TIME, 2, 3, 0.02)
    (found,) = peaks(signal() + tailing + 8 * norm.pdf(TIME, 3.3, 0.35))
    assert found.area == pytest.approx(10, rel=0.015)


def test_a_late_broad_peak_counts_beside_a_tall_solvent_front():
    front, late = peaks(signal() + 5 * norm.pdf(TIME, 0.6, 0.008) + 45 * norm.pdf(TIME, 5, 0.11))
    assert (front.purity, late.purity) == pytest.approx((0.1, 0.9), abs=0.01)


def test_an_export_of_only_the_minute_round_a_peak_gives_its_area():
    values, minute = signal() + 10 * norm.pdf(TIME, 5, 0.05), slice(900, 1100)
    (found,) = features(Chromatogram(TIME[minute], values[minute])).peaks
    assert found.area == pytest.approx(10, rel=0.01)


def test_peaks_that_touch_are_parted_and_flagged():
    first, second = peaks(signal((2, 10), (2.11, 10)))
    assert (first.area, second.area) == pytest.approx((10, 10), rel=0.03)
    assert first.flags == second.flags == ("overlapped",)


def test_a_flat_top_or_the_detectors_limit_is_saturation():
    tall = signal((2, 100))
    assert [each.flags for each in peaks(tall)] == [()]
    for clipped in (np.minimum(tall, 1200), np.minimum(tall, 300), np.minimum(tall, 600) + signal()):
        assert [each.flags for each in peaks(clipped)] == [("saturated",)]
    assert peaks(tall, limit=1300)[0].flags == ("saturated",)


@pytest.mark.parametrize(("inside", "outside"), [(20, 19), (2_000_000, 2_000_001)])
def test_the_number_of_points_is_limited(inside, outside):
    assert len(Chromatogram(np.arange(inside), np.zeros(inside)).signal) == inside
    with pytest.raises(Refused, match=f"{outside} points"):
        Chromatogram(np.arange(outside), np.zeros(outside))


def test_a_peak_that_the_run_cuts_off_says_so():
    assert peaks(signal((5.93, 10)))[0].flags == ("cut_off",)


def test_a_concentration_has_an_uncertainty_a_range_and_its_calibration(line):
    found = line.concentration(peak(30), dilution=100)
    assert (found.value, found.flags, found.calibration) == (pytest.approx(300, rel=0.005), (), line.id)
    assert 3 < found.uncertainty < 5
    assert line.r_squared > 0.9999
    assert line.concentration(peak(3)).flags == ("below_range",)
    assert line.concentration(peak(100)).flags == ("above_range",)
    assert Calibration(**vars(line)).id == line.id


def test_no_peak_is_not_zero(line):
    assert line.concentration(peak(0)) == Quantification(None, None, ("not_detected",), line.id)


@pytest.mark.parametrize(
    ("areas", "cause"), [([], "no standards"), ([10, 0], "no peak"), ([40, 20, 10], "does not rise")]
)
def test_bad_standards_are_refused(areas, cause):
    with pytest.raises(Refused, match=cause):
        calibrate([Standard(c, peak(area)) for c, area in enumerate(areas, 1)], "mM")


def test_drift_needs_consecutive_controls_and_a_new_standard_corrects_it(line):
    def controls(*gains):
        return [Control(4, line.concentration(peak(40 * gain))) for gain in gains]

    for gains in [(), (0.9,), (1, 0.9), (0.9, 1, 0.9), (0.9, 1.1), (0, 0)]:
        assert drift(controls(*gains)) is None
    assert drift(controls(1, 0.9, 0, 0.9)) == pytest.approx(-0.1, abs=0.005)
    new = line.corrected(Standard(4, peak(36)))
    assert new.id != line.id
    assert new.concentration(peak(63)).value == pytest.approx(7, rel=0.005)
    assert drift([*controls(0.9), Control(4, new.concentration(peak(33)))]) is None


def test_an_excess_that_ran_out_is_flagged_and_not_used():
    assert check_excess(Quantification(30, 0.3), solid=150, volume=4).usable == 30
    gone = check_excess(Quantification(37, 0.3), solid=150, volume=4)
    assert (gone.value, gone.usable, gone.flags) == (37, None, ("excess_ran_out",))
    assert check_excess(Quantification(37, 0.3), 150, 4, drawn=[(1, 10)]).flags == ()


def write(path, values, head="time_min,mAU\n", row="{:.3f},{:.3f}\n", time=TIME, encoding="utf-8"):
    text = head + "".join(row.format(*each) for each in zip(time, values, range(len(time)), strict=True))
    path.write_text(text.replace(".", ",") if ";" in row else text, encoding=encoding)
    return path


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ({"head": "\ufeffProbe 7\n\nZeit [min];Signal [mAU]\n", "row": "{:.4f};{:.3f}\n\n"}, {}),
        ({"head": "Time (min)\tStep (s)\tValue (mAU)\n", "row": "{:.3f}\tn.a.\t{:.3f}\n"}, {}),
        ({"head": "时间,信号\n秒,mAU\n", "time": TIME * 60}, {}),
        ({"head": "min,mAU,state\n", "row": "{:.3f},{:.3f},ok\n"}, {}),
        ({"head": "mAU,Time (min)\n", "row": "{1:.3f},{0:.3f}\n"}, {}),
        ({"head": "時間 (min),強度\n"}, {}),
        ({"head": "#Point,X(Minutes),Y(Counts)\n", "row": "{2},{0:.3f},{1:.3f}\n"}, {}),
        ({"head": ",time_min,mAU\n", "row": "{2},{0:.3f},{1:.3f}\n"}, {}),
        ({"head": "Time (min),Step (sec),Value\n", "row": "{:.3f},0.3,{:.3f}\n"}, {}),
        ({"head": "", "encoding": "utf-16"}, {"time_unit": "min", "encoding": "utf-16"}),
        ({"head": "min,210 nm,250 nm\n", "row": "{:.3f},0,{:.3f}\n"}, {"signal": "250"}),
    ],
)
def test_an_export_reads_the_same_however_it_was_saved(tmp_path, form, options):
    trace = read_chromatogram(write(tmp_path / "a.csv", signal((2, 10)), **form), **options)
    assert trace.time_min == pytest.approx(TIME)
    assert trace.signal == pytest.approx(signal((2, 10)), abs=0.001)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"head": ""}, "unit"),
        ({"head": "min,210 nm,250 nm\n", "row": "{:.3f},0,{:.3f}\n"}, "which column"),
        ({"head": "min,mAU\n-2,1\n-1,\n"}, "Line 3: The time or the signal is missing"),
        ({"head": "min,mAU\n-2,1\n-1,over\n"}, "Line 3"),
        ({"head": "min,mAU\n-1,(0.2)\n"}, "Line 2"),
        ({"head": "min,mAU\n#N/A,1\n"}, "Line 2"),
        ({"head": "min,mAU\n9,1\n"}, "does not advance after 9 min"),
    ],
)
def test_an_unclear_export_names_the_cause(tmp_path, form, cause):
    code, answer = hwmcp("peaks", write(tmp_path / "a.csv", signal(), **form))
    assert code == 3
    assert answer["error"]["message"].startswith("a.csv")
    assert cause in answer["error"]["message"]


def test_an_andi_file_gives_times_in_minutes_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "a.cdf"
    with netcdf_file(path, "w") as andi:
        andi.detector_unit, andi.retention_unit = "mAU", "Seconds"
        andi.createDimension("point_number", len(TIME))
        andi.createVariable("ordinate_values", "f", ("point_number",))[:] = signal((2, 10))
        for name, value in {"actual_sampling_interval": 0.3, "actual_delay_time": 30}.items():
            andi.createVariable(name, "f", ()).data[()] = value
    trace = read_chromatogram(path)
    (found,) = features(trace).peaks
    assert (trace.unit, (found.retention_min, found.area)) == ("mAU", pytest.approx((2.5, 10), rel=0.005))
    for size in (4, 60, 1000):
        (tmp_path / "cut.cdf").write_bytes(path.read_bytes()[:size])
        with pytest.raises(Refused, match="no readable netCDF"):
            read_chromatogram(tmp_path / "cut.cdf")


def test_the_command_calibrates_and_subtracts_a_blank(tmp_path):
    def run(name, area):
        return write(tmp_path / name, signal((2, area), (4, 200), seed=int(area)))

    words = [f"--standard={run(f's{c}.csv', 10 * c)}={c}" for c in (1, 2, 4)]
    words += [run("sample.csv", 30), run("none.csv", 0), "--blank", run("blank.csv", 0)]
    code, answer = hwmcp("peaks", *words)
    sample, none = answer["chromatograms"][3:]
    assert (code, sample["concentration"]["value"]) == (0, pytest.approx(3, rel=0.01))
    assert [each["purity"] for each in sample["peaks"]] == [1]
    assert sample["concentration"]["calibration"] == answer["calibration"]["id"]
    assert none["concentration"]["value"] is None
    assert "not_detected" in hwmcp_text("peaks", *words)[1]
