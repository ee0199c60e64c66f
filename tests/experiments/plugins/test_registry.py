"""Plugins that are well made, broken or clashing, as installed packages in this process."""

import contextlib
import subprocess
import sys
import threading
import time
from importlib.metadata import Distribution
from typing import ClassVar, Literal

import pytest
from jsonschema import Draft202012Validator

from hardware_mcp import plugin
from hardware_mcp.plans.registry import ANALYSES, STEPS
from hardware_mcp.plans.schema import plan_schema
from tests.support.planning import found, plan, planning_bench, setting
from tests.support.runs import begin, outcome, shown

pytestmark = pytest.mark.anyio

PAUSE = {"step": "wait", "duration_s": 0}
READ = {"step": "wait", "id": "read", "device": "heater"}
RELEASE, LOOP_ENDED = threading.Event(), threading.Event()


class Calibration(plugin.Section):
    gain: float = 1


class Warm(plugin.Operation):
    """Set the heater."""

    classes = ("heater",)
    to_c: plugin.Celsius
    calibration: Calibration | None = None

    def compile(self, plan):
        plan.set(plan.choose_device(), "setpoint_c", self.to_c, main=True)


class Raises(plugin.PlanStep):
    def compile(self, plan):
        sys.exit("oh dear")


class Unfinished(plugin.PlanStep):
    pass


class Rests(plugin.PlanStep):
    extra_s: ClassVar[float] = 0
    length: str | None = None

    def compile(self, plan):
        if self.length:
            plan.hold("Rest", float(self.length) + self.extra_s, main=False)


class Loops(plugin.PlanStep):
    def compile(self, plan):
        loop()


class Yields(plugin.PlanStep):
    def compile(self, plan):
        yield plan.hold("Rest", 1)


def loop():
    try:
        while True:
            with contextlib.suppress(Exception):
                time.monotonic()
    finally:
        LOOP_ENDED.set()


class Repeats(plugin.PlanKeys):
    repeats: int = 1


class Mean(plugin.AnalysisMethod):
    quantity: str
    model: Literal["plain", "divides", "nan", "hangs", "loops", "huge"] = "plain"

    def analyze(self, measurements):
        own = [each for each in measurements if each.quantity == self.quantity]
        assert all(each.value == each.condition["speed_rpm"] and each.unit == "rpm" for each in own)
        if self.model == "hangs":
            RELEASE.wait(60)
        if self.model == "loops":
            loop()
        if self.model == "huge":
            return plugin.Analysis(flags=["x" * 1000] * 1000)
        mean = sum(each.value for each in own) / (0 if self.model == "divides" else len(own))
        value = float("nan") if self.model == "nan" else mean
        return plugin.Analysis(parameters={"mean": plugin.FittedParameter(value=value)})


class Stir(plugin.Operation):
    classes, assay = ("heater",), "torque"
    speed_rpm: plugin.Rpm

    def compile(self, plan):
        plan.set(plan.choose_device(), "speed_rpm", self.speed_rpm, main=True)


class Torque(plugin.Assay):
    def measures(self, step):
        return True

    def check_campaign(self, objective, steps):
        if objective != "torque":
            super().check_campaign(objective, steps)

    def findings(self, runs, locate):
        speeds = [each.step.args["value"] for run in runs for each in run.ended]
        y = plugin.Axis(name="torque", unit="mN m")
        readings = [(speed, 1000 / (speed - 50), 0.01) for speed in speeds]
        series = plugin.SeriesFindings(series="gel", y=y, readings=readings)
        x = plugin.Axis(name="speed", unit="rpm")
        return plugin.Findings(x=x, y=y, targets=sorted(speeds), series=[series])


class Tree(plugin.PlanStep):
    branch: "Tree | None" = None

    def compile(self, plan):
        pass


class Unsweepable(Warm):
    @classmethod
    def sweep_key(cls, parameter, keys, named):
        raise KeyError(parameter)


