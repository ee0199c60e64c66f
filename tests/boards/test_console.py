import pytest

from hardware_mcp.bridges.labgrid import board
from hardware_mcp.bridges.labgrid.console import Log, compile_pattern
from hardware_mcp.model.errors import Refused
from tests.boards.rack import PLACE, done
from tests.support.bench import code, eventually

pytestmark = pytest.mark.anyio


async def test_the_console_is_kept_whole_and_shown_as_text(bench, rack):
    await bench.ci("acquire", devices=[PLACE])
    await bench.ci.set(PLACE, "power", True)
    found = await done(bench, "console_wait", pattern=r"^\[  OK  \] Started.*$")
    assert found["matched"] == "[  OK  ] Started firmware 1.0"
    assert (await done(bench, "console_read"))["text"].startswith("\nVirtual loader 1.0\n")
    assert (await done(bench, "console_wait", pattern="login: "))["cursor"] > found["cursor"]
    await done(bench, "console_send", text="version")
    assert (await done(bench, "console_wait", pattern=r"firmware \S+"))["matched"] == "firmware 1.0"

    rack.babble("a" * 89 + "\x1b[31m\xff\x00\x07\x9b\r\n", 50_000)
    rack.babble("\x1b]0;title\x07the end\n")
    end = (await done(bench, "console_wait", pattern="the end", timeout_s=50))["cursor"]
    assert end > 5_000_000
    assert (await done(bench, "console_wait", pattern="the end", timeout_s=0, cursor=0))["cursor"] == end
    hard = {"pattern": "(a+)+b", "timeout_s": 0, "cursor": 0}
    assert code(await bench.ci.invoke(PLACE, "console_wait", hard)) == ("failed", "timeout")
    viewer = bench.caller("watcher", read_only=True)
    live = await viewer("view", id=await viewer.get(PLACE, "console"), offset=-300)
    for text in (live["text"], (await done(bench, "console_read", cursor=-300))["text"]):
        assert "the end" in text
        assert text.replace("\n", "").isprintable()
    assert len((await done(bench, "console_read", cursor=1000))["text"]) <= 4000

    await bench.ci.invoke(PLACE, "console_wait", {"pattern": "never"}, action_id="waiting", wait_s=0)
    await bench.ci("release", devices=[PLACE])
    assert (await bench.ci("wait", action_id="waiting"))["status"] == "cancelled"
    assert code(await bench.ci.invoke(PLACE, "console_send", {"text": "late"})) == ("refused", "leased")
    await eventually(lambda: not rack.board._consoles)
    console = (await viewer("evidence", device=PLACE))["console"]
    kept = await viewer("view", id=console["artifact"])
    assert kept["size"] == console["bytes"] >= end
    assert len(kept["text"]) <= 8000


async def test_a_console_can_be_closed_and_opened_and_says_when_it_is_full(bench, rack, monkeypatch):
    await bench.ci("acquire", devices=[PLACE])
    await done(bench, "boot", pattern="login: ", delay_s=0)
    artifact = (await done(bench, "console_close"))["artifact"]
    assert (await bench.ci("view", id=artifact))["text"].endswith("login: ")
    assert code(await bench.ci.invoke(PLACE, "console_send")) == ("refused", "precondition_failed")
    assert (await done(bench, "console_open"))["cursor"] > 0
    await done(bench, "console_send", text="sleep", control="c", enter=False)
    await done(bench, "console_send")
    await eventually(lambda: "console sleep\x03" in rack.board.received)
    assert code(await bench.ci("view", id=f"{PLACE}/ledger.json")) == ("refused", "not_found")

    monkeypatch.setattr(board, "MAX_CONSOLE_BYTES", 10)
    full = await bench.ci.invoke(PLACE, "console_wait", {"pattern": "never"})
    assert "the rest is not recorded" in full["error"]["message"]


async def test_a_holder_who_was_removed_cannot_use_the_console(bench, rack):
    await bench.ci("acquire", devices=[PLACE])
    await done(bench, "boot", pattern="login: ", delay_s=0)
    (old,) = rack.board._consoles
    await bench.ci.invoke(PLACE, "console_wait", {"pattern": "never"}, action_id="old", wait_s=0)
    await bench.operator("acquire", devices=[PLACE], take_over=True)
    assert (await bench.ci("wait", action_id="old"))["status"] == "cancelled"
    assert code(await bench.ci.invoke(PLACE, "console_send", {"text": "late"})) == ("refused", "leased")
    await eventually(lambda: old not in rack.board._consoles)
    assert "console late" not in rack.board.received
    assert (await bench.operator.invoke(PLACE, "console_read"))["result"]["text"] == ""


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "(?=a)", "(.{100}){9}"])
def test_a_pattern_that_is_wrong_or_too_large_is_refused(pattern):
    with pytest.raises(Refused):
        compile_pattern(pattern)


@pytest.mark.parametrize("before", [0, 61_441, 65_535])
def test_a_match_of_4096_bytes_is_found_wherever_it_stands(tmp_path, before):
    log = Log(tmp_path / "console.log")
    log.file.write_bytes(b"." * before + b"<" + b"x" * 4094 + b">")
    seen, found = 0, None
    while not found:
        assert seen < log.size
        seen, found = log.search([compile_pattern("<x+>")], 0, seen)
    assert seen == log.size


@pytest.mark.parametrize("before", [0, 65_520, 65_530, 65_535, 65_536])
def test_trouble_is_found_once_wherever_it_stands_and_whatever_is_beside_it(tmp_path, before):
    log = Log(tmp_path / "console.log")
    log.file.write_bytes(b"\n" * before + b"\xff[\x1b[31mFAILED\x1b[0m] Kernel panic\r\nfine\r\n")
    assert log.summary().trouble == ["?[FAILED] Kernel panic"]
    seen, found = 0, None
    while not found:
        assert seen < log.size
        seen, found = log.search([compile_pattern(r"FAILED\] Kernel")], 0, seen)
    assert log.page(seen).text == " panic\nfine\n"
