"""Runs on real daemons: random kills, an upgrade in mid-run, a long series, and the cost of a step.

    python benchmarks/runs.py [kills] [upgrade] [series] [cost] [--kills 200] [--seed 1]

The dosers are simulated, and each dose has a volume of its own, so the wire shows whatever was done twice.
Exits 1 on any fault or missed target.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import hardware_mcp
from benchmarks.kills import TimedDoser
from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.journal import audit
from tests.assurance.crashing import calling, running
from tests.support.bench import Bench
from tests.support.labs import edit, make_lab
from tests.support.runs import dose, hold, plan, prime, put

DOSES = 6


class Dosers:
    """A lab with two of them, and plans that dose on both, side by side."""

    def __init__(self, stack):
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "lab"
        self.each = {f"doser-0{n}": stack.enter_context(TimedDoser()) for n in (1, 2)}
        make_lab(self.root, {name: doser.port for name, doser in self.each.items()})
        self.token = initialise(self.root)
        self.planned = {name: [] for name in self.each}
        self._tenths = itertools.count(10)

    def new_plan(self, pause_s=0.02):
        steps = []
        for name in self.each:
            tenths = list(itertools.islice(self._tenths, DOSES))
            self.planned[name] += tenths
            doses = [dose(each / 10, device=name) for each in tenths]
            steps += [put("setpoint_c", 70, device=name, after=[]), *doses[:3], hold(pause_s), *doses[3:]]
        return plan(*steps, shared=["doser-02"])

    def faults(self):
        return {
            "done_twice": sum(count > 1 for doser in self.each.values() for count in doser.doses.values()),
            "missing_or_out_of_order": sum(
                list(doser.doses) != self.planned[name] for name, doser in self.each.items()
            ),
            "broken_chain": len(audit.verify(self.root).errors),
        }

    def run_to_end(self, agent, operator, run_id, source, seen):
        """As an agent and an operator would, from wherever the run stands. Only an unknown may pause it."""
        run = agent("start_run", run_id=run_id, plan=source)
        while run["status"] != "succeeded":
            if run["status"] == "awaiting_approval":
                operator("approve", id=run_id)
            elif run["status"] not in ("running", "paused"):
                raise SystemExit(f"Unexpected: {run}")
            elif holds := [each for each in run["holds"] if each["needs_resume"]]:
                for each in holds:
                    self._resolve(operator, each, seen)
                agent("control_run", run_id=run_id, action="resume")
            run = agent("wait", run_id=run_id, wait_s=60)

    def _resolve(self, operator, held, seen):
        if held["reason"] != "unknown":
            raise SystemExit(f"Unexpected: {held}")
        record = operator("wait", action_id=held["action_id"])
        if record["status"] == "unknown":
            tenths = round(10 * record["args"].get("volume_ul", 0))
            outcome = "done" if tenths in self.each[record["device"]].doses else "not-done"
            seen[held["action_id"]] = outcome
            operator("resolve", action_id=held["action_id"], outcome=outcome)


@contextlib.contextmanager
def callers(lab):
    with calling(lab.root, agent="planner") as agent, calling(lab.root, token=lab.token) as operator:
        yield agent, operator


def kills(lab, options):
    chance, unknown, number = random.Random(options.seed), {}, 0
    with running(lab.root), callers(lab) as both:
        lab.run_to_end(*both, "warm-up", lab.new_plan(), unknown)
        began = time.monotonic()
        lab.run_to_end(*both, "timed", lab.new_plan(), unknown)
        window_s = time.monotonic() - began
    source = lab.new_plan()
    for done in range(options.kills + 1):
        with running(lab.root) as daemon, callers(lab) as (agent, operator):
            if done == options.kills:
                lab.run_to_end(agent, operator, f"run-{number}", source, unknown)
                break
            # One kill in five falls into the recovery. The others wait until the run moves again.
            plot = (lab, daemon, chance.random() > 0.2, chance.uniform(0, window_s))
            killer = threading.Thread(target=_kill, args=plot)
            killer.start()
            with contextlib.suppress(OSError):
                while True:
                    lab.run_to_end(agent, operator, f"run-{number}", source, unknown)
                    source, number = lab.new_plan(), number + 1
            killer.join()
        if done % 25 == 0:
            print(f"{done} kills, {number} runs", file=sys.stderr, flush=True)
    doses = sum(map(len, lab.planned.values()))
    report = {
        "kills": options.kills,
        "runs": number + 1,
        "doses": doses,
        "unknown": Counter(unknown.values()),
    }
    return report | lab.faults(), any(lab.faults().values())


def _kill(lab, daemon, once_moving, after_s):
    def writes():
        return sum(sum(doser.doses.values()) for doser in lab.each.values())

    before, deadline = writes(), time.monotonic() + 60
    while once_moving and writes() == before and time.monotonic() < deadline:
        time.sleep(0.002)
    time.sleep(after_s)
    daemon.kill()


def upgrade(lab, options):
    """The second daemon is a copy of the package with another version and another source for the workflow."""
    source = lab.new_plan(pause_s=2)
    with running(lab.root), callers(lab) as (_, operator):
        operator("start_run", run_id="r", plan=source)
        while operator("wait", run_id="r", wait_s=0.05)["progress"]["done"] < 8:
            pass
    copy = Path(
        shutil.copytree(Path(hardware_mcp.__file__).parent, lab.root.parent / "next" / "hardware_mcp")
    )
    edit(
        copy / "runs" / "run_log.py",
        "    def advance() ->",
        "    changed = 1\n\n    def advance() ->",
    )
    installed = next(Path(each) for path in sys.path for each in Path(path).glob("hardware_mcp-*.dist-info"))
    metadata = Path(shutil.copytree(installed, copy.parent / "hardware_mcp-99.0.dist-info")) / "METADATA"
    edit(metadata, "\nVersion: ", "\nVersion: 99.")
    command = [sys.executable, "-m", "hardware_mcp", "serve", "--json", "--lab", lab.root]
    env = os.environ | {"PYTHONPATH": str(copy.parent)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as daemon:
        try:
            daemon.stdout.readline()
            with callers(lab) as (_, operator):
                status = operator("wait", run_id="r", wait_s=60)["status"]
        finally:
            daemon.terminate()
    return {"status": status} | lab.faults(), status != "succeeded" or any(lab.faults().values())


def series(lab, options):
    source = plan(put("setpoint_c", 70), prime(), dose(1), dose(2, device="doser-02", after=[]))
    statuses = Counter()
    with running(lab.root), callers(lab) as (agent, operator):
        for run_id in map(str, range(100)):
            agent("start_run", run_id=run_id, plan=source)
            operator("approve", id=run_id)
            statuses[agent("wait", run_id=run_id, wait_s=60)["status"]] += 1
    doses = [sum(doser.doses.values()) for doser in lab.each.values()]
    return {"runs": statuses, "doses": doses}, statuses != {"succeeded": 100} or doses != [100, 100]


def cost(lab, options):
    """Rounds of each kind take turns in one process. A run's figure is from its first command to its last."""
    from dbos import DBOS

    count, times = 100, {"direct_ms": [], "dbos_step_ms": [], "run_step_ms": []}

    @DBOS.workflow()
    def bare():
        began = time.perf_counter()
        for _ in range(count):
            DBOS.run_step({"name": "nothing"}, lambda: None)
        return time.perf_counter() - began

    async def measure():
        doser = lab.each["doser-01"]
        async with Bench(make_lab(lab.root.parent / "timed", {"doser-01": doser.port})) as bench:
            values = [30 + number / 10 for number in range(count + 1)]

            def pace():
                sent = [at for at, line in zip(doser.times, doser.received, strict=True) if line[:3] == "SP "]
                return sent[-1] - sent[-1 - count]

            for run_id in map(str, range(7)):
                steps = (put("setpoint_c", value) for value in values)
                await bench.operator("start_run", run_id=run_id, plan=plan(*steps))
                assert (await bench.operator("wait", run_id=run_id, wait_s=300))["status"] == "succeeded"
                times["run_step_ms"].append(pace())
                for value in values:
                    assert (await bench.operator.set("doser-01", "setpoint_c", value))[
                        "status"
                    ] == "succeeded"
                times["direct_ms"].append(pace())
                times["dbos_step_ms"].append(await asyncio.to_thread(bare))

    asyncio.run(measure())
    report = {name: round(1000 * statistics.median(each) / count, 2) for name, each in times.items()}
    ratio = report["run_step_ms"] / (report["direct_ms"] + 3 * report["dbos_step_ms"])
    return report | {"of_the_allowance": round(ratio, 2)}, ratio > 1


def main():
    parts = {each.__name__: each for each in (kills, upgrade, series, cost)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if "forkserver" in multiprocessing.get_all_start_methods():
        heavy = ("daemon.process", "daemon.wiring", "transport.listeners", "bridges.line", "runs.run_log")
        multiprocessing.set_forkserver_preload([f"hardware_mcp.{name}" for name in heavy])
    failed = False
    for name in options.parts:
        with contextlib.ExitStack() as stack:
            report, faulty = parts[name](Dosers(stack), options)
        print(json.dumps({name: report}), flush=True)
        failed |= faulty
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
