import asyncio
import contextlib
import os
import sys
from types import SimpleNamespace

import pytest

from hardware_mcp.driver import Link, LinkError, Refused
from hardware_mcp.driver.framing import Framer
from hardware_mcp.driver.wire import Wire
from tests.driver.rig import DISCOVERY, IDENTITY, Peer, cancel, opened, setup_for, type_files, until

pytestmark = pytest.mark.anyio
SCRIPT = {"A?": "a", "B?": "b", "GO": "OK", "STOP": "OK"}
SHORT_S = 0.02


@pytest.fixture(params=["tcp", "serial"])
def kind(request):
    return request.param


@pytest.fixture
async def peer():
    async with Peer(SCRIPT) as peer:
        yield peer


def make(address, *, marker=True, serial="SN1", timeout_s=20, **options):
    setup = setup_for(type_files("driver: line\n" + DISCOVERY * marker), address, serial)
    link = Link(setup, timeout_s=timeout_s, **options)
    link.reports = setup.report
    return link


@pytest.fixture
async def link(peer, kind):
    async with opened(make(peer.address(kind))) as link:
        yield link


async def time_out(link, peer, command="A?"):
    peer.stall_at(command)
    with pytest.raises(LinkError, match="No reply"):
        await link.query(command, timeout_s=SHORT_S)
    await peer.got(command)


async def test_a_late_answer_that_lands_first_is_not_the_next_reply(link, peer):
    await time_out(link, peer)
    peer.release()
    assert await link.query("B?") == "b"
    assert peer.received == ["ID?", "A?", "ID?", "B?"]


async def test_a_write_waits_until_the_late_answer_has_passed(link, peer):
    await time_out(link, peer)
    write = asyncio.create_task(link.ask("GO"))
    await peer.got("ID?", 2)
    assert "GO" not in peer.received
    peer.release()
    assert await write == "OK"


async def test_an_old_marker_does_not_end_a_later_resynchronisation(link, peer):
    await time_out(link, peer)
    first = asyncio.create_task(link.query("B?"))
    await peer.got("ID?", 2)
    await cancel(first)
    second = asyncio.create_task(link.query("A?", timeout_s=SHORT_S))
    await peer.got("ID?", 3)
    peer.release(2)  # The first answer and one marker. The other marker is still on its way.
    with pytest.raises(LinkError):
        await second
    third = asyncio.create_task(link.ask("B?"))
    await peer.got("ID?", 4)
    peer.release(1)
    await until(lambda: len(peer.received) > 6)
    peer.release()
    assert await third == "b"


async def test_without_a_marker_a_very_late_answer_is_still_not_believed(peer):
    async with opened(make(peer.address(), marker=False, timeout_s=0.1)) as link:
        await time_out(link, peer)
        second = asyncio.create_task(link.query("B?", timeout_s=20))
        await peer.got("B?")
        peer.release()
        with pytest.raises(LinkError, match="more than one reply"):
            await second
        assert await link.query("B?", timeout_s=20) == "b"


async def test_a_cancelled_exchange_leaves_its_reply_to_nobody(link, peer):
    peer.stall_at("A?")
    first = asyncio.create_task(link.query("A?"))
    await peer.got("A?")
    await cancel(first)
    second = asyncio.create_task(link.query("B?"))
    await asyncio.sleep(0)
    peer.release()
    assert await second == "b"


async def test_twenty_callers_and_a_poller_each_get_their_own_reply(link, peer):
    peer.script |= {f"Q{n}": f"r{n}" for n in range(21)}

    async def caller(n):
        return {await link.query(f"Q{n}") for _ in range(10)}

    assert await asyncio.gather(*map(caller, range(21))) == [{f"r{n}"} for n in range(21)]


@pytest.mark.parametrize("stray", [b"99\r\n", b"99", b"x" * 10_000], ids=["line", "half a line", "endless"])
async def test_what_was_said_before_a_question_is_not_its_answer(link, peer, stray):
    peer.script["A?"] = b"a\r\n" + stray
    assert await link.ask("A?") == "a"
    if stray == b"x" * 10_000:
        peer.say(b"\r\n")
    assert await link.query("B?") == "b"


async def test_a_line_that_slips_in_before_the_reply_is_not_believed(link, peer):
    peer.script["A?"] = [b"99\r\na\r\n", "a"]
    assert await link.query("A?") == "a"


@pytest.mark.parametrize("marker", [True, False])
@pytest.mark.parametrize("cancelled", [True, False])
async def test_a_halt_overtakes_the_pending_exchange_and_the_queue(peer, marker, cancelled):
    async with opened(make(peer.address(), marker=marker)) as link:
        peer.stall_at("A?")
        poll, queued = asyncio.create_task(link.query("A?")), asyncio.create_task(link.query("B?"))
        await peer.got("A?")
        if cancelled:
            await cancel(poll)
        halt = asyncio.create_task(link.halt("STOP", accept="OK".__eq__))
        await peer.got("STOP")
        assert peer.received[marker:] == ["A?", "STOP"]
        assert not halt.done()
        peer.release()
        assert (await halt, await queued) == ("OK", "b")
        assert cancelled or await poll == "a"
        assert peer.received.count("STOP") == 1


async def test_the_late_ok_of_another_command_does_not_confirm_a_halt(link, peer):
    peer.script["STOP"] = [None, "HALTED"]
    await time_out(link, peer, "GO")
    halt = asyncio.create_task(link.halt("STOP"))
    await peer.got("STOP")
    peer.release()
    assert await halt == "HALTED"
    assert peer.received.count("GO") == 1