PACKAGES = {
    "acme": """[hardware_mcp.operations]
warm = ours:Warm
raises = ours:Raises
unfinished = ours:Unfinished
no_class = ours:PAUSE
missing = not_installed:Step
shake = ours:Raises
twice = ours:Warm
repeats = ours:Repeats
stir = ours:Stir
rests = ours:Rests
loops = ours:Loops
yields = ours:Yields
tree = ours:Tree
unsweepable = ours:Unsweepable
[hardware_mcp.analyses]
mean = ours:Mean
torque = ours:Torque
""",
    "other": "[hardware_mcp.operations]\ntwice = ours:Warm\n",
}


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def bench(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, entry_points in PACKAGES.items():
        (folder := site / f"{name}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1\n", encoding="utf-8")
        (folder / "entry_points.txt").write_text(entry_points, encoding="utf-8")
    module = type(sys)("ours")
    vars(module).update(globals())
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setitem(sys.modules, "ours", module)
        for registry in (STEPS, ANALYSES):
            patch.setitem(vars(registry), "_claims", type(registry)._claims.func(registry))
            patch.setattr(registry, "_loaded", {})
        plan_schema.cache_clear()
        async with planning_bench(tmp_path_factory.mktemp("lab")) as bench:
            yield bench
    plan_schema.cache_clear()


async def test_a_plugins_step_meets_the_same_limits_and_approvals(bench):
    steps = [{"step": "warm", "to_c": value} for value in ("320 K", 150, 250)]
    report = await bench.agent("check_plan", plan=plan(*steps, repeats=2))
    assert report["steps"][0]["args"] == {"value": 47}
    assert 2 in [each["step"] for each in report["approvals"]]
    assert found(report) == [(3, "limit_exceeded")]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("raises", "The step raises of the package acme failed. SystemExit: oh dear"),
        ("unfinished", "it lacks compile"),
        ("no_class", "it must be a subclass of PlanStep"),
        ("missing", "No module named 'not_installed'"),
        ("tree", "it cannot have itself among its keys"),
        ("yields", "its compile must be a plain method"),
        ("twice", "The packages acme and other both have the step twice."),
    ],
)
async def test_a_broken_plugin_is_an_error_of_its_step_alone(bench, name, words):
    report = await bench.agent("check_plan", plan=plan(PAUSE, {"step": name}, PAUSE))
    assert (found(report), report["step_count"]) == ([(2, "unavailable")], 2)
    assert words in report["errors"][0]["message"]
    assert (await bench.agent("check_plan", plan=plan(PAUSE)))["valid"]


async def test_a_check_does_not_read_a_packages_metadata_for_each_step(bench, monkeypatch):
    reads, metadata = [], Distribution.metadata.fget
    monkeypatch.setattr(Distribution, "metadata", property(lambda dist: reads.append(1) or metadata(dist)))
    report = await bench.agent("check_plan", plan=plan(*[PAUSE, {"step": "warm", "to_c": 30}] * 20))
    assert report["valid"]
    assert len(reads) < 20


async def test_an_endless_step_is_ended_and_the_next_check_works(bench, monkeypatch):
    monkeypatch.setattr("hardware_mcp.plans.registry.TIME_LIMIT_S", 0.05)
    report = await bench.agent("check_plan", plan=plan(PAUSE, {"step": "loops"}))
    assert found(report) == [(2, "unavailable")]
    assert "The step loops of the package acme did not end" in report["errors"][0]["message"]
    assert (await bench.agent("check_plan", plan=plan(PAUSE)))["valid"]


@pytest.mark.parametrize(
    ("keys", "step"),
    [
        *(({"length": each}, 1) for each in ("nan", "inf", "-5", "1e9")),
        ({}, None),
        ({"length": "1", "max_delay_s": 5}, 1),
    ],
)
async def test_a_step_that_no_run_could_keep_to_fails_its_check(bench, keys, step):
    report = await bench.agent("check_plan", plan=plan({"step": "rests", **keys}))
    assert found(report) == [(step, "invalid_argument")]


async def test_a_hold_that_an_upgrade_has_changed_needs_a_new_approval(bench, monkeypatch):
    await bench.agent("start_run", run_id="upgraded", plan=plan({"step": "rests", "length": "0"}))
    monkeypatch.setattr(Rests, "extra_s", 0.001)
    await bench.operator("approve", id="upgraded")
    await shown(bench, lambda run: run["status"] in ("awaiting_approval", "succeeded"), "upgraded")
    assert (await bench.agent("run_show", run_id="upgraded"))["status"] == "awaiting_approval"
    await bench.operator("approve", id="upgraded")
    assert (await outcome(bench, "upgraded"))["status"] == "succeeded"


async def test_a_campaigns_objective_is_for_its_assay_to_judge(bench):
    async def is_valid(step, objective):
        campaign = {"maximize": objective, "factors": {"n": [200, 300]}, "max_runs": 2}
        written = plan({"speed_rpm": "${n}", **step}, campaign=campaign)
        return (await bench.agent("check_plan", plan=written))["valid"]

    assert await is_valid({"step": "stir"}, "torque")
    assert not await is_valid({"step": "stir"}, "concentration")
    assert not await is_valid({"step": "shake", "duration_s": 1}, "torque")


async def test_a_step_that_fails_on_a_sweep_is_an_error_of_the_plan(bench):
    sweep = {"parameter": "to_c", "values": [30]}
    report = await bench.agent("check_plan", plan=plan({"step": "unsweepable", "to_c": 30}, sweep=sweep))
    assert found(report) == [(None, "unavailable")]


async def test_another_packages_assay_gets_conclusions_and_a_failing_one_loses_no_run(bench):
    async def results(run_id, speeds):
        await begin(
            bench, {"step": "stir"}, sweep={"parameter": "speed_rpm", "values": speeds}, run_id=run_id
        )
        assert (await outcome(bench, run_id))["status"] == "succeeded"
        return await bench.agent("results", run_id=run_id)

    assert "ZeroDivisionError" in (await results("stalled", [50]))["error"]["message"]
    trend = (await results("gel", list(range(200, 600, 50))))["conclusions"][0]
    assert trend["sentence"]["en"].startswith("gel: torque falls from 6.")
    assert [each["run_id"] for each in (await bench.agent("search", query="torque"))["results"]] == ["gel"]


