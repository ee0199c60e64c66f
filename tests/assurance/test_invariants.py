"""Agents, operators, faults and restarts in a seeded order, judged by what the instruments received."""

import asyncio
import contextlib
import random
import sqlite3
from collections import Counter

import pytest

from hardware_mcp.journal import audit
from hardware_mcp.journal.journal import Journal
from hardware_mcp.journal.reader import reading
from hardware_mcp.kernel.actions.records import Records
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.model.layout import journal_file
from hardware_mcp.safety import request
from tests.support.bench import Bench
from tests.support.doser import Doser
from tests.support.labs import edit, make_lab

pytestmark = pytest.mark.anyio

LIMITS = {"DOSE": (1, 4000), "SP": (5, 80)}
HALTS = ("STOP", "HEAT 0")
CAUSES_OF_HALTS = {"stop", "stop_report", "halt", "interlock_tripped"}
MOVES = {
    "request": 30,
    "repeat": 12,
    "approve": 6,
    "resolve": 8,
    "reset": 8,
    "mend": 8,
    "cancel": 4,
    "lease": 4,
    "stop": 3,
    "fault": 6,
    "pass_time": 1,
    "restart": 1,
    "crash": 2,
}


class Witness(Doser):
    """Judges each write as it arrives. No two requests share a value, so a value names its action_id."""

    def __init__(self, lab, name):
        self.lab, self.name, self.stopped = lab, name, False
        super().__init__()
        self.primed = True

    def carry_out(self, line):
        word, _, text = line.partition(" ")
        if self.stopped and not line.endswith("?") and line not in HALTS:
            self.lab.broken.add("only halts and safe states follow a stop")
        if word in LIMITS:
            self._judge(word, float(text))
        return super().carry_out(line)

    def _judge(self, word, value):
        lab, (low, high) = self.lab, LIMITS[word]
        action_id = lab.ids.get((word, value))
        lab.sent[action_id] += 1
        if not low <= value <= high:
            lab.broken.add("no value outside a hard limit is sent")
        if lab.sent[action_id] > 1:
            lab.broken.add("no action_id is sent twice")
        with reading(lab.root) as journal:
            events = list(journal.events(device=self.name, kinds=["action_dispatched"]))
        if not any(each.action_id == action_id and value in each.data["args"].values() for each in events):
            lab.broken.add("every write is in the journal")


