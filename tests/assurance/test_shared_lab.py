"""Runs, single calls, people and vanishing agents share labware in a seeded order. The world is the judge."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter
from dataclasses import replace

import pytest

from hardware_mcp.kernel.actions.pipeline import Pipeline
from hardware_mcp.kernel.devices.device import Device
from hardware_mcp.kernel.inventory.reservations import Reservations
from hardware_mcp.kernel.inventory.service import Inventory
from hardware_mcp.kernel.supervision.supervisor import Supervisor
from hardware_mcp.safety.rules import LabRules
from tests.assurance import world as worlds
from tests.assurance.world import HAZARD, LIQUIDS, ROBOTS, RULE, SLOTS, SWITCHES, TEMPERATURES_C, TOP, World
from tests.support.bench import Bench, PushedClock, eventually
from tests.support.runs import hold, plan, put, step

pytestmark = pytest.mark.anyio

RESERVED = "nobody but a run changes the labware that it was checked with"
OWNED = "at rest, what is on has somebody in charge or is in the inbox"
RUN_ENDED = "a run that fails or is cancelled leaves nothing of its own on"
VANISHED = "the laser of an agent that has vanished is off"
SHUT_DOWN = "a shutdown leaves nothing on"
BOOKS = "in the end the books agree with the world"

MOVES = {
    "heat": 14,
    "light": 6,
    "carry": 12,
    "fill": 8,
    "book": 10,
    "start_run": 9,
    "control_run": 9,
    "come_or_go": 5,
    "lease": 3,
    "stop": 1,
    "mishap": 3,
    "tidy": 7,
    "pass_time": 6,
    "rest": 5,
    "restart": 0.7,
}
DEVICES = (*SWITCHES, *ROBOTS)
ANNOUNCEMENTS = ("left_on", "device_lost", "halt_pending", "stop")
LONGER_THAN_ANY_GRACE_S = 9


class StillClock(PushedClock):
    """No lease, grace or hold runs out because the machine is slow."""

    def monotonic(self):
        return self.ahead_s


class Lab:
    def __init__(self, root, seed):
        self.chance, self.world = random.Random(seed), World(random.Random(seed), self)
        self.bench = bench = Bench(worlds.make_lab(root))
        bench.clock = StillClock()
        self.operator, self.script = bench.operator, bench.caller("script")
        self.chats = {name: bench.caller(name, "mcp") for name in ("ann", "bob")}
        self.calls, self.unheeded = [], []
        self.attached, self.cups_of, self.leaves_on = {}, {}, {}
        self.in_charge = {}
        """By device, who last did anything to it but switch it off, and where the journal was by then."""
        self.seen_to = set()
        """Devices that are unplugged, and that a person has reset all the same."""
        self.hands, self.booking = asyncio.Lock(), None

    async def explore(self, steps, moves=MOVES, until=None):
        world = self.world
        async with self.bench:
            await self._join(self.chats)
            for name, cup in world.cups.items():
                await self.operator("inventory_add", barcode=name, kind="cup", slot=cup.slot)
            for move in self.chance.choices(list(moves), list(moves.values()), k=steps):
                await getattr(self, move)()
                # Often the next move comes while this one is still on its way.
                if self.chance.random() < 0.7:
                    await self._catch_up()
                world.go_on()
                if until in world.broken:
                    break
            else:
                await self._wind_up()
            await self._hang_up()
        return world.broken

    # What the world tells, and what is judged then.

    def arrives(self, agent, device, name, args):
        self.world.tell("    arrives:", agent, device, name, args)
        if device in SWITCHES and args["value"] is not False:
            self.in_charge[device] = agent, self.bench.kernel.journal.read.last_seq()

    def changes(self, agent, device, name, args, paused=()):
        world = self.world
        heats = device == "heater" and args["value"] is not False
        cups = set(world.in_slot(TOP) if heats else [args.get("cup"), args.get("source")])
        world.change(agent, device, name, args)
        for run_id, run in self.bench.service.runs.live.items():
            under_way = run.state.started_at and not run.state.ending
            if under_way and agent != run.caller.name and run_id not in paused:
                world.require(cups.isdisjoint(self.cups_of[run_id]), RESERVED)

    async def rest(self):
        """Until a round of the daemon's clock finds nothing more to do."""
        kernel, before = self.bench.kernel, None
        await self._answers()
        while before != (before := kernel.journal.read.last_seq()):
            await self._advance(LONGER_THAN_ANY_GRACE_S)
            # The one task that stays keeps the time.
            await eventually(
                lambda: (
                    len(kernel.tasks._running) == 1
                    and not any(each.internal_operations for each in kernel.devices)
                ),
                200,
            )
            await kernel.journal.settled()
        inbox = {each.device for each in self.bench.service.alerts() if each.kind in ANNOUNCEMENTS}
        self.world.tell("at rest; announced:", inbox, list(kernel.owners))
        for device in filter(self.world.is_on, SWITCHES):
            self._judge_at_rest(device, device in inbox)

    def _judge_at_rest(self, device, announced):
        world, kernel = self.world, self.bench.kernel
        agent, since = self.in_charge[device]
        run_id, holder = agent.partition("#run-")[2], kernel.leases.holder(kernel.devices.real(device))
        if device in world.unplugged:
            world.require(announced or device in self.seen_to, OWNED)
            return
        gone = (
            run_id not in self.bench.service.runs.live
            if run_id
            else agent in self.chats.keys() - self.attached
        )
        world.require(not gone or announced or (holder and "#run-" not in holder), OWNED)
        if gone and not run_id and device == "laser":
            world.require(holder, VANISHED)
        if gone and run_id and device not in self.leaves_on[run_id]:
            leases = kernel.journal.read.events(after=since, device=device, kinds=["lease_acquired"])
            taken_over = any("#run-" not in each.agent for each in leases)
            world.require(taken_over or self._status(run_id) == "succeeded", RUN_ENDED)

    async def _wind_up(self):
        """Whatever has happened, every run can be ended, and the books put right."""
        world, runs = self.world, self.bench.service.runs
        await self._answers()
        for run_id in list(runs.live):
            self._start(self.operator, "control_run", run_id=run_id, action="cancel")
        world.mishaps.clear()
        async with asyncio.timeout(200):
            while runs.live:
                await self._advance(LONGER_THAN_ANY_GRACE_S)
                await asyncio.sleep(0.02)
        await self.rest()
        await self._tidy()
        for name, cup in world.cups.items():
            shown = await self.operator("inventory", labware=name)
            liquids = {each["substance"] for well in shown["wells"] for each in well["contents"]}
            world.require((shown["slot"], liquids) == (cup.slot, cup.liquids), BOOKS)

    # The moves.

    async def heat(self):
        self._work("heater", "setpoint_c", self.chance.choice(TEMPERATURES_C))

    async def light(self):
        self._work("laser", "power_mw", self.chance.randrange(100))

    async def carry(self):
        self._invoke(self._carrying(self._cup()))

    async def fill(self):
        self._invoke(self._filling(self._cup()))

    async def book(self):
        cup = self._cup()
        if self.chance.random() < 0.4:
            booking = "move", self._carrying(cup)["args"]
        else:
            booking = (
                "refill",
                {"cup": cup, "liquids": self.chance.sample(LIQUIDS, self.chance.choice([1, 1, 2]))},
            )
        self.calls.append(asyncio.create_task(self._book(*booking)))

    async def start_run(self):
        chance, run_id = self.chance, f"r{len(self.cups_of)}"
        steps, keys = self._plan()
        self.cups_of[run_id] = {
            each["args"].get(key) for each in steps if "args" in each for key in ("cup", "source")
        } - {None}
        self.leaves_on[run_id] = keys.get("leave_on", ())
        self.world.tell("start_run", run_id, steps, keys)
        started = await self._agent()("start_run", run_id=run_id, plan=plan(*steps, on_failure="end", **keys))
        self.world.tell("   ", run_id, started["status"], started.get("error"))
        if started["status"] == "awaiting_approval" and chance.random() < 0.8:
            self._start(self.operator, "approve", id=run_id)

    async def control_run(self):
        for run_id, run in self.chance.sample(
            live := list(self.bench.service.runs.live.items()), min(1, len(live))
        ):
            if run.status == "awaiting_approval":
                self._start(self.operator, "approve", id=run_id)
            else:
                action = self.chance.choice(["cancel", "resume" if run.is_paused else "pause", "resume"])
                self._start(self.operator, "control_run", run_id=run_id, action=action)

    async def come_or_go(self):
        name = self.chance.choice(list(self.chats))
        self.world.tell(name, "vanishes" if name in self.attached else "attaches")
        if name in self.attached:
            self.attached.pop(name).close()
        else:
            self._attach(name)

    async def lease(self):
        devices, agent = [self.chance.choice(list(SWITCHES))], self._agent()
        match self.chance.choice(["acquire", "release", "take over"]):
            case "acquire":
                self._start(agent, "acquire", devices=devices, ttl_s=15)
            case "release":
                self._start(agent, "release", devices=devices)
            case "take over":
                self._start(self.operator, "acquire", devices=devices, ttl_s=5, take_over=True)

    async def stop(self):
        self._start(self._agent(), "stop", device=self.chance.choice([None, *DEVICES]))

    async def mishap(self):
        world, device = self.world, self.chance.choice(DEVICES)
        # A setting that cannot be read back is waited for in real time, so none is lost on its way.
        what = self.chance.choice(
            ["fault", "lost reply", "lost command" if device in ROBOTS else "unplugged"]
        )
        world.tell(device, what)
        if what != "unplugged":
            world.mishaps[device] = what
        elif not self.bench.kernel.devices.real(device).jobs:
            world.unplugged.add(device)
            # Nobody could know of heat that is left in a block that does not answer.
            world.cool()

    async def tidy(self):
        self.calls.append(asyncio.create_task(self._tidy()))

    async def pass_time(self):
        self.world.tell("time passes")
        self.world.cool()
        await self._advance(self.chance.choice([1, 2, 4]))

    async def restart(self):
        world, leave_on, names = self.world, self.chance.random() < 0.5, list(self.attached)
        world.tell("shutdown; leave_on:", leave_on)
        async with self.hands:
            answer = await self.operator("shutdown", force=True, leave_on=leave_on)
            world.tell("   ", answer)
            named = {each["device"] for each in answer["left_on"]}
            for device in filter(world.is_on, SWITCHES):
                world.require(leave_on or device in world.unplugged, SHUT_DOWN)
                world.require(device in named, OWNED)
        await self._hang_up()
        await self.bench.restart()
        await self._join(name for name in names if self.chance.random() < 0.7)

    # What the moves are made of.

    def _agent(self):
        return self.chance.choice(
            [self.script, *(self.chats[name] for name in self.attached for _ in range(2))]
        )

    def _cup(self):
        return self.chance.choice([*self.world.cups, *self.world.in_slot(TOP)])

    def _carrying(self, cup, to=None):
        free = [slot for slot in SLOTS if not self.world.in_slot(slot)]
        to = to or self.chance.choice([*free, free[0], TOP])
        return step("invoke", self.chance.choice(ROBOTS), action="move", args={"cup": cup, "to": to})

    def _filling(self, cup):
        source = self.chance.choice([each for each in self.world.cups if each != cup])
        action, args = self.chance.choice(
            [("pour", {"liquid": self.chance.choice(LIQUIDS)}), ("pipette", {"source": source})]
        )
        return step("invoke", self.chance.choice(ROBOTS), action=action, args={"cup": cup} | args)

    def _plan(self):
        chance, cup, device = (
            self.chance,
            self._cup(),
            self.chance.choice(["heater", "heater", "laser", None]),
        )
        steps, off = [], [put(SWITCHES[device], False, device=device)] if device else []
        if device == "heater":
            steps += [] if self.world.in_slot(TOP) else [self._carrying(cup, TOP)]
            steps += [put("setpoint_c", chance.choice(TEMPERATURES_C), device=device)]
        steps += [put(SWITCHES[device], True, device=device)] if device else []
        steps += [hold(0.02)] * chance.choice([0, 1, 1, 2])
        steps += [chance.choice([self._filling, self._carrying])(cup)] * (chance.random() < 0.6 or not device)
        steps += chance.choice([[], off, [step("invoke", chance.choice(ROBOTS), action="jam")]])
        used = sorted({each["device"] for each in steps if "device" in each})
        keys = {"shared": [each for each in used if chance.random() < (0.7 if each in ROBOTS else 0.2)]}
        if device:
            keys |= chance.choice(
                [{}, {}, {"cleanup": off}, {"cleanup": [self._filling(cup)]}, {"leave_on": [device]}]
            )
        return steps, keys

    def _work(self, device, setting, level):
        switch = SWITCHES[device]
        name, value = self.chance.choice(
            [(setting, level), (setting, level), (switch, True), (switch, True), (switch, False)]
        )
        self._start(
            self._agent(), "set", device=device, name=name, value=value, action_id=next(self.bench.ids)
        )

    def _invoke(self, planned):
        params = {key: planned[key] for key in ("device", "action", "args")}
        self._start(self._agent(), "invoke", **params, action_id=next(self.bench.ids))

    async def _book(self, name, args):
        """The person does it at the moment at which the books take it. A run that stands still lets them."""
        async with self.hands:
            # They would have to look first, and resolve what a robot did unheard.
            if self.world.unbooked or self.bench.kernel.pipeline.closing:
                return {}
            journal, runs = self.bench.kernel.journal, self.bench.service.runs.live
            since, paused = journal.read.last_seq(), {run_id for run_id, run in runs.items() if run.is_paused}

            def by_hand():
                paused.update(
                    each.data["run_id"] for each in journal.read.events(after=since, kinds=["run_paused"])
                )
                self.changes("person", None, name, args, paused)

            self.booking = by_hand
            if name == "move":
                answer = await self.operator("inventory_move", barcode=args["cup"], slot=args["to"])
            else:
                wells = [{"well": "A1", "substance": each, "volume_ul": 500} for each in args["liquids"]]
                answer = await self.operator("inventory_set", barcode=args["cup"], wells=wells)
            self.booking = None
            self.world.tell("booking", name, args, answer.get("error", {}).get("message"))
            return answer

    async def _tidy(self):
        """An operator mends cables, says what became of unknown outcomes, and resets."""
        world, operator = self.world, self.operator
        async with self.hands:
            if self.bench.kernel.pipeline.closing:
                return {}
            world.tell("tidying")
            if self.chance.random() < 0.7:
                mended, world.unplugged, self.seen_to = world.unplugged, set(), set()
                for device in sorted(mended):
                    await operator("get", device=device)
            for record in (await operator("history", status="unknown"))["actions"]:
                outcome = "done" if record["action_id"] in world.done else "not-done"
                await operator("resolve", action_id=record["action_id"], outcome=outcome)
            latest = self.bench.kernel.records.latest
            world.unbooked = {
                each for each in world.unbooked if latest(each).status in ("running", "unknown")
            }
            if not world.unbooked and self.bench.kernel.inventory.state.uncertain:
                await operator("inventory_confirm")
            answer = await operator("reset", all=True)
            self.seen_to |= world.unplugged
            return answer

    def _attach(self, name):
        self.attached[name] = session = contextlib.ExitStack()
        session.enter_context(self.bench.service.attached(self.chats[name].identify()))

    async def _join(self, names):
        """With a daemon that has just started."""

        async def after_edit(keys):
            if self.booking:
                self.booking()

        self.bench.kernel.inventory.on_edit(after_edit)
        self.attached.clear()
        for name in names:
            self._attach(name)
        self.world.tell("started, with", list(self.attached))
        await self.bench.service.runs.proposals()

    def _status(self, run_id):
        return next(
            each.status
            for each in self.bench.service.runs.listed(self.operator.identify())
            if each.run_id == run_id
        )

    def _start(self, caller, operation, **params):
        async def call():
            answer = await caller(operation, **params)
            self.world.tell(
                "   ",
                operation,
                params.get("action_id"),
                answer.get("status"),
                (answer.get("error") or {}).get("message"),
            )
            return answer

        self.world.tell(caller.identify().name, operation, params)
        # The answer to a cancellation waits for the clean-up, which may queue behind a paused run.
        calls = self.unheeded if params.get("action") == "cancel" else self.calls
        calls.append(asyncio.create_task(call()))

    async def _answers(self):
        self.world.go_on(hurry=True)
        for answer in await asyncio.gather(*self.calls):
            assert "The daemon failed" not in str(answer)
        self.calls.clear()

    async def _hang_up(self):
        await self._answers()
        for call in self.unheeded:
            call.cancel()
        await asyncio.gather(*self.unheeded, return_exceptions=True)

    async def _advance(self, seconds):
        """With the daemon awake, and so in touch with its runs."""
        self.bench.clock.ahead_s += seconds
        for run in list(self.bench.service.runs.live.values()):
            run.notice_outage()
            await run.bench.renew()
        self.bench.kernel.tick()

    async def _catch_up(self):
        """Until all that is under way waits for something other than the disk."""
        journal, before = self.bench.kernel.journal, None
        while before != (before := journal.read.last_seq()):
            for _ in range(30):
                await asyncio.sleep(0)
            await asyncio.gather(*(run.recorded(None) for run in self.bench.service.runs.live.values()))
            await journal.settled()


