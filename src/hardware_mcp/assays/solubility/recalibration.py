"""Calibration in the loop: after a control that is off, the run is given what puts it right."""

from collections import Counter
from collections.abc import Iterator

from hardware_mcp.assays.solubility.concentrations import Channel, Replay
from hardware_mcp.assays.solubility.standards import reference_of
from hardware_mcp.plugin import CompiledStep, Correction, RunSnapshot


def correction(run: RunSnapshot, step: CompiledStep, replay: Replay) -> Correction:
    """`step` is a standard or control that has just been injected."""
    latest = next(row for row in replay.rows if row.injection.step.number == step.number)
    channel = replay.channels[latest.injection.channel]
    followers = (each for each in run.steps.values() if step.number in each.after)
    roles = {each.number: reference.role for each in followers if (reference := reference_of(each))}
    found = Correction(if_refused=("calibration_failed", "No injection could be added."))
    if channel.problem and "standard" not in roles.values():
        found.flags.append(("calibration_failed", channel.problem))
    # After a crash the same step is seen again, and has been answered if an added one follows it directly.
    if channel.needs is None or any(n in run.added and role == channel.needs for n, role in roles.items()):
        return found
    found.steps = [step] if channel.needs == "control" else list(_remedy(step, channel, replay))
    if channel.needs == "recalibration":
        how = "gave no agreed value" if channel.drift is None else f"were off by {channel.drift:+.1%}"
        message = f"Two controls in a row {how}. A standard follows, and samples to measure again: "
        found.flags.append(("drift", f"{message}{max(len(found.steps) - 2, 0)}."))
    return found


def _remedy(control: CompiledStep, channel: Channel, replay: Replay) -> Iterator[CompiledStep]:
    """Each is a request that the plan check has passed. An aliquot is measured again once at most."""
    standards = [row.injection for row in channel.standards if row.peak]
    standard = max(
        standards, key=lambda each: each.reference.concentration_mg_ml if each.reference else 0
    ).step
    data = (standard.data or {}) | {"role": "recalibration"}
    yield standard.model_copy(update={"data": data, "condition": control.condition})
    times = Counter(row.injection.aliquot for row in replay.rows)
    again = [
        each.step
        for each in (row.injection for row in channel.unconfirmed)
        if each.aliquot
        and times[each.aliquot] == 1
        and each.aliquot.volume_ul >= 2 * each.step.args["volume_ul"]
    ]
    if again:
        yield from (*again, control)
