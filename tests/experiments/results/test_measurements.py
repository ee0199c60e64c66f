"""What counts as a measurement of a step."""

import pytest

from hardware_mcp.plugin import CompiledStep, EndedStep, KeyParameter, RunSnapshot
from hardware_mcp.results.measurements import measurements


@pytest.mark.parametrize(("actual", "flags"), [(29.7, []), (None, ["missing"])])
def test_a_hold_gives_the_temperature_that_was_read_at_its_end(actual, flags):
    key = KeyParameter(name="temperature_c", target=30, unit="degC", measured_by="temperature_c", device="h")
    step = CompiledStep(number=1, kind="hold", summary="", plan_step=1, operation="x", device="h", key=key)
    ended = EndedStep(step, succeeded=True, ended_t=2, device="h", actual=actual)
    (found,) = measurements(RunSnapshot("r", {1: step}, (), [ended], {}, {}, None), [])
    assert (found.quantity, found.value, found.unit) == ("temperature_c", actual, "degC")
    assert (found.time_s, found.flags) == (2, flags)
