"""Plans of plain steps for the doser, and a short way to see a run through."""

from hardware_mcp.runs import summaries
from tests.support.bench import eventually


def step(kind, device="doser-01", **keys):
    return {"step": kind, "device": device, **keys}


def prime(**keys):
    return step("invoke", action="prime", **keys)


def dose(volume_ul, **keys):
    return step("invoke", action="dispense", args={"volume_ul": volume_ul}, **keys)


def put(name, value, **keys):
    return step("set", name=name, value=value, **keys)


def hold(duration_s, **keys):
    return {"step": "wait", "duration_s": duration_s, **keys}


def plan(*steps, **keys):
    return {"experiment_id": "trial", "operation_sequence": list(steps), **keys}


async def begin(bench, *steps, run_id="r", caller=None, **keys):
    """Started by an agent and approved."""
    started = await (caller or bench.agent)("start_run", run_id=run_id, plan=plan(*steps, **keys))
    assert started["status"] == "awaiting_approval", started
    assert await bench.operator("approve", id=run_id) == {"approved": run_id}


async def outcome(bench, run_id="r"):
    """The run, once it has ended or waits for somebody."""
    return await bench.agent("wait", run_id=run_id, wait_s=60)


async def control(bench, action, run_id="r", caller=None, **params):
    return await (caller or bench.agent)("control_run", run_id=run_id, action=action, **params)


async def shown(bench, condition=lambda run: True, run_id="r"):
    """The run with its steps, once the condition is true of it."""
    run = await bench.service.runs.find(bench.agent.identify(), run_id)
    await eventually(lambda: condition(summaries.summary(run).to_json()))
    return await bench.agent("run_show", run_id=run_id)


def reasons(run):
    return sorted(each["reason"] for each in run["holds"])


def at_step(number):
    return lambda run: number in [each["step"] for each in run["current"]]


def held_by(*wanted):
    return lambda run: reasons(run) == sorted(wanted)
