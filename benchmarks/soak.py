"""A long day in a lab of four simulated dosers: agents, runs, polling, link faults and killed daemons.

    python benchmarks/soak.py [--minutes 60]

Simulated time runs 30 times as fast. Every dose has a volume of its own, so the simulators' tally says what
became of each record. The daemon is killed only in the first and last tenth; one process serves the rest, and
its second quarter is compared with its last. Exits 1 if the journal and the simulators disagree, or if
memory, descriptors or latency have grown.
"""

import argparse
import collections
import contextlib
import itertools
import random
import statistics
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from hardware_mcp import Lab
from hardware_mcp.journal import audit
from hardware_mcp.journal.reader import reading
from hardware_mcp.model.errors import LabError
from hardware_mcp.sim import RemoteSimulator
from tests.support.daemon import Daemon
from tests.support.labs import edit, make_lab

SPEED, DEVICES = 30, [f"doser-{number}" for number in range(4)]
GROWTH = {"memory, MB": 1.1, "descriptors": 1.1, "threads": 1.1, "a read, in echoes of the simulator": 1.5}
SIMULATOR = """
from hardware_mcp.sim import LineSimulator

class Doser(LineSimulator):
    setpoint: str = "25.0"
    until: float = 0.0
    doses: tuple = ()

    def handle(self, line):
        busy = self.clock.monotonic() < self.until
        word, _, value = line.partition(" ")
        if word == "DOSE" and not busy:
            self.doses, self.until = (*self.doses, float(value)), self.clock.monotonic() + 2
        elif word == "SP":
            self.setpoint = value
        elif word == "STOP":
            self.until = 0.0
        replies = {"*IDN?": "EXAMPLE,DOSER,SN001", "TEMP?": "25.0", "SP?": self.setpoint, "HEAT?": "0"}
        replies |= {"LID?": "1", "PRIMED?": "1", "BUSY?": str(int(busy)), "DOSE": "ERR 3" if busy else "OK"}
        return replies.get(word, "OK")
"""


def build(root):
    make_lab(root, dict.fromkeys(DEVICES, 5025))
    (root / "lab.yaml").write_text(f"simulation: {{speed: {SPEED}}}\n")
    (folder,) = (root / "HardwareType").iterdir()
    (folder / "simulation").mkdir()
    (folder / "simulation" / "simulator.py").write_text(SIMULATOR)
    edit(folder / "capabilities.yaml", "description: At the syringe.", "poll_ms: 10000")
    for device in DEVICES:
        (root / "HardwareInstance" / device / "connection.yaml").write_text("simulated: true\n")
    return root


