"""The wall clock is set, or the machine sleeps."""

import sys
import time
from datetime import timedelta

import pytest

from hardware_mcp.experience.timeline import timeline
from hardware_mcp.model.devices import Reading
from hardware_mcp.model.errors import Refused
from tests.support.bench import Bench, code, eventually

pytestmark = pytest.mark.anyio
D, HOUR_S, DAY_S = "doser-01", 3600, 24 * 3600


@pytest.fixture
async def bench(lab):
    async with Bench(lab) as served:
        yield served


async def sample(bench, value, age_s=0):
    at = (bench.clock.now() - timedelta(seconds=age_s)).isoformat(timespec="milliseconds")
    bench.kernel.journal.sample(D, "temperature_c", Reading(at=at, value=value))
    await bench.kernel.journal.settled()
    return [each.value for _, each in bench.kernel.journal.read.series(D, "temperature_c")][::-1]


@pytest.mark.parametrize("restarts", [0, 2])
@pytest.mark.parametrize("days", [40, -40])
async def test_a_clock_that_is_wrong_for_a_moment_deletes_no_sample(bench, days, restarts):
    await sample(bench, 1, age_s=29 * DAY_S)
    await sample(bench, 2)
    bench.clock.wall_ahead_s = days * DAY_S
    for _ in range(restarts):
        await bench.restart()
    await sample(bench, 3)
    bench.advance(60)
    await sample(bench, 4)
    bench.clock.wall_ahead_s = 0
    assert await sample(bench, 5) == [1, 2, 3, 4, 5]


async def test_samples_stamped_in_the_future_keep_no_old_ones_from_going(bench):
    bench.clock.wall_ahead_s = 9000 * DAY_S
    for value in (1, 2, 3):
        await sample(bench, value)
    bench.clock.wall_ahead_s = 0
    await sample(bench, 4)
    bench.advance(31 * DAY_S)
    assert await sample(bench, 5) == [1, 2, 3, 5]


async def test_pruning_catches_up_with_the_time_that_the_daemon_was_off(bench):
    await sample(bench, 1)
    bench.clock.wall_ahead_s = 40 * DAY_S
    await bench.restart()
    bench.advance(4 * DAY_S)
    assert await sample(bench, 2) == [2]


@pytest.mark.skipif(sys.platform != "linux", reason="It stands in for Linux's clock.")
async def test_a_sleep_ends_a_lease_a_waiting_request_and_a_cached_reading(bench, doser, monkeypatch):
    await bench.agent("acquire", devices=[D], ttl_s=600)
    await bench.agent.set(D, "setpoint_c", 70, action_id="a")
    await bench.agent.get(D, "temperature_c")
    doser.temperature_c = 60.0
    awake = time.clock_gettime
    with monkeypatch.context() as slept:
        slept.setattr(time, "clock_gettime", lambda of: awake(of) + 8 * HOUR_S * (of == time.CLOCK_BOOTTIME))
        assert code(await bench.operator("approve", id="a")) == ("refused", "not_found")
        got = await bench.agent("get", device=D, names=["temperature_c"], max_age_ms=600_000)
        assert got["readings"]["temperature_c"]["value"] == 60
        await eventually(lambda: not bench.kernel.leases.held)
    assert "SP 70.0" not in doser.writes


async def test_a_request_that_has_expired_by_the_wall_clock_alone_cannot_be_approved(bench, doser):
    for action_id, value in (("late", 70), ("spared", 71)):
        await bench.agent.set(D, "setpoint_c", value, action_id=action_id)
    bench.clock.wall_ahead_s = 8 * HOUR_S
    bench.advance(1)
    assert code(await bench.operator("approve", id="late")) == ("refused", "not_found")
    assert code(await bench.agent("wait", action_id="late")) == ("refused", "not_permitted")
    bench.clock.wall_ahead_s = 0
    await bench.operator("approve", id="spared")
    await bench.agent("wait", action_id="spared")
    assert doser.writes == ["SP 71.0"]


async def test_what_was_stamped_ahead_neither_hides_nor_outlasts_the_rest(bench):
    bench.clock.wall_ahead_s = 40 * DAY_S
    await bench.agent("acquire", devices=[D])
    invited = await bench.operator("bench_invite", name="east")
    bench.clock.wall_ahead_s = 0
    await bench.agent.set(D, "setpoint_c", 30, action_id="a")
    assert [each["action_id"] for each in (await bench.agent("evidence", device=D))["actions"]] == ["a"]
    with pytest.raises(Refused, match="expired"):
        await bench.service.federation.registration.require_invitation(invited["code"])
    tomorrow = (bench.clock.now() + timedelta(days=1)).isoformat()
    later = timeline(bench.kernel.journal.read, D, since=tomorrow, until=None, reads=False)
    assert [each.kind for each in later] == ["lease_acquired"]
