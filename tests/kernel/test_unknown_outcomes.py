import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
D = "doser-01"
DOSE = {"volume_ul": 50}


@pytest.fixture
def lab(lab):
    edit(lab / "HardwareType/Doser/protocol.yaml", "timeout_ms: 1000", "timeout_ms: 400")
    return lab


@pytest.mark.parametrize(
    ("found", "status"), [("done", "succeeded"), ("not-done", "failed"), ("partial", "failed")]
)
async def test_a_lost_reply_pauses_the_device_until_an_operator_resolves_it(bench, doser, found, status):
    doser.primed = True
    doser.lose_reply("DOSE")
    record = await bench.agent.invoke(D, "dispense", DOSE, action_id="a")
    assert (record["status"], record["state"]) == ("unknown", "PAUSED")
    await bench.operator("reset")
    bench.advance(86_400)
    await bench.restart()
    assert (await bench.agent.invoke(D, "dispense", DOSE, action_id="a"))["replayed"]
    assert code(await bench.agent.invoke(D, "dispense", DOSE)) == ("refused", "needs_attention")
    assert code(await bench.agent("resolve", action_id="a", outcome="done")) == ("refused", "not_permitted")

    record = await bench.operator("resolve", action_id="a", outcome=found)
    assert (record["status"], record["state"], record["result"]["outcome"]) == (status, "READY", found)
    assert (await bench.operator("resolve", action_id="a", outcome="done"))["status"] == "refused"
    await bench.restart()
    assert (await bench.state(), doser.writes) == ("READY", ["DOSE 50.0"])


async def test_a_proof_or_a_read_back_settles_a_lost_reply(bench, doser):
    doser.lose_reply("PRIME")
    doser.lose_reply("SP")
    assert code(await bench.agent.invoke(D, "prime")) == "succeeded"
    assert code(await bench.agent.set(D, "setpoint_c", 30)) == "succeeded"
    assert doser.writes == ["PRIME", "SP 30.0"]


async def test_a_proof_that_does_not_hold_settles_nothing_until_it_does(bench, doser):
    doser.faults["PRIME"] = lambda line, carry_out: None
    assert (await bench.agent.invoke(D, "prime", action_id="a"))["status"] == "unknown"
    doser.primed = True
    await bench.restart()
    await eventually(lambda: bench.kernel.devices.real(D).state == "READY")
    assert code(await bench.agent("wait", action_id="a")) == "succeeded"
    assert doser.writes == ["PRIME"]


async def test_an_instrument_that_restarts_in_mid_action_confirms_nothing(bench, doser):
    doser.primed = doser.hold = True
    await bench.agent.invoke(D, "dispense", DOSE, action_id="a", wait_s=0)
    await eventually(lambda: doser.received.count("BUSY?") > 1)
    doser.power_off()
    doser.finish()
    doser.power_on()
    assert (await bench.agent("wait", action_id="a"))["status"] == "unknown"
    assert (await bench.events("device_lost"))[0].data["in_use"]


async def test_the_interlocks_of_an_unknown_action_stay_watched(bench, doser):
    doser.primed = doser.hold = True
    doser.lose_reply("DOSE")
    await bench.agent.invoke(D, "dispense", DOSE)
    assert doser.dosing
    doser.lid_closed = False
    await eventually(lambda: not doser.dosing)


async def test_they_judge_a_pose_in_the_base_frame(lab, doser):
    """The doser plays a needle that may go below 200 mm only with the lid closed."""
    kind = lab / "HardwareType/Doser"

    def axes(line):
        return "".join(line.replace("AXIS", f"{each}_mm") + "\n" for each in "xyz")

    mm = "type: number, unit: mm, resolution: 1"
    lower = "actions:\n  lower:\n    pose: true\n    parameters:\n      frame: {type: string}\n"
    declared = axes(f"  AXIS: {{access: get, {mm}}}") + lower + axes(f"      AXIS: {{{mm}}}")
    edit(kind / "capabilities.yaml", "actions:\n", declared)
    edit(kind / "protocol.yaml", "  get:\n", "  get:\n" + axes('    AXIS: {send: "SP?", expect: "{value}"}'))
    sent = '    lower: {send: "DOSE {frame} {x_mm:.0f} {y_mm:.0f} {z_mm:.0f}", expect: OK, until: "!dosing"}'
    edit(kind / "protocol.yaml", "  actions:\n", f"  actions:\n{sent}\n")
    edit(kind / "safety.yaml", "hard_limits:\n", "hard_limits:\n" + axes("  lower.AXIS: {min: 0, max: 900}"))
    guard = "  - {name: low, guards: [lower], require: args.z_mm > 200 || lid_closed}\n"
    edit(kind / "safety.yaml", "interlocks:\n", f"interlocks:\n{guard}")
    frames = "frames: {camera: {frame: base, z_mm: 900, roll_deg: 180}}\n"
    (lab / f"HardwareInstance/{D}/relations.yaml").write_text(frames, encoding="utf-8")
    doser.primed = doser.hold = True
    doser.faults["DOSE"] = lambda line, carry_out: carry_out("DOSE 1") and None
    async with Bench(lab) as bench:
        record = await bench.agent.invoke(D, "lower", {"frame": "camera", "x_mm": 0, "y_mm": 0, "z_mm": 800})
        assert (record["status"], doser.writes, doser.dosing) == ("unknown", ["DOSE base 0 0 100"], True)
        doser.lid_closed = False
        await eventually(lambda: not doser.dosing)
