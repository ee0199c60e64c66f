"""Calibration in the loop: after a control that is off, the run is given what puts it right."""

from collections import Counter
from collections.abc import Iterator

from hardware_mcp.assays.solubility.assay import Assay, Channel
from hardware_mcp.model.errors import Refused
from hardware_mcp.plans.compiled import Step
from hardware_mcp.runs import control
from hardware_mcp.runs.run import Run


def respond(run: Run, step: Step, made: Assay) -> None:
    """`step` is a standard or control that has just been injected, and whose followers have not begun."""
    state = run.state
    latest = next(row for row in made.rows if row.injection.step.number == step.number)
    channel = made.channels[latest.injection.channel]
    followers = [each for each in state.steps.values() if step.number in each.after]
    if channel.problem and not any(
        each.reference and each.reference.role == "standard" for each in followers
    ):
        run.flag("calibration_failed", step.number, channel.problem)
    # After a crash the same step is seen again, and has been answered if an added one follows it directly.
    answers = (each.reference for each in followers if each.number not in state.proposal_of)
    if channel.needs is None or any(each and each.role == channel.needs for each in answers):
        return
    steps: list[Step] = []
    for model in [step] if channel.needs == "control" else _remedy(step, channel, made):
        number, after = max(state.steps) + 1 + len(steps), steps[-1] if steps else step
        fresh = {"number": number, "after": [after.number], "require": None, "delay": None}
        steps.append(model.model_copy(update=fresh))
    if channel.needs == "recalibration":
        how = "gave no agreed value" if channel.drift is None else f"were off by {channel.drift:+.1%}"
        message = f"Two controls in a row {how}. A standard follows, and samples to measure again: "
        run.flag("drift", step.number, f"{message}{max(len(steps) - 2, 0)}.")
    try:
        control.add_steps(run, steps, [n.number for n in followers if state.status_of(n.number) == "pending"])
    except Refused as refusal:
        run.flag("calibration_failed", step.number, f"No injection could be added. {refusal.message}")


def _remedy(checked_by: Step, channel: Channel, made: Assay) -> Iterator[Step]:
    """Each is a request that the plan check has passed. An aliquot is measured again once at most."""
    standards = [row.injection.step for row in channel.standards if row.peak]
    standard = max(standards, key=lambda each: each.reference.concentration_mg_ml if each.reference else 0)
    assert standard.reference
    reference = standard.reference.model_copy(update={"role": "recalibration"})
    yield standard.model_copy(update={"reference": reference, "condition": checked_by.condition})
    times = Counter(row.injection.aliquot for row in made.rows)
    again = [
        each.step
        for each in (row.injection for row in channel.unconfirmed)
        if each.aliquot
        and times[each.aliquot] == 1
        and each.aliquot.volume_ul >= 2 * each.step.args["volume_ul"]
    ]
    if again:
        yield from (*again, checked_by)
