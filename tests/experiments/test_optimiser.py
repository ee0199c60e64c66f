import itertools
import math
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

from hardware_mcp.analysis.optimiser.batches import suggest, suggest_within
from hardware_mcp.analysis.optimiser.process import Kernel, Process
from hardware_mcp.analysis.optimiser.space import Observation, Range
from hardware_mcp.model.errors import Refused
from tests.support.daemon import hwmcp, hwmcp_text

BONUS = {"water": 0, "DMF": 30, "toluene": 10, "乙醇": 15}
GRID = [
    {"solvent": solvent, "temp_c": temp, "conc": conc}
    for solvent, temp, conc in itertools.product(BONUS, range(20, 121, 10), [0.1, 0.25, 0.5, 0.75, 1.0])
]
SPACE = {"solvent": list(BONUS), "temp_c": Range(20, 120, step=0.5), "conc": Range(0.1, 1)}


def truth(point):
    return 60 + BONUS[point["solvent"]] - (point["temp_c"] - 80) ** 2 / 80 - 60 * (point["conc"] - 0.5) ** 2


def campaign(choose, among, measure, rounds=6, **options):
    results = []
    for _ in range(rounds):
        batch = choose(among, results, **{"maximize": True, "batch": 5, "seed": 1} | options)
        results += [Observation(each.point, measure(each.point)) for each in batch]
    return results


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_row_is_found_and_none_is_repeated(sign):
    results = campaign(suggest, GRID, lambda point: sign * truth(point), maximize=sign > 0)
    assert max(sign * each.value for each in results) == 90
    assert len({tuple(each.point.values()) for each in results}) == 30


def test_a_noisy_optimum_is_found_within_bounds_and_steps():
    chance = np.random.default_rng(0)
    points = [
        each.point for each in campaign(suggest_within, SPACE, lambda p: truth(p) + chance.normal(0, 1))
    ]
    assert max(map(truth, points)) > 89
    assert all(20 <= p["temp_c"] <= 120 and p["temp_c"] % 0.5 == 0 and 0.1 <= p["conc"] <= 1 for p in points)


def test_failures_are_no_zeros_and_their_region_is_left():
    results = campaign(suggest, GRID, lambda p: None if p["temp_c"] > 90 else 200 - truth(p), maximize=False)
    assert min(each.value for each in results if each.value) == 110
    assert sum(each.value is None for each in results[15:]) <= 3


def test_a_veto_is_asked_once_and_obeyed():
    asked = []

    def feasible(point):
        asked.append(tuple(point.values()))
        return point["solvent"] != "DMF"

    for results in ([], [Observation(point, truth(point)) for point in GRID[::13]]):
        asked.clear()
        options = {"maximize": True, "batch": 8, "seed": 0}
        batch = suggest(GRID, results, feasible=feasible, **options)
        assert [each.point["solvent"] != "DMF" for each in batch] == [True] * 8
        assert len(set(asked)) == len(asked) < 70
        assert suggest(GRID, results, feasible=lambda _: False, **options) == []


def test_what_is_pending_counts_as_chosen():
    results, options = (
        [Observation(point, truth(point)) for point in GRID[::13]],
        {"maximize": True, "seed": 0},
    )
    whole = [each.point for each in suggest(GRID, results, batch=4, **options)]
    assert [each.point for each in suggest(GRID, results, batch=2, pending=whole[:2], **options)] == whole[2:]


def test_a_first_batch_covers_the_categories_and_follows_the_seed():
    one, same, other = (suggest(GRID, [], maximize=True, batch=4, seed=seed) for seed in (1, 1, 2))
    assert {each.point["solvent"] for each in one} == set(BONUS)
    assert one == same != other


