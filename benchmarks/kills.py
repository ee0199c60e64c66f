"""Kills a real daemon at random points in a stream of doses, and compares the wire with the records.

    python benchmarks/kills.py [--kills 1000] [--seed 1]

Each dose has a volume of its own. After each SIGKILL the agent repeats the dose that got no answer, with the
same action_id, and an operator resolves it if it is unknown. The doser is simulated. Exits 1 on any fault.
"""

import argparse
import contextlib
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.journal import audit
from hardware_mcp.journal.reader import reading
from tests.assurance.crashing import calling, running
from tests.support.doser import Doser
from tests.support.labs import make_lab

DOSE_S, WINDOW_S = 0.003, 0.15


class TimedDoser(Doser):
    """A dose takes a moment, so that a success can come too early."""

    def __init__(self):
        self.doses, self.ends = Counter(), 0.0
        super().__init__()
        self.primed = True

    def carry_out(self, line):
        if line.startswith("DOSE"):
            self.doses[round(10 * float(line.split()[1]))] += 1
            self.ends = time.monotonic() + DOSE_S
            return "OK"
        return str(int(time.monotonic() < self.ends)) if line == "BUSY?" else super().carry_out(line)


class Stream:
    def __init__(self, root, doser):
        self.root, self.doser, self.token = root, doser, initialise(root)
        self.dose = 10  # In tenths of a microlitre, and also its action_id.
        self.faults = Counter(doubled=0, unrecorded=0, falsely_done=0)
        self.cut = Counter()

    def run_until_killed(self, after_s):
        with (
            running(self.root) as daemon,
            calling(self.root, agent="doser") as agent,
            calling(self.root, token=self.token) as operator,
        ):
            killer = threading.Timer(after_s, daemon.kill)
            killer.start()
            with contextlib.suppress(OSError):
                while True:
                    self._one_dose(agent, operator)
            killer.join()
        with reading(self.root) as journal:
            record = journal.record(str(self.dose))
        status, sent = record.status if record else "no record", self.dose in self.doser.doses
        self.cut[f"{status}, {'sent' if sent else 'not sent'}"] += 1
        self.faults["unrecorded"] += sent and status in ("no record", "refused")

    def _one_dose(self, agent, operator):
        name, args = str(self.dose), {"volume_ul": self.dose / 10}
        record = agent("invoke", device="doser-01", action="dispense", args=args, action_id=name)
        sent = self.dose in self.doser.doses
        if record["status"] == "unknown":
            operator("resolve", action_id=name, outcome="done" if sent else "not-done")
        elif record["status"] == "succeeded":
            self.faults["falsely_done"] += not sent or time.monotonic() < self.doser.ends
        elif record["result"].get("outcome") != "not-done":
            raise SystemExit(f"Unexpected: {record}")
        self.dose += 1

    def compare_with_journal(self):
        with reading(self.root) as journal:
            dispatched = {int(event.action_id) for event in journal.events(kinds=["action_dispatched"])}
            done = {int(record.action_id) for _, record in journal.actions(status="succeeded")}
        self.faults["doubled"] += sum(count > 1 for count in self.doser.doses.values())
        self.faults["unrecorded"] += len(self.doser.doses.keys() - dispatched)
        self.faults["falsely_done"] += len(done - self.doser.doses.keys())
        self.faults["broken_chain"] = len(audit.verify(self.root).errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder, TimedDoser() as doser:
        stream = Stream(make_lab(Path(folder), {"doser-01": doser.port}), doser)
        for done in range(1, options.kills + 1):
            stream.run_until_killed(chance.uniform(0, WINDOW_S))
            if done % 50 == 0:
                print(f"{done} kills, {len(doser.doses)} doses", file=sys.stderr, flush=True)
        stream.compare_with_journal()
    report = {"kills": options.kills, "doses": len(doser.doses), **stream.faults, "killed_at": stream.cut}
    print(json.dumps(report, indent=1))
    return int(any(stream.faults.values()))


if __name__ == "__main__":
    sys.exit(main())