async def test_the_ok_of_a_cancelled_halt_does_not_confirm_another_halt(link, peer):
    peer.script |= {"STOP": None, "OFF": [None, "IS OFF"]}
    first = asyncio.create_task(link.halt("STOP"))
    await peer.got("STOP")
    second = asyncio.create_task(link.halt("OFF"))
    await peer.got("STOP", 2)
    await cancel(first)
    peer.say(b"OK\r\n")
    assert await second == "IS OFF"


async def test_halts_at_the_same_time_are_all_confirmed(link):
    assert await asyncio.gather(link.query("A?"), *(link.halt("STOP") for _ in range(3))) == [
        "a",
        *["OK"] * 3,
    ]


async def test_a_halt_may_answer_like_the_marker(link, peer):
    peer.script["@"] = IDENTITY
    assert await link.halt("@", accept=IDENTITY.__eq__) == IDENTITY
    assert await link.query("A?") == "a"


async def test_a_halt_does_not_wait_out_the_gap(peer):
    async with opened(make(peer.address())) as link:
        await link.ask("GO", gap_s=600)
        queued = asyncio.create_task(link.query("A?"))
        await asyncio.sleep(0)
        assert await link.halt("STOP") == "OK"
        await cancel(queued)
    assert peer.received == ["ID?", "GO", "STOP"]


@pytest.mark.parametrize("text", ["A\r\nGO", "A\nGO", "A\x00", "A\x85", "A\u2028", "温度", "A" * 5000])
async def test_a_command_that_is_not_one_plain_line_is_refused(peer, text):
    async with opened(make(peer.address())) as link:
        with pytest.raises(Refused):
            await link.ask(text)
        await link.query("A?")
    assert peer.received == ["ID?", "A?"]


async def test_another_unit_is_not_accepted(peer, kind):
    with pytest.raises(LinkError, match=r"SN1.*SN2") as caught:
        await make(peer.address(kind), serial="SN2").open()
    assert (caught.value.sent, caught.value.lost) == (False, True)


async def test_start_up_is_waited_out_and_the_port_stays_open(peer, kind):
    link = make(peer.address(kind) | {"startup_ms": 200})
    assert peer.connections == 0
    loop = asyncio.get_running_loop()
    started = loop.time()
    opening = asyncio.create_task(link.open())
    await until(lambda: peer.connections)
    peer.say(b"booting\r\n")
    await peer.got("ID?")
    assert loop.time() - started >= 0.19  # A lower bound, which no load can break.
    await opening
    assert [await link.query("A?"), await link.query("B?")] == ["a", "b"]
    await link.close()
    assert (peer.connections, link.reports) == (1, [])


async def test_a_closed_peer_is_reported_unasked(link, peer):
    await peer.hang_up()
    await until(lambda: link.reports)
    with pytest.raises(LinkError) as caught:
        await link.ask("GO")
    assert (caught.value.sent, caught.value.lost) == (False, True)
    assert [report[0] for report in link.reports] == ["lost"]


async def test_repeated_silence_counts_as_lost(peer):
    async with opened(make(peer.address(), marker=False, timeout_s=SHORT_S)) as link:
        errors = await asyncio.gather(*(link.query("MUTE?") for _ in range(3)), return_exceptions=True)
    assert [error.lost for error in errors] == [False, False, True]


async def test_a_flood_ends_the_link(link, peer):
    peer.say(b"x\n" * 500_000)
    await until(lambda: link.reports)
    assert "floods" in link.reports[0][1]


@pytest.mark.parametrize(
    ("most", "more"), [(b"x\n" * 2000, b"x\n"), (b"x" * 128 * 1024, b"x")], ids=["lines", "bytes"]
)
async def test_a_burst_is_borne_up_to_its_limit(most, more):
    lost = []
    wire = Wire(Framer(), "ascii", lambda line: False, lost.append)
    wire.loop = SimpleNamespace(time=lambda: 0.0)
    wire.data_received(most)
    assert not lost
    wire.data_received(more)
    assert "floods" in lost[0]


async def test_an_answer_of_several_lines_skips_unsolicited_ones_and_old_markers(peer):
    peer.script = {"ID?": f"{IDENTITY}\r*ready", "PEEL": f"{IDENTITY}\n*ready\n*ack\r*door\n*ready:04"}
    seen = []
    link = make(
        peer.address(),
        unsolicited=lambda line: line == "*door" and not seen.append(line),
        last_line=lambda line: line.startswith("*ready"),
    )
    async with opened(link), link.exchange("PEEL") as answer:
        assert [await answer.line(), await answer.line(), *seen] == ["*ack", "*ready:04", "*door"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
async def test_a_serial_device_file_works():
    ours, theirs = os.openpty()
    loop = asyncio.get_running_loop()
    replies = {b"ID?\r\n": IDENTITY, b"A?\r\n": "a"}
    loop.add_reader(ours, lambda: os.write(ours, replies[os.read(ours, 100)].encode() + b"\r"))
    with contextlib.ExitStack() as stack:
        for undo, fd in ((os.close, ours), (os.close, theirs), (loop.remove_reader, ours)):
            stack.callback(undo, fd)
        async with opened(make({"port": os.ttyname(theirs), "baud": 4800})) as link:
            assert await link.query("A?") == "a"
