"""A lab with a long past, and the heaviest queries that it can be asked. For `stop_latency.py`.

One doser has a month of one series (500,000 samples), 20,000 actions in one lease, 20,000 audited reads and
10,000 lessons. The inventory has 100 full plates of 384 wells, one of which was filled 40 times over.
"""

import asyncio
import random
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

from hardware_mcp.experience.entries import PARTS, Entry, render
from hardware_mcp.journal import journal as journals
from hardware_mcp.journal.database import connect
from hardware_mcp.journal.events import Event
from hardware_mcp.model.layout import journal_file
from tests.support.bench import Bench
from tests.support.labs import edit

DEVICE, SAMPLES, ACTIONS, LESSONS, PLATES, REFILLS = "doser-1", 500_000, 20_000, 10_000, 100, 40
_NOW = datetime.now(UTC)
_LATELY = (_NOW - timedelta(minutes=10)).isoformat(timespec="seconds")
QUERIES = {
    "history of a series": (
        "history",
        {"device": DEVICE, "property": "temperature_c", "since": _LATELY, "limit": 1000},
    ),
    "history with no match": ("history", {"agent": "nobody"}),
    "history, 1,000 records": ("history", {"limit": 1000}),
    "audit for a text": ("audit", {"text": "absent"}),
    "audit as CSV": ("audit", {"format": "csv", "limit": 1000}),
    "events from the start": ("wait", {"cursor": 0, "device": "doser-2", "wait_s": 0}),
    "evidence": ("evidence", {"device": DEVICE}),
    "analyze": ("analyze", {"device": DEVICE}),
    "search": ("search", {"query": "w1 w2 w900"}),
    "describe with a query": ("describe", {"device": DEVICE, "query": "w1 w2 w900"}),
    "inventory of a sample": ("inventory", {"sample": "S1"}),
    "inventory history": ("inventory", {"labware": "P0", "history": True, "page": 300}),
    "overview": ("overview", {}),
}


def make(root):
    """Initialises the lab of dosers at `root`, and gives the operator's token."""
    polled = shutil.copytree(root / "HardwareType" / "Doser", root / "HardwareType" / "PolledDoser")
    edit(polled / "type.md", "name: Doser", "name: PolledDoser")
    edit(
        polled / "capabilities.yaml",
        "temperature_c: {access: get,",
        "temperature_c: {poll_ms: 5000, access: get,",
    )
    edit(root / "HardwareInstance" / DEVICE / "instance.md", "type: Doser", "type: PolledDoser")
    with (root / "lab.yaml").open("a", encoding="utf-8") as settings:
        settings.write(f"storage: {{hotel: {{slots: {PLATES}}}}}\n")
    chance = random.Random(1)
    lessons = (
        Entry(
            **{part: " ".join(f"w{chance.randrange(5000)}" for _ in range(12)) for part in ("title", *PARTS)}
        )
        for _ in range(LESSONS)
    )
    (root / "HardwareInstance" / DEVICE / "experience.md").write_text(
        "\n".join(map(render, lessons)), "utf-8"
    )
    token, record = asyncio.run(_use(root))
    journals.write(root, list(_events(record)), None)
    with closing(connect(journal_file(root))) as db:
        db.execute("BEGIN")
        samples = (
            (DEVICE, _stamp(5 * left), f"{25 + chance.random():.2f}") for left in range(SAMPLES, 0, -1)
        )
        db.executemany("INSERT INTO series VALUES (NULL, ?, 'temperature_c', ?, ?)", samples)
        db.execute("COMMIT")
    return token


async def _use(root):
    """What is entered through the product itself. Also gives a real record, for the others to copy."""
    wells = [f"{row}{column}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
    async with Bench(root) as bench:
        for plate in [*range(PLATES), *[0] * REFILLS]:
            place = {"barcode": f"P{plate}", "kind": "plate_384", "slot": f"hotel/{plate + 1}"}
            rows = [
                place | {"well": well, "sample": f"S{n}", "volume_ul": 20} for n, well in enumerate(wells)
            ]
            loaded = await bench.operator("inventory_load", rows=rows, replace=True)
            assert "error" not in loaded, loaded
        await bench.agent("acquire", devices=[DEVICE])
        record = await bench.agent.invoke(DEVICE, "dispense", {"volume_ul": 100})
        assert record["status"] == "succeeded", record
    return bench.operator_token, record


def _events(record):
    for number in range(100, 100 + ACTIONS):
        at, action_id = _stamp(0), f"past-{number}"
        done = record | {"action_id": action_id, "requested_at": at, "finished_at": at}
        about = (DEVICE, record["agent"], action_id)
        yield Event(at, "action_dispatched", *about, done | {"status": "running"}, number)
        yield Event(at, "action_finished", *about, done, number)
        yield Event(at, "read", DEVICE, record["agent"], None, done | {"action": "get", "action_id": None})


def _stamp(ago_s):
    return (_NOW - timedelta(seconds=ago_s)).isoformat(timespec="milliseconds")