@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_the_invariants_hold(tmp_path, seed):
    lab = Lab(tmp_path, seed)
    for invariant, story in (await lab.explore(200)).items():
        pytest.fail(f"It does not hold that {invariant}:\n{story}")
    assert lab.world.effects.total() > 10


async def test_the_world_forbids_what_the_check_of_a_plan_refuses(tmp_path):
    World(random.Random(1), None)
    async with Bench(worlds.make_lab(tmp_path)) as bench:
        await bench.operator("inventory_add", barcode="P1", kind="cup", slot=TOP)
        mixtures = itertools.combinations_with_replacement(LIQUIDS, 2)
        for liquids, target_c in itertools.product(mixtures, TEMPERATURES_C):
            steps = [
                step("invoke", "arm-1", action="pour", args={"cup": "P1", "liquid": each}) for each in liquids
            ]
            steps += [put("setpoint_c", target_c, device="heater"), put("heater_on", True, device="heater")]
            report = await bench.operator("check_plan", plan=plan(*steps))
            assert report["valid"] != any(worlds.breaches(set(liquids), target_c, target_c)), report


async def do_nothing(*_):
    pass


async def read_nothing(*_):
    return {}


def with_arguments(method, **fixed):
    return lambda self, *args, **given: method(self, *args, **given | fixed)