class Day:
    """Each job is one turn of somebody's work, and is repeated until the day ends."""

    def __init__(self, daemon):
        self.daemon, self.ended, self.chance = daemon, threading.Event(), random.Random(1)
        self.volumes = {device: (tenths / 10 for tenths in range(10, 50_000)) for device in DEVICES}
        self.seen = collections.Counter()

    def repeat(self, job, pause_s, *args, token=None):
        def work():
            while not self.ended.wait(pause_s):
                with contextlib.suppress(LabError), Lab.connect(self.daemon.root, token=token) as lab:
                    job(lab, *args)

        (thread := threading.Thread(target=work)).start()
        return thread

    def dose(self, lab, device):
        with lab.acquire(device):
            lab.device(device).set("setpoint_c", self.chance.randrange(20, 60))
            lab.device(device).invoke("dispense", volume_ul=next(self.volumes[device]))
            lab.history(device)

    def run(self, lab):
        dose = {"step": "invoke", "device": DEVICES[0], "action": "dispense"}
        steps = [
            dose | {"args": {"volume_ul": each}} for each in itertools.islice(self.volumes[DEVICES[0]], 4)
        ]
        for each in lab.call("run_list")["runs"]:
            if each["status"] in ("paused", "running"):
                lab.call("control_run", run_id=each["run_id"], action="cancel")
        plan = {"experiment_id": "soak", "operation_sequence": steps}
        run_id = lab.call("start_run", plan=plan, run_id=uuid.uuid4().hex)["run_id"]
        self.seen[f"runs {lab.call('wait', run_id=run_id, wait_s=30)['status']}"] += 1

    def disturb(self, lab):
        name, args = self.chance.choice(
            [("drop_reply", "to"), ("garble_reply", "to"), ("disconnect", "after")]
        )
        target = self.chance.choice(["DOSE", "BUSY?", "TEMP?", "SP "])
        RemoteSimulator(self.daemon.root, self.chance.choice(DEVICES)).inject(name, **{args: target})
        self.seen["faults"] += 1

    def resolve(self, lab):
        for record in lab.history(status="unknown")["actions"]:
            doses = RemoteSimulator(self.daemon.root, record["device"]).state["doses"]
            outcome = "done" if record["args"].get("volume_ul") in doses else "not-done"
            lab.call("resolve", action_id=record["action_id"], outcome=outcome)
            self.seen["unknown outcomes"] += 1

    def gauge(self, lab):
        """The latency is a ratio, so that other work on the machine cancels out."""
        process, simulator = psutil.Process(self.daemon.pid), RemoteSimulator(self.daemon.root, DEVICES[1])
        start = time.perf_counter()
        lab.device(DEVICES[1]).get("temperature_c")
        between = time.perf_counter()
        simulator.change()
        latency = (between - start) / (time.perf_counter() - between)
        return process.memory_info().rss / 1e6, process.num_fds(), process.num_threads(), latency

    def crash(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, self.chance.uniform(20, 60)))
            self.daemon.kill()
            self.seen["kills"] += 1


def disagreements(root, device):
    dosed = collections.Counter(RemoteSimulator(root, device).state["doses"])
    with reading(root) as reader:
        records = [record for _, record in reader.actions(device=device, action="dispense")]
    done = {each.args["volume_ul"] for each in records if each.status == "succeeded"}
    sent = {each.args["volume_ul"] for each in records if each.status != "refused"}
    twice = {volume for volume, count in dosed.items() if count > 1}
    print(f"{device}: {dosed.total()} doses, {len(done)} succeeded in the journal")
    return len(twice) + len(done - dosed.keys()) + len(dosed.keys() - sent)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60)
    seconds = 60 * parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, Daemon(build(Path(folder))) as daemon:
        day, gauged = Day(daemon), []
        threads = [day.repeat(day.dose, 0.5, device) for device in DEVICES[1:]]
        jobs = ((day.run, 5), (day.disturb, 15), (day.resolve, 2))
        threads += [day.repeat(job, pause_s, token=daemon.token) for job, pause_s in jobs]
        try:
            day.crash(seconds / 10)
            end = time.monotonic() + seconds * 0.8
            with daemon.connect() as lab:
                while time.monotonic() < end:
                    time.sleep(0.5)
                    with contextlib.suppress(LabError):
                        gauged.append(day.gauge(lab))
            day.crash(seconds / 10)
        finally:
            day.ended.set()
            for thread in threads:
                thread.join()
        daemon.start()
        wrong = sum(disagreements(daemon.root, device) for device in DEVICES)
        report = audit.verify(daemon.root)
    print(f"{seconds * SPEED / 3600:.0f} simulated hours: {dict(day.seen)}")
    print(f"{wrong} disagreements; the journal's {report.rows} rows are valid: {report.valid}")
    grown, quarter = False, len(gauged) // 4
    for (name, limit), values in zip(GROWTH.items(), zip(*gauged, strict=True), strict=True):
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        print(f"{name}: {early:.1f}, then {late:.1f} (limit {limit:g} times)")
        grown |= late > limit * early
    return int(bool(wrong) or grown or not report.valid)


if __name__ == "__main__":
    sys.exit(main())
