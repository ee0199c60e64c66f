import asyncio
from contextlib import closing

import pytest

from hardware_mcp.model.errors import Refused
from hardware_mcp.sim import Clock, LineSimulator

pytestmark = pytest.mark.anyio


class Echo(LineSimulator):
    count: int = 0
    marks: list[int] = []

    def handle(self, line):
        self.count += 1
        return line.lower()


@pytest.fixture
async def wire():
    simulator = Echo("echo", None, Clock(100))
    address = await simulator.start()
    reader, writer = await asyncio.open_connection(address["host"], address["port"])
    with closing(writer):
        yield simulator, reader, writer
    await simulator.stop()


@pytest.mark.parametrize(
    ("fault", "options", "heard"),
    [
        ("drop_reply", {"to": "B"}, b"a\r\nc\r\n"),
        ("garble_reply", {"to": "B", "text": "?"}, b"a\r\n?\r\nc\r\n"),
        ("delay_reply", {"delay_s": 0.01}, b"a\r\nb\r\nc\r\n"),
    ],
)
async def test_a_fault_hits_one_reply_and_the_command_is_still_carried_out(wire, fault, options, heard):
    simulator, reader, writer = wire
    simulator.inject(fault, **options)
    writer.write(b"A\rB\nC\r\n")
    assert await reader.readuntil(b"c\r\n") == heard
    assert (list(simulator.received), simulator.count) == (["A", "B", "C"], 3)


async def test_a_disconnection_can_follow_a_command(wire):
    simulator, reader, writer = wire
    simulator.inject("disconnect", after="A")
    writer.write(b"A\n")
    assert (await reader.read(), simulator.count) == (b"", 1)


async def test_a_command_may_end_in_the_terminator(wire, monkeypatch):
    monkeypatch.setattr(Echo, "terminator", ";")
    _, reader, writer = wire
    writer.write(b"A;B\r")
    assert await reader.readexactly(4) == b"a;b;"


def test_a_wrong_fault_or_state_is_refused_and_changes_nothing():
    simulator = Echo("echo", None, Clock())
    for attempt in (
        lambda: simulator.inject("stop"),
        lambda: simulator.inject("drop_reply", too="A"),
        lambda: simulator.change(count=1, name="other"),
        lambda: simulator.change(marks=[1], count="many"),
    ):
        with pytest.raises(Refused):
            attempt()
    assert simulator.state == {"count": 0, "marks": []}


def test_two_simulators_share_no_state():
    Echo("one", None, Clock()).marks.append(1)
    assert Echo("two", None, Clock()).marks == []