def judge_no_hazard(pipeline, device, job, scene, values):
    pipeline.inventory.require_undisturbed(device, job, scene)


def end_as_though_it_had_succeeded(supervision, holder, end):
    return END_RUN(supervision, holder, replace(end, succeeded=True))


END_RUN = Supervisor.end_run
GUARDS = {
    # The invariant that it keeps, the moves that come to it soonest, and what takes it out.
    "hazards at dispatch": (
        HAZARD,
        "heat carry fill fill",
        [(Pipeline, "_require_no_hazard", judge_no_hazard)],
    ),
    "hazards at a booking": (HAZARD, "heat book", [(Inventory, "_require_no_hazard", read_nothing)]),
    "the heater is held still while labware arrives": (
        HAZARD,
        "heat heat carry carry book pass_time",
        [
            (Device, "busy", with_arguments(Device.busy, only_reading=True)),
            (Inventory, "require_undisturbed", lambda *_: None),
        ],
    ),
    "the lab's rules": (RULE, "heat carry book", [(LabRules, "judge", lambda *_: ())]),
    "reservations": (
        RESERVED,
        "start_run carry fill book",
        [(Reservations, "require_free", lambda *_, **__: None)],
    ),
    "making safe at a run's end": (
        RUN_ENDED,
        "start_run control_run pass_time rest",
        [(Supervisor, "end_run", end_as_though_it_had_succeeded)],
    ),
    "the rule on vanishing": (VANISHED, "light come_or_go rest", [(Supervisor, "_follow_rule", do_nothing)]),
    "making safe at a shutdown": (
        SHUT_DOWN,
        "heat heat light light restart",
        [(Supervisor, "retire", with_arguments(Supervisor.retire, leave_on=True))],
    ),
    "the announcement": (OWNED, "heat come_or_go rest", [(Supervisor, "alerts", lambda _: ())]),
}


@pytest.mark.parametrize("guard", GUARDS)
async def test_an_invariant_breaks_once_its_guard_is_taken_out(tmp_path, monkeypatch, guard):
    invariant, moves, patches = GUARDS[guard]
    for patch in patches:
        monkeypatch.setattr(*patch)
    for seed in range(1, 30):
        if invariant in await Lab(tmp_path / str(seed), seed).explore(300, Counter(moves.split()), invariant):
            return
    pytest.fail(f"Also without that guard, {invariant}.")
