"""Seeded logs of a heated pipettor, written straight into a journal, with or without a planted fault.

A clean log is not a quiet one. It has measurement noise and outliers, small calibration errors, a heater
that takes minutes to arrive and is often off, stray timeouts with retries, agents' mistakes, stops, nights,
a workload that may move to larger volumes, and rehearsals on a twin that go badly wrong.
"""

import math
import random
from contextlib import closing
from datetime import UTC, datetime

from hardware_mcp.journal.database import connect
from hardware_mcp.journal.events import encode
from hardware_mcp.journal.journal import create
from hardware_mcp.model.layout import journal_file, state_dir
from tests.support.labs import edit, make_lab

DEVICE = "doser-01"
FAULTS = (
    "after_step",
    "high_argument",
    "fix",
    "gap",
    "channel_gap",
    "range_gap",
    "heater_gap",
    "drift",
    "slowing",
)


def make_pipettor_lab(root):
    """The doser, with a channel to choose and a weighed volume in each result."""
    make_lab(root)
    folder = root / "HardwareType" / "Doser"
    edit(
        folder / "capabilities.yaml",
        "      volume_ul: {type: number,",
        "      channel: {type: integer, default: 1}\n"
        "      volume_ul: {measured_by: result.weighed_ul, type: number,",
    )
    edit(folder / "safety.yaml", "hard_limits:\n", "hard_limits:\n  dispense.channel: {min: 1, max: 4}\n")
    edit(folder / "protocol.yaml", "DOSE {volume_ul:.1f}", "DOSE {volume_ul:.1f} {channel:d}")
    return root


class Log:
    """Writes events in bulk. They carry no hashes, which only `audit verify` reads."""

    def __init__(self, lab):
        state_dir(lab).mkdir(exist_ok=True)
        journal_file(lab).unlink(missing_ok=True)
        create(lab)
        self.db = connect(journal_file(lab))
        self.db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        self.now_s = 1_780_000_000.0
        self.number = 0

    def close(self):
        self.db.executescript("PRAGMA journal_mode = WAL")
        self.db.close()

    def stamp(self):
        return datetime.fromtimestamp(self.now_s, UTC).isoformat(timespec="milliseconds")

    def event(self, kind, data, device=DEVICE, number=None):
        row = (self.stamp(), kind, device, "bot", data.get("action_id"), number, encode(data))
        return self.db.execute("INSERT INTO events VALUES (NULL,?,?,?,?,?,?,?,NULL,'')", row).lastrowid

    def readings(self, values):
        at = self.stamp()
        return {name: {"value": value, "unit": None, "at": at} for name, value in values.items()}

    def read(self, **values):
        self.event("read", {"action": "get", "status": "succeeded", "readings": self.readings(values)})

    def sample(self, name, value):
        self.db.execute(
            "INSERT INTO series VALUES (NULL,?,?,?,?)", (DEVICE, name, self.stamp(), encode(value))
        )

    def act(self, action, args, *, took=0.02, error=None, result=None, sensors=dict, device=DEVICE):
        self.number += 1
        refused = error in ("precondition_failed", "limit_exceeded", "device_busy")
        record = {"action_id": f"a-{self.number}", "device": device, "action": action, "args": args}
        record |= {
            "agent": "bot",
            "via": "mcp",
            "status": "running",
            "state": "READY",
            "requested_at": self.stamp(),
        }
        if not refused:
            before = record | {"readings": self.readings(sensors())}
            self.event("action_dispatched", before, device, self.number)
            self.now_s += took
        record |= {
            "status": "refused" if refused else "failed" if error else "succeeded",
            "error": error and {"code": error, "message": "It went wrong.", "hint": "Look at it."},
            "result": result or {},
            "readings": self.readings(sensors()),
            "alarms": [],
            "duration_s": None if refused else took,
        }
        seq = self.event("action_finished", record, device, self.number)
        row = (
            self.number,
            record["action_id"],
            device,
            "bot",
            action,
            record["status"],
            record["requested_at"],
        )
        self.db.execute("INSERT INTO actions VALUES (?,?,?,?,?,?,?,?)", (*row, seq))


