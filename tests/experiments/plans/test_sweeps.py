"""The plan's key `sweep`."""

import pytest

from tests.support.planning import found, invoke, pour, setting

pytestmark = pytest.mark.anyio

SHAKE = {"step": "shake", "duration_s": 5}
PAUSE = {"step": "wait", "duration_s": 1}
SPEED = setting("heater", "speed_rpm", 0)
FILL = {"step": "prepare_vials", "solvents": ["water"], "volume_ul": 200}
DOSE = {"step": "add_compound", "compound": "isatoic anhydride", "mass_mg": 10}


def sweep(parameter, values, **more):
    return {"parameter": parameter, "values": values, **more}


def sent(report, name, key="value"):
    return [
        (each["args"][key], each.get("condition")) for each in report["steps"] if each.get("name") == name
    ]


async def test_the_steps_from_the_swept_one_on_repeat_and_carry_their_condition(check):
    values = {"from": "300 rpm", "to": 100, "step": "100 rpm"}
    report = await check(PAUSE, SHAKE, PAUSE, sweep=sweep("speed_rpm", values))
    assert sent(report, "speed_rpm") == [(value, {"speed_rpm": value}) for value in (300, 200, 100)]
    pauses = [each.get("condition") for each in report["steps"] if each["operation"] == "wait"]
    assert pauses == [None, {"speed_rpm": 300}, {"speed_rpm": 200}, {"speed_rpm": 100}]
    assert all(each["after"][-1] == each["number"] - 1 for each in report["steps"][1:])


async def test_a_set_value_is_swept_in_the_unit_and_resolution_of_its_device(check):
    step = {"step": "set", "device": "heater", "name": "setpoint_c"}
    report = await check(step, sweep=sweep("setpoint_c", {"from": "303.35 K", "to": 40.2, "step": "9 degF"}))
    assert sent(report, "setpoint_c") == [(value, {"setpoint_c": value}) for value in (30, 35, 40)]


async def test_an_argument_is_swept_and_every_value_is_judged(check):
    spin = invoke("spinner", "spin", speed_rpm=500) | {"id": "spin"}
    report = await check(spin, sweep=sweep("duration_s", ["1 min", 30, "2 h"], of="spin"))
    assert [value for value, _ in sent(report, "spin", "duration_s")] == [60, 30, 7200]
    assert (1, "limit_exceeded") in found(report)


async def test_temperatures_is_a_sweep_over_temperature_c(check):
    steps = FILL, {"step": "heat_equilibrate"}, {"step": "sample"}, {"step": "inject"}
    span = {"from": 30, "to": 40, "step": 5}
    report = await check(*steps, sweep=sweep("temperature_c", span))
    assert report["valid"]
    assert report == await check(*steps, temperatures=span)


async def test_a_condition_also_has_the_temperature_that_a_step_sets(check):
    heat = {"step": "heat_equilibrate", "temperature_c": 30}
    report = await check(heat, SHAKE, sweep=sweep("speed_rpm", [200], of=2))
    assert sent(report, "speed_rpm") == [(200, {"temperature_c": 30, "speed_rpm": 200})]


@pytest.mark.parametrize(
    ("steps", "parameter"),
    [
        ([FILL], "volume_ul"),
        ([FILL, FILL], "volume_ul"),
        ([FILL, DOSE], "mass_mg"),
        ([FILL, DOSE, DOSE], "mass_mg"),
    ],
)
async def test_a_sweep_of_an_amount_that_adds_up_in_the_same_vials_is_refused(check, steps, parameter):
    report = await check(*steps, sweep=sweep(parameter, [10, 20], of=len(steps)))
    assert not report["valid"]
    assert found(report) == [(len(steps), "invalid_argument")]
    assert "add up in the same vials" in report["errors"][0]["message"]


@pytest.mark.parametrize(
    ("steps", "keys", "step", "words"),
    [
        ([PAUSE], {"sweep": sweep("speed", [1])}, None, "No step has a number called speed"),
        ([PAUSE], {"sweep": sweep("device", [1])}, None, "No step has a number called device"),
        ([PAUSE], {"sweep": sweep("duration_s", [1], of=7)}, None, "There is no step 7"),
        ([SPEED, SPEED], {"sweep": sweep("speed_rpm", [1])}, None, "Several steps have speed_rpm: 1, 2"),
        ([PAUSE], {"sweep": sweep("duration_s", [])}, None, "sweep.values"),
        ([PAUSE], {"sweep": sweep("duration_s", [1, "2 mL"])}, 1, "duration_s cannot be '2 mL'"),
        ([PAUSE], {"sweep": sweep("duration_s", [1, -2])}, 1, "duration_s cannot be -2"),
        (
            [PAUSE],
            {"sweep": sweep("duration_s", {"from": 1, "to": 4, "step": 2})},
            1,
            "do not lead from 1 to 4",
        ),
        ([PAUSE], {"sweep": sweep("duration_s", {"from": 1, "to": 4, "step": 0})}, 1, "must be above 0"),
        ([PAUSE], {"sweep": sweep("duration_s", {"from": 1, "to": 1e9, "step": 1})}, 1, "more than 20000"),
        (
            [PAUSE, SPEED],
            {"sweep": sweep("duration_s", {"from": 1, "to": 15000, "step": 1})},
            1,
            "30000 steps",
        ),
        ([setting("heater", "mixing_on", True)], {"sweep": sweep("mixing_on", [1])}, 1, "is no number"),
        ([invoke("arm", "home")], {"sweep": sweep("x", [1], of=1)}, 1, "home has no parameter 'x'"),
        ([FILL], {"sweep": sweep("replicates", [1, 2])}, 1, "settled for each sample"),
        (
            [{"step": "heat_equilibrate"}, pour("A3", "P2", "A1", 5)],
            {"sweep": sweep("volume_ul", [5]), "temperatures": [30]},
            None,
            "only one sweep",
        ),
    ],
)
async def test_a_sweep_that_cannot_be_is_an_error_that_names_the_cause(check, steps, keys, step, words):
    report = await check(*steps, **keys)
    assert [each["step"] for each in report["errors"] if words in each["message"]] == [step], report["errors"]