def test_a_result_known_to_be_poor_counts_for_little():
    results = [Observation({"x": x}, -((x - 30) ** 2) / 100) for x in range(0, 101, 12)]
    results.append(Observation({"x": 90}, 40, uncertainty=500))
    (best,) = suggest([{"x": x} for x in range(101)], results, maximize=True, batch=1, seed=0)
    assert best.point["x"] == pytest.approx(30, abs=3)
    assert best.expected == pytest.approx(0, abs=2 * best.uncertainty)


def test_a_forecast_that_assumes_many_rows_is_one_that_has_measured_them():
    rows = np.random.default_rng(0).uniform(size=(300, 2))
    kernel = Kernel(np.array([False, False]), np.array([0.3, 0.5]), 2.0, 0.1)

    def knowing(count):
        return Process(kernel, rows[:count], np.zeros(count), np.zeros(count)).at(rows)

    forecast = knowing(100)
    for index in range(100, 170):
        forecast.assume_measured(index)
    assert forecast.variance == pytest.approx(knowing(170).variance)


@pytest.mark.parametrize(("limit", "most"), [("factors", 100), ("results", 5000), ("batch", 1536)])
def test_the_stated_limits_hold(limit, most):
    def ask(factors=1, results=0, batch=1):
        points = [dict.fromkeys(map(str, range(factors)), level) for level in (1, 2)]
        return suggest(points, [Observation(points[0], None)] * results, maximize=True, batch=batch, seed=0)

    assert ask(**{limit: most})
    with pytest.raises(Refused, match=str(most)):
        ask(**{limit: most + 1})


def test_a_value_that_is_not_finite_is_refused():
    with pytest.raises(Refused, match="finite"):
        suggest(GRID, [Observation(GRID[0], math.nan)], maximize=True, batch=1, seed=0)


CANDIDATES = [["solvent", "temp_c", "conc"], *(list(point.values()) for point in GRID)]
RESULTS = [["solvent", "temp_c", "conc", "yield"], *([*p.values(), round(truth(p), 2)] for p in GRID[::13])]