async def test_a_shipped_name_keeps_its_meaning_and_the_clash_is_said(bench):
    report = await bench.agent("check_plan", plan=plan({"step": "shake", "speed_rpm": 200, "duration_s": 1}))
    assert (report["valid"], found(report, "warnings")) == (True, [(1, "plugin_ignored")])


async def test_describe_lists_what_works_and_names_what_does_not(bench):
    lab = await bench.agent("describe")
    schema = lab["plan_schema"]
    assert lab["operations"][-1] == {"name": "warm", "classes": ["heater"], "available": True}
    assert all(name in schema["$comment"] for name in ("missing", "twice", "shake"))
    assert "standards_mg_ml" in schema["$defs"]["Calibration"]["properties"]
    is_valid = Draft202012Validator(schema).is_valid
    analyze = {"step": "analyze", "id": "a", "of": ["read"], "method": "mean", "quantity": "x"}
    assert is_valid(plan({"step": "warm", "to_c": 30, "calibration": {"gain": 2}}, analyze, repeats=2))
    assert not is_valid(plan(analyze | {"model": "cubic"}))


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ({"method": "maen"}, "not_found", "Did you mean mean?"),
        ({"model": "cubic"}, "invalid_argument", "model must be 'plain'"),
        ({"quantty": "x"}, "invalid_argument", "Did you mean quantity?"),
        ({"of": "later"}, "invalid_argument", "has given no result by then"),
        ({"id": None}, "invalid_argument", "needs the key id"),
    ],
)
async def test_the_check_judges_an_analysis_and_its_options(bench, keys, code, words):
    analyze = {"step": "analyze", "id": "a", "of": "read", "method": "mean", "quantity": "x"} | keys
    report = await bench.agent("check_plan", plan=plan(READ, analyze, PAUSE | {"id": "later"}))
    assert found(report) == [(2, code)]
    assert words in report["errors"][0]["message"] + report["errors"][0]["hint"]


async def test_methods_get_a_sweeps_measurements_and_one_that_fails_loses_nothing(bench, monkeypatch):
    def analyses(*models):
        keys = {"step": "analyze", "of": "read", "method": "mean", "quantity": "speed_rpm"}
        return [keys | {"id": model, "model": model} for model in models]

    async def run(run_id, *models):
        sweep = {"parameter": "speed_rpm", "values": [100, 200, 600]}
        await begin(
            bench, setting("heater", "speed_rpm", 0), READ, *analyses(*models), sweep=sweep, run_id=run_id
        )
        assert (await outcome(bench, run_id))["progress"] == {
            "done": 6 + len(models),
            "total": 6 + len(models),
            "fraction": 1,
        }
        return await bench.agent("results", run_id=run_id)

    results = await run("r", "divides", "nan", "plain", "huge")
    found = results["analyses"]
    assert (found["plain"]["model"], found["plain"]["parameters"]["mean"]["value"]) == ("plain", 300)
    assert "The analysis mean of the package acme failed. ZeroDivisionError" in found["divides"]["error"]
    assert ("its parameter mean is nan" in found["nan"]["error"], found["nan"]["parameters"]) == (True, {})
    assert ("more than 1000000 bytes" in found["huge"]["error"], found["huge"]["flags"]) == (True, [])
    assert {each["condition"]["speed_rpm"] for each in results["measurements"]} == {100, 200, 600}
    assert "Analysis plain" in (await bench.agent("results_export", run_id="r", format="html"))["text"]
    assert (await bench.agent("results_export", run_id="r", format="csv"))["text"][1:].startswith(
        '"speed_rpm"'
    )
    monkeypatch.setattr("hardware_mcp.plans.registry.TIME_LIMIT_S", 0.05)
    LOOP_ENDED.clear()
    assert "did not end" in (await run("endless", "loops"))["analyses"]["loops"]["error"]
    assert LOOP_ENDED.wait(30)
    try:
        assert "did not end" in (await run("slow", "hangs"))["analyses"]["hangs"]["error"]
    finally:
        RELEASE.set()


def test_the_daemon_imports_no_plugin_and_a_check_no_scipy():
    code = """
import sys
from hardware_mcp.api.operation import declared_operations
from hardware_mcp.daemon import wiring
from hardware_mcp.plans.schema import plan_schema
declared_operations()
assert not [name for name in sys.modules if name.startswith(("hardware_mcp.assays", "hardware_mcp.plugin"))]
plan_schema()
assert "hardware_mcp.assays.plates" in sys.modules and "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_interface_has_all_that_it_lists():
    assert all(getattr(plugin, name) is not None for name in plugin.__all__)
