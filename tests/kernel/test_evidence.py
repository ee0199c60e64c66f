"""What counts as evidence that an action was done, or that a stop took effect."""

import asyncio
import re

import pytest

from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
D, TYPE, DOSE = "doser-01", "HardwareType/Doser", {"volume_ul": 1}
IN_DAEMON = """
from hardware_mcp.driver import Instrument, Link, Result

QUERIES = {"temperature_c": "TEMP?", "setpoint_c": "SP?", "heater_on": "HEAT?", "lid_closed": "LID?",
           "primed": "PRIMED?", "dosing": "BUSY?"}

class Doser(Instrument):
    async def open(self):
        self.link = Link(self.setup, timeout_s=20)
        await self.link.open()

    async def close(self):
        await self.link.close()

    async def read(self, names):
        return {name: await self.link.query(QUERIES[name]) for name in names}

    async def set_setpoint_c(self, ctx, value):
        await self.link.ask(f"SP {value}")

    async def set_heater_on(self, ctx, value):
        await self.link.ask(f"HEAT {value:d}")

    async def do_prime(self, ctx):
        await self.link.ask("PRIME")

    async def do_purge(self, ctx):
        await self.link.ask("PURGE")
        return Result({}, "signal")

    async def do_dispense(self, ctx, volume_ul):
        await self.link.ask(f"DOSE {volume_ul}")
        await self._end(ctx)

    async def _end(self, ctx):
        await ctx.until("!dosing")

    async def halt(self):
        await self.link.halt("STOP", accept="OK".__eq__)
"""
SOCKET = """
import socket, threading

class Link:
    def __init__(self, setup, timeout_s):
        self.file = socket.create_connection(("127.0.0.1", setup.connection.port)).makefile("rw")
        self.lock = threading.Lock()

    def ask(self, line, accept=None):
        with self.lock:
            print(line, file=self.file, flush=True)
            return self.file.readline().strip()

    query = halt = ask
    open = close = lambda self: None
"""
every_driver = pytest.mark.parametrize("driver", ["line", "python", "worker"])
python_drivers = pytest.mark.parametrize("driver", ["python", "worker"])


def with_driver(lab, driver, *changes):
    """The doser as a lab would write it: nothing says whether its status lags."""
    protocol, source = lab / TYPE / "protocol.yaml", IN_DAEMON
    edit(protocol, ", lag_ms: 0", "")
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    if driver == "worker":
        source = SOCKET + re.sub("async |await |Link, ", "", source)
    if driver != "line":
        options = f"{{worker: {str(driver == 'worker').lower()}, timeout_ms: 20000}}"
        protocol.write_text(
            f"driver: python\ntransport: {{kind: tcp}}\npython: {options}\n", encoding="utf-8"
        )
        (lab / TYPE / "driver.py").write_text(source, encoding="utf-8")
    return Bench(lab)


def status_after_dose(doser, replies):
    """From the next dose on, BUSY? gets these replies in turn, and then the last one. Gives those to come."""
    left = list(replies)

    def dose(line, carry_out):
        doser.faults["BUSY?"] = lambda *_: left.pop(0) if len(left) > 1 else left[0]
        return carry_out(line)

    doser.primed, doser.faults["DOSE"] = True, dose
    return left


def ending(record):
    return code(record), record["confirmed_by"], record["state"]


@every_driver
async def test_a_status_that_lags_its_command_is_waited_for(lab, doser, driver):
    left = status_after_dose(doser, "01110")
    async with with_driver(lab, driver) as bench:
        assert ending(await bench.agent.invoke(D, "dispense", DOSE)) == ("succeeded", "signal", "READY")
    assert left == ["0"]


async def test_a_setting_waits_for_a_lagging_status_too(lab, doser):
    edit(lab / TYPE / "protocol.yaml", '.1f}", expect: OK}', '.1f}", expect: OK, until: "!dosing"}')
    left = status_after_dose(doser, "01110")
    doser.faults["SP"] = doser.faults["DOSE"]
    async with with_driver(lab, "line") as bench:
        assert code(await bench.agent.set(D, "setpoint_c", 30)) == "succeeded"
    assert left == ["0"]


