"""No query holds the loop that a stop needs."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hardware_mcp.api import messages
from hardware_mcp.api.operations import audit
from hardware_mcp.experience import advice
from hardware_mcp.journal.reader import Reader
from hardware_mcp.kernel.inventory.history import HistoryReader
from tests.support.bench import Bench, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
D = "doser-01"
QUERIES = {
    "series": (
        Reader,
        "series",
        "history",
        {"device": D, "property": "temperature_c", "since": "2026-01-01"},
    ),
    "actions": (Reader, "actions", "history", {}),
    "events": (Reader, "events", "wait", {"cursor": 0, "wait_s": 0}),
    "evidence": (Reader, "events", "evidence", {"device": D}),
    "audit": (audit, "_page", "audit", {"text": "absent"}),
    "inventory": (HistoryReader, "of_labware", "inventory", {"labware": "P1", "history": True}),
    "lessons": (advice, "describe", "describe", {"device": D, "query": "drips"}),
}


@pytest.mark.parametrize("query", QUERIES)
async def test_a_stop_arrives_while_a_query_is_at_work(lab, doser, monkeypatch, query):
    owner, name, operation, params = QUERIES[query]
    edit(lab / "HardwareType/Doser/capabilities.yaml", "temperature_c: {", "temperature_c: {poll_ms: 60000, ")
    lessons = "".join(f"## Lesson {number}\n\n- **Phenomenon:** It drips.\n\n" for number in range(100))
    (lab / "HardwareInstance" / D / "experience.md").write_text(lessons, encoding="utf-8")
    work, begun, stopped = getattr(owner, name), threading.Event(), threading.Event()

    def until_the_stop(*args, **options):
        begun.set()
        assert stopped.wait(10), "the query held the stop up"
        return work(*args, **options)

    async with Bench(lab) as bench:
        await bench.operator("inventory_add", barcode="P1", kind="plate_96")
        await bench.agent("acquire", devices=[D])
        await bench.agent("describe", device=D)
        for _ in range(100):
            bench.kernel.journal.note(bench.kernel.journal.event("filler"))
        monkeypatch.setattr(owner, name, until_the_stop)
        # A driver may need one of asyncio's own threads for its halt.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        asking = asyncio.create_task(bench.agent(operation, **params))
        await eventually(begun.is_set)
        await bench.agent("stop")
        await asyncio.to_thread(doser.wait_for, "STOP")
        stopped.set()
        assert "error" not in await asking


@pytest.mark.parametrize(
    "result",
    [
        {
            "actions": [{"n": number, "text": "温\u2028", "nan": float("nan")} for number in range(100)],
            "next": None,
        },
        {"text": '\ufeff"温度",\\\n' * 20_000, "next_before": 7},
    ],
    ids=["page", "text"],
)
async def test_a_long_answer_is_the_same_and_lets_other_work_in(monkeypatch, result):
    monkeypatch.setattr(messages, "_TURN_S", -1)
    answer, others = {"id": 1, "result": result}, []
    asyncio.get_running_loop().call_soon(others.append, "a stop")
    encoded = await messages.encode_in_chunks(answer)
    assert (encoded, others) == (messages.encode(answer), ["a stop"])
    assert json.loads(encoded)["id"] == 1