class _Bench:
    def __init__(self, log, seed, size, fault):
        self.log, self.size, self.fault = log, size, fault
        self.rng = rng = random.Random(f"{seed} {size} {fault}")
        self.noise = rng.uniform(0.003, 0.02)
        self.bias = {channel: rng.uniform(-0.005, 0.005) for channel in (1, 2, 3, 4)}
        self.jitter = rng.uniform(0.02, 0.12)
        self.stray = rng.uniform(0, 0.01)
        self.shifting = rng.random() < 0.3
        self.volumes = rng.choice([None, (20, 50, 100, 200, 500, 1000)])
        self.lag_s = rng.uniform(20, 400)
        self.strength = rng.uniform(0.03, 0.08) * rng.choice((-1, 1))
        self.growth = rng.uniform(0.4, 1.5)
        self.channel = rng.randint(1, 4)
        self.temperature, self.setpoint, self.heating = 22.0, 25.0, False
        self.updated_s = log.now_s
        self.previous, self.clogged = None, False

    @property
    def progress(self):
        return self.log.number / self.size

    def probe(self):
        goal = self.setpoint if self.heating else 22.0
        if self.heating and self.fault == "heater_gap":
            goal -= 3 * abs(self.strength) * (self.setpoint - 10)
        elapsed_s, self.updated_s = self.log.now_s - self.updated_s, self.log.now_s
        self.temperature = goal + (self.temperature - goal) * math.exp(-elapsed_s / self.lag_s)
        return {"temperature_c": round(self.temperature + self.rng.gauss(0, 0.1), 1)}

    def step(self):
        rng, log = self.rng, self.log
        log.now_s += 50_000 if rng.random() < 0.004 else rng.expovariate(1 / 40)
        if rng.random() < 0.3:
            log.read(**self.probe())
        choice = rng.random() if log.number > 1 else 0
        if choice < 0.04:
            self.heat()
        elif choice < 0.20:
            self.previous = rng.choice(("prime", "purge"))
            self.clogged &= self.previous != "prime"
            log.act(self.previous, {}, took=2 * rng.lognormvariate(0, self.jitter))
        elif choice < 0.22:
            log.act("dispense", {"volume_ul": 100.0}, result={"weighed_ul": 50}, device=f"{DEVICE}@sim")
            log.act("prime", {}, error="device_fault", device=f"{DEVICE}@sim")
        elif choice < 0.223:
            self.probe()
            self.heating = False
            log.event("state_changed", {"from": "READY", "to": "STOPPED"})
        else:
            self.dispense()

    def heat(self):
        self.probe()
        self.setpoint = float(self.rng.choice((30, 37, 45, 60)))
        self.log.act("setpoint_c", {"value": self.setpoint}, sensors=self.probe)
        self.heating = self.log.number < 3 or self.rng.random() < 0.7
        self.log.act("heater_on", {"value": self.heating})
        for _ in range(self.rng.randint(0, 12)):
            self.log.now_s += self.rng.uniform(1, self.lag_s)
            self.log.read(**self.probe())

    def dispense(self):
        rng = self.rng
        share = rng.random()
        if self.shifting:
            share = 0.6 * share + 0.4 * min(self.progress, 1)
        volume = float(self.volumes[int(share * 5.999)] if self.volumes else round(20 + 980 * share))
        args = {"volume_ul": volume, "channel": rng.randint(1, 4)}
        if rng.random() < 0.02:
            self.log.act("dispense", args, error=rng.choice(("limit_exceeded", "device_busy", "device_busy")))
        if rng.random() < self.stray:
            for _ in range(rng.choice((1, 1, 1, 2, 3))):
                self.log.act("dispense", args, took=10, error="timeout")
        self.clogged |= self.fault == "fix" and rng.random() < 0.08
        if self.clogged:
            for _ in range(rng.randint(1, 2)):
                self.log.act("dispense", args, error="device_fault", result={"device_codes": ["E7"]})
            self.log.act("prime", {}, took=2 * rng.lognormvariate(0, self.jitter))
            self.clogged = False
        prone = {"after_step": self.previous == "purge", "high_argument": share > 5 / 6}.get(self.fault)
        self.previous = "dispense"
        if prone and rng.random() < 0.7:
            self.log.act("dispense", args, error="device_fault", result={"device_codes": ["E7"]})
            return
        error = self.bias[args["channel"]] + rng.gauss(0, self.noise) + self.planted(args, share)
        error -= rng.uniform(0, 0.6) if rng.random() < 0.01 else 0
        took = (0.5 + volume / 300) * rng.lognormvariate(0, self.jitter) * (4 if rng.random() < 0.01 else 1)
        took *= 1 + self.growth * self.progress if self.fault == "slowing" else 1
        weighed = round(volume * (1 + error) + rng.gauss(0, 0.2), 1)
        self.log.act("dispense", args, took=took, result={"weighed_ul": weighed})

    def planted(self, args, share):
        extent = {
            "gap": 1,
            "channel_gap": args["channel"] == self.channel,
            "range_gap": share < 1 / 3,
            "drift": 1.5 * self.progress,
        }
        return self.strength * extent.get(self.fault, 0)


def simulate(lab, seed, size, fault=None):
    """Replace the lab's journal with a log of about `size` actions. Gives a test for the planted fault."""
    with closing(Log(lab)) as log:
        bench = _Bench(log, seed, size, fault)
        while log.number < size:
            bench.step()
    return lambda finding: _is_planted(finding, bench)


def _is_planted(finding, bench):
    """The kind, the place and the direction must all be right."""
    kind, numbers = finding.kind, finding.numbers
    before = (numbers.get("before") or {}).get("what", "")
    off = kind == "gap" and finding.action == "dispense" and numbers["gap"] * bench.strength > 0
    match bench.fault:
        case "after_step":
            return numbers.get("device_codes") == ["E7"] and before.endswith("after purge")
        case "high_argument":
            return numbers.get("device_codes") == ["E7"] and "volume_ul at least" in before
        case "fix":
            return kind == "fix" and numbers["step"] == "prime"
        case "gap":
            return off and not numbers["where"]
        case "channel_gap":
            return off and numbers["where"] == {"channel": bench.channel}
        case "range_gap":
            return off and numbers["where"].get("max", 1000) <= (100 if bench.volumes else 450)
        case "heater_gap":
            return kind == "gap" and finding.action == "setpoint_c" and numbers["gap"] < 0
        case "drift":
            return kind == "drift" and (numbers["gap_at_last"] - numbers["gap_at_first"]) * bench.strength > 0
    return kind == "slowing" and finding.action == "dispense"