@pytest.mark.parametrize(
    "replies", ["0", ["ERR 1", "0"]], ids=["too short to see", "no reading is no change"]
)
async def test_an_action_that_never_shows_ends_before_its_deadline_with_no_signal(lab, doser, replies):
    status_after_dose(doser, replies)
    async with with_driver(lab, "line") as bench:
        assert ending(await bench.agent.invoke(D, "dispense", DOSE)) == (
            "succeeded",
            "acknowledgement",
            "READY",
        )
    assert doser.writes == ["DOSE 1.0"]


async def test_only_the_prime_that_changes_something_is_confirmed_by_signal(lab, doser):
    async with with_driver(lab, "line") as bench:
        assert ending(await bench.agent.invoke(D, "prime")) == ("succeeded", "signal", "READY")
        assert doser.received[doser.received.index("PRIME") + 1 :] == ["PRIMED?"]
        assert ending(await bench.agent.invoke(D, "prime")) == ("succeeded", "acknowledgement", "READY")


@python_drivers
async def test_a_method_that_only_writes_is_only_acknowledged(lab, doser, driver):
    async with with_driver(lab, driver) as bench:
        assert ending(await bench.agent.invoke(D, "prime")) == ("succeeded", "acknowledgement", "READY")
        assert ending(await bench.operator.invoke(D, "purge")) == ("succeeded", "signal", "READY")
    assert doser.writes == ["PRIME", "PURGE"]


@pytest.mark.parametrize("start", ['"dosing"', "START"], ids=["written out", "computed"])
async def test_a_driver_that_waits_for_the_start_itself_is_not_held_up(lab, doser, start):
    status_after_dose(doser, "10")
    both = ("await ctx.until(", f"await ctx.until({start})\n        await ctx.until(")
    async with with_driver(lab, "python", both, ("QUERIES =", 'START = "dosing"\nQUERIES =')) as bench:
        assert ending(await bench.agent.invoke(D, "dispense", DOSE)) == ("succeeded", "signal", "READY")


async def test_a_signal_says_nothing_of_a_command_that_follows_it(lab, doser):
    status_after_dose(doser, "10")
    later = ("await self._end(ctx)", 'await self._end(ctx)\n        await self.link.ask("PURGE")')
    async with with_driver(lab, "python", later) as bench:
        assert (await bench.agent.invoke(D, "dispense", DOSE))["confirmed_by"] == "acknowledgement"


async def test_a_proof_that_was_true_before_settles_nothing_also_after_a_restart(lab, doser):
    edit(lab / TYPE / "capabilities.yaml", "duration_ms: 500", 'duration_ms: 1\n    proof: "!dosing"')
    edit(lab / TYPE / "protocol.yaml", "timeout_ms: 1000", "timeout_ms: 400")
    doser.primed, doser.faults["DOSE"] = True, lambda line, carry_out: "garbled"
    async with Bench(lab) as bench:
        record = await bench.agent.invoke(D, "dispense", DOSE, action_id="a")
        assert (record["status"], record["state"]) == ("unknown", "PAUSED")
        await bench.restart()
        await bench.kernel.unknown_outcomes.reconcile(bench.kernel.devices.real(D))
        assert (await bench.agent("wait", action_id="a"))["status"] == "unknown"


async def test_a_proof_that_was_true_before_counts_once_it_was_seen_to_change(lab, doser):
    edit(lab / TYPE / "capabilities.yaml", "duration_ms: 500", 'duration_ms: 5000\n    proof: "!dosing"')
    left, dose = status_after_dose(doser, "0110"), doser.faults["DOSE"]
    doser.faults["DOSE"] = lambda *args: dose(*args) and "garbled"
    async with Bench(lab) as bench:
        assert ending(await bench.agent.invoke(D, "dispense", DOSE)) == ("succeeded", "signal", "READY")
    assert left == ["0"]


@every_driver
async def test_an_overload_is_no_reading_and_passes_no_interlock(lab, doser, driver):
    doser.primed = True
    async with with_driver(lab, driver) as bench:
        for doser.temperature_c in ("-9.90000000E+37", "+9.91E+37", "9.9e37"):
            assert await bench.agent.get(D, "temperature_c") is None
            assert code(await bench.agent.invoke(D, "dispense", DOSE)) == ("refused", "interlock_open")
        doser.temperature_c = "-9.9E+01"
        assert await bench.agent.get(D, "temperature_c") == -99
    assert doser.writes == []