class Lab:
    def __init__(self, root, seed):
        self.root, self.chance = root, random.Random(seed)
        self.broken, self.sent, self.ids, self.asked, self.calls = set(), Counter(), {}, [], []
        self.dosers = [Witness(self, name) for name in ("doser-01", "doser-02")]
        make_lab(root, {each.name: each.port for each in self.dosers})
        edit(root / "HardwareType/Doser/protocol.yaml", "timeout_ms: 1000", "timeout_ms: 100")
        edit(root / "HardwareType/Doser/safety.yaml", "    hint:", "    period_ms: 10\n    hint:")
        self.bench = Bench(root)
        self.agents = [
            self.bench.caller(name, via) for name, via in (("a", "mcp"), ("b", "cli"), ("c", "sdk"))
        ]
        self.operators = [self.bench.operator, self.bench.caller("#2", token=self.bench.operator_token)]

    async def explore(self, steps):
        with self.dosers[0], self.dosers[1]:
            async with self.bench:
                for move in self.chance.choices(list(MOVES), list(MOVES.values()), k=steps):
                    await getattr(self, move)(self.chance.choice(self.dosers))
                    # Often the next move comes while this one is still on its way.
                    if self.calls and self.chance.random() < 0.6:
                        await asyncio.wait(self.calls[-1:], timeout=0.03)
                    if self.broken:
                        break
                await self._hang_up()
        with reading(self.root) as journal:
            halted = {
                name
                for event in journal.events(kinds=list(CAUSES_OF_HALTS))
                for name in event.data.get("devices", [event.device])
            }
        if any(set(HALTS) & set(each.writes) and each.name not in halted for each in self.dosers):
            self.broken.add("every write is in the journal")
        return self.broken

    def _start(self, caller, operation, **params):
        self.calls.append(asyncio.create_task(caller(operation, **params)))

    async def _hang_up(self):
        for call in self.calls:
            call.cancel()
        for answer in await asyncio.gather(*self.calls, return_exceptions=True):
            assert isinstance(answer, dict | asyncio.CancelledError)
            assert "The daemon failed" not in str(answer)
        self.calls.clear()

    async def request(self, doser, action_id=None):
        action_id = action_id or f"id-{len(self.asked)}"
        word = self.chance.choice(["DOSE", "DOSE", "SP"])
        while (
            word,
            value := self.chance.randrange(-100, 46_000 if word == "DOSE" else 900) / 10,
        ) in self.ids:
            pass
        self.ids[word, value] = action_id
        params = {"device": doser.name, "action_id": action_id}
        if word == "DOSE":
            volume = self.chance.choice([value, f"{value / 1000:.4f} mL"])
            operation, params = "invoke", params | {"action": "dispense", "args": {"volume_ul": volume}}
        else:
            operation, params = "set", params | {"name": "setpoint_c", "value": value}
        self.asked.append((self.chance.choice(self.agents + self.operators), operation, params))
        self._start(*self.asked[-1][:2], **params)

    async def repeat(self, doser):
        for caller, operation, params in self.chance.sample(self.asked[-6:], min(len(self.asked), 2)):
            if self.chance.random() < 0.2:
                await self.request(doser, params["action_id"])
            else:
                self._start(self.chance.choice([caller, caller, *self.agents[:1]]), operation, **params)

    async def cancel(self, doser):
        for caller, _, params in self.asked[-2:]:
            self._start(caller, "cancel", action_id=params["action_id"])

    async def approve(self, doser):
        operator = self.chance.choice(self.operators)
        for pending in (await operator("approvals"))["approvals"]:
            self._start(operator, self.chance.choice(["approve", "approve", "deny"]), id=pending["action_id"])

    async def resolve(self, doser):
        operator, outcome = self.chance.choice(self.operators), self.chance.choice(["done", "not-done"])
        for record in (await operator("history", status="unknown"))["actions"]:
            self._start(operator, "resolve", action_id=record["action_id"], outcome=outcome)

    async def lease(self, doser):
        if self.chance.random() < 0.4:
            self._start(self.chance.choice(self.agents), "acquire", devices=[doser.name], ttl_s=60)
        else:
            await self.bench.operator("acquire", devices=[doser.name], take_over=True)
            self._start(self.bench.operator, "release", devices=[doser.name])

    async def stop(self, doser):
        stopped = self.chance.choice([[doser], self.dosers])
        await self.chance.choice(self.agents)("stop", device=doser.name if len(stopped) == 1 else None)
        for each in stopped:
            each.stopped = True

    async def reset(self, doser):
        doser.stopped = False
        await self.chance.choice(self.operators)("reset", device=doser.name)

    async def fault(self, doser):
        match self.chance.choice(["lost reply", "lid", "slow dose", "power cut"]):
            case "lost reply":
                doser.lose_reply(self.chance.choice(["DOSE", "SP", "STOP"]))
            case "lid":
                doser.lid_closed = False
            case "slow dose":
                doser.hold = True
            case "power cut":
                doser.power_off()
                doser.power_on()

    async def mend(self, doser):
        for each in self.dosers:
            each.lid_closed, each.hold, each.dosing = True, False, False

    async def pass_time(self, doser):
        self.bench.advance(1000)

    async def restart(self, doser):
        await self._hang_up()
        await self.bench.restart()

    async def crash(self, doser):
        """Nothing that the daemon does from this moment on reaches an instrument or stays in the journal."""
        with contextlib.closing(sqlite3.connect(":memory:")) as saved:
            for each in self.dosers:
                each.power_off()
            with contextlib.closing(sqlite3.connect(journal_file(self.root))) as live:
                live.backup(saved)
            await self._hang_up()
            await self.bench.__aexit__()
            with contextlib.closing(sqlite3.connect(journal_file(self.root))) as live:
                saved.backup(live)
            journal_file(self.root).with_name("journal.tail").unlink()  # It would tell of the lost end.
        for each in self.dosers:
            each.power_on()
        await self.bench.__aenter__()


@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_the_invariants_hold(tmp_path, seed):
    lab = Lab(tmp_path, seed)
    assert await lab.explore(150) == set()
    assert lab.sent
    assert audit.verify(tmp_path).valid


async def commit_all_but_dispatches(journal, event, facts=None, **options):
    if event.kind != "action_dispatched":
        await COMMIT(journal, event, facts, **options)


COMMIT = Journal.commit
GUARDS = {
    "no value outside a hard limit is sent": (request, "require_hard_limits", lambda *_: None),
    "no action_id is sent twice": (Records, "used", lambda *_: None),
    "only halts and safe states follow a stop": (Device, "require_usable", lambda *_: None),
    "every write is in the journal": (Journal, "commit", commit_all_but_dispatches),
}


@pytest.mark.parametrize("invariant", GUARDS)
async def test_an_invariant_breaks_once_its_guard_is_taken_out(tmp_path, monkeypatch, invariant):
    monkeypatch.setattr(*GUARDS[invariant])
    for seed in range(1, 20):
        if broken := await Lab(tmp_path / str(seed), seed).explore(150):
            break
    assert broken == {invariant}