def plain(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")


def german(path, rows):
    lines = [";".join(map(str, row)).replace(".", ",") for row in rows]
    path.write_text("\r\n".join(["\ufeffScreen 7, März;;", ";;", *lines, ";;"]), encoding="utf-8", newline="")


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in [["Screen 7"], [], *rows]:
        book.active.append([None, *row])
    book.save(path)


@pytest.fixture
def ask(tmp_path):
    def ask(candidates=CANDIDATES, results=RESULTS, save=plain, run=hwmcp, words=("--maximize", "yield")):
        save(tmp_path / "c", candidates)
        save(tmp_path / "r", results)
        return run("suggest", "--candidates", tmp_path / "c", "--results", tmp_path / "r", *words)

    return ask


def test_the_command_gives_untried_rows_however_the_tables_were_saved(ask):
    code, answer = ask()
    assert (code, len(answer["suggestions"]), answer["warnings"]) == (0, 5, [])
    assert all(row in GRID and row not in GRID[::13] for row in answer["suggestions"])
    assert ask(save=german) == ask(save=workbook) == (0, answer)
    assert "DMF" in ask(run=hwmcp_text)[1]


def test_both_tables_may_be_sheets_of_one_workbook(ask, tmp_path):
    book, file = openpyxl.Workbook(), tmp_path / "screen.xlsx"
    for name, rows in {"条件": CANDIDATES, "结果": RESULTS}.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    words = "suggest", "--candidates", file, "--results", file, "--maximize", "yield"
    assert "several sheets" in hwmcp(*words)[1]["error"]["message"]
    assert hwmcp(*words, "--candidates-sheet", "条件", "--results-sheet", "结果") == ask()


def test_rows_match_however_they_are_spelt(ask):
    rows = [[f"{y}%", f"{c:.2e}", f" {s.upper()} ", f"{t}.0", "ok"] for s, t, c, y in RESULTS[1:]]
    assert ask(results=[[" Yield", "CONC", "Solvent", "Temp C", "notes"], *rows]) == ask()


def test_totals_and_grouped_digits_change_nothing(ask):
    def large(rows, spelt):
        return [rows[0], *([row[0], spelt(row[1] * 100), *row[2:]] for row in rows[1:])]

    total = ["Total", 1, 2, 3]
    candidates, results = (
        large(each, lambda n: f"{n:,}".replace(",", "\xa0")) for each in (CANDIDATES, RESULTS)
    )
    assert ask([*candidates, total[:3]], [*results, total]) == ask(
        large(CANDIDATES, str), large(RESULTS, str)
    )


def test_a_row_number_is_shown_but_is_no_factor_and_the_objective_is_never_shown(ask):
    numbered = [[n or "entry", *row, "yield" if n == 0 else n] for n, row in enumerate(CANDIDATES)]
    expected = [{"entry": GRID.index(row) + 1, **row} for row in ask()[1]["suggestions"]]
    assert ask(numbered)[1]["suggestions"] == expected


@pytest.mark.parametrize("results", [[], RESULTS[:1], RESULTS[:2], [RESULTS[0], [*CANDIDATES[1], "failed"]]])
def test_it_starts_with_few_results_or_none(ask, results):
    assert len(ask(results=results)[1]["suggestions"]) == 5


def test_blank_and_failed_rows_are_tried_and_named(ask):
    results = [RESULTS[0], [*CANDIDATES[1], ""], [*CANDIDATES[2], "#N/A"]]
    answer = ask(CANDIDATES[:4] + CANDIDATES[3:4], results)[1]
    assert answer["suggestions"] == [GRID[2]]
    assert [each[:9] for each in answer["warnings"]] == ["r, line 3", "r, line 2", "Only 1 of"]


def test_numbers_that_become_categories_are_pointed_out(ask):
    rows = [["temp_c", "base"], *itertools.product(["(20)", 25, 60], "ab")]
    (warning,) = ask(rows, [])[1]["warnings"]
    assert "'temp_c' has '(20)'" in warning


def test_a_number_among_categories_is_matched_however_it_is_written(ask):
    candidates = [["ligand"], ["none"], ["blank"], ["12"], ["13"]]
    answer = ask(candidates, [["ligand", "yield"], ["none", 1], ["blank", 2], ["12.0", 3]])[1]
    assert answer["suggestions"] == [{"ligand": "13"}]


def test_one_column_with_decimal_commas_is_one_column(ask):
    answer = ask([["x"], ["0,5"], ["1,5"]], [["x", "yield"], [0.5, 3]])[1]
    assert answer["suggestions"] == [{"x": 1.5}]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"results": [row[:3] for row in RESULTS]}, "no column 'yield'"),
        ({"results": [row[1:] for row in RESULTS]}, "no column 'solvent'"),
        ({"results": [*RESULTS, ["DMF", 20, 1, "8o"]]}, "r: Line 19"),
        ({"results": [*RESULTS, ["DMF", 20, 1, "8,5"]]}, "Line 19 has more cells"),
        ({"candidates": [*CANDIDATES, ["DMF", "", 1]]}, "Line 222 has no 'temp_c'"),
        ({"candidates": [*CANDIDATES, ["DMF", "6o", 1]]}, "Line 222"),
        ({"candidates": [["a", "A"], [1, 2]]}, "Two columns"),
        ({"candidates": CANDIDATES[:1]}, "no conditions"),
        ({"candidates": CANDIDATES[1:]}, "headings"),
        ({"words": ["--maximize", "yield", "--batch", "0"]}, "not 0"),
        ({"words": []}, "either"),
    ],
)
def test_a_bad_table_names_the_cause(ask, tables, cause):
    code, answer = ask(**tables)
    assert code in (2, 3)
    assert cause in answer["error"]["message"]


def test_other_commands_do_not_load_numpy():
    script = (
        "import sys; from hardware_mcp.cli import main; main(['--help']); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0