async def test_an_overload_in_a_result_fails_the_action(lab, doser):
    edit(lab / TYPE / "protocol.yaml", "PRIME, expect: OK", 'PRIME, expect: "OK {pressure_bar:f}"')
    doser.faults["PRIME"] = lambda line, carry_out: carry_out(line) + " +9.91E+37"
    async with Bench(lab) as bench:
        record = await bench.agent.invoke(D, "prime")
    assert (code(record), record["result"]) == (("failed", "device_fault"), {})
    assert "no value for pressure_bar" in record["error"]["message"]


async def test_an_overload_among_many_values_is_null(lab, doser):
    wells = ('Result({}, "signal")', '{"values": {"A1": 0.5, "A2": 9.9e37}, "trace": [1, -9.9e37]}')
    async with with_driver(lab, "python", wells) as bench:
        record = await bench.operator.invoke(D, "purge")
    assert record["result"] == {"values": {"A1": 0.5, "A2": None}, "trace": [1, None]}


async def test_a_fault_in_mid_action_is_seen_though_nothing_polls_for_it(lab, doser):
    alarm = "  alarms: [{code: high, when: setpoint_c > 90, message: It ran away.}]\n  get:"
    edit(lab / TYPE / "protocol.yaml", "  get:", alarm)
    doser.primed = doser.hold = True
    async with Bench(lab) as bench:
        dose = asyncio.create_task(bench.agent.invoke(D, "dispense", DOSE))
        await eventually(lambda: doser.dosing)
        doser.setpoint_c = 95
        assert (code(await dose), doser.dosing) == (("failed", "device_fault"), False)


OPEN_LID = '  alarms: [{code: lid, when: "!lid_closed", message: The lid is open.}]\n  get:'


async def test_nothing_starts_under_a_fault_that_nobody_has_read_yet(lab, doser):
    edit(lab / TYPE / "protocol.yaml", "  get:", OPEN_LID)
    doser.lid_closed = False
    async with Bench(lab) as bench:
        assert code(await bench.agent.set(D, "heater_on", True)) == ("refused", "needs_attention")
    assert "HEAT 1" not in doser.writes


async def test_a_fault_switches_off_what_is_on_though_nothing_polls_for_it(lab, doser):
    edit(lab / TYPE / "protocol.yaml", "  get:", OPEN_LID)
    async with Bench(lab) as bench:
        assert code(await bench.agent.set(D, "heater_on", True)) == "succeeded"
        doser.lid_closed = False
        await eventually(lambda: bench.advance(4) or not doser.heater_on)
        assert doser.writes == ["HEAT 1", "STOP", "HEAT 0"]


EMPTY_HALT = ('await self.link.halt("STOP", accept="OK".__eq__)', "pass")


@python_drivers
async def test_an_empty_halt_does_not_pass_for_a_stop(lab, doser, driver):
    doser.primed = doser.hold = True
    async with with_driver(lab, driver, EMPTY_HALT) as bench:
        await bench.agent.invoke(D, "dispense", DOSE, action_id="a", wait_s=0)
        await eventually(lambda: doser.dosing)
        assert not (await bench.agent("stop"))["confirmed"]
        assert ((await bench.agent("wait", action_id="a"))["status"], doser.dosing) == ("unknown", True)


@pytest.mark.parametrize("safe_state", [True, False])
async def test_beside_an_empty_halt_only_the_safe_state_confirms_a_stop(lab, doser, safe_state):
    if not safe_state:
        edit(lab / TYPE / "safety.yaml", "safe_state: {heater_on: false}", "note: None.")
    async with with_driver(lab, "python", EMPTY_HALT) as bench:
        await bench.agent.set(D, "heater_on", True)
        assert (await bench.agent("stop"))["confirmed"] is safe_state
        await bench.operator("reset")
        assert code(await bench.agent.invoke(D, "prime")) == "succeeded"
    assert doser.writes[:2] == ["HEAT 1", "HEAT 0"]
