import asyncio
import contextlib

import pytest

from hardware_mcp.bridges.line import INFO
from hardware_mcp.bridges.line.values import reading, wire_text
from hardware_mcp.driver import DeviceFault, LinkError, Refused, Result
from tests.driver.rig import DISCOVERY, Ctx, Peer, cancel, opened, setup_for, type_files, until

pytestmark = pytest.mark.anyio

CAPABILITIES = """
properties:
  x_um: {access: get_set, type: number, resolution: 0.1}
  y_um: {access: get, type: number}
  busy: {access: get, type: boolean}
  heater: {access: get_set, type: boolean}
  label: {access: get_set, type: string}
actions:
  move: {parameters: {speed: {type: string, enum: [slow, fast]}}}
  home: {effects: {x_um: 0}}
  weigh: {}
"""
PROTOCOL = f"""
driver: line
{DISCOVERY}
line:
  timeout_ms: 20000
  unsolicited: ["EVENT {{}}"]
  error: ["ERR {{code}}", "{{code}}"]
  error_codes: {{7: Home the stage first., ES: Unknown command.}}
  halt: {{send: STOP, expect: OK}}
  feed: {{send: WD, expect: OK}}
  get:
    x_um: {{send: "POS?", expect: "X:{{value}} Y:{{}}"}}
    y_um: {{send: "POS?", expect: "X:{{}} Y:{{value}}"}}
    busy: {{send: "BUSY?", expect: "{{value:d}}"}}
    heater: {{send: "HEAT?", expect: "{{value}}", map: {{RUN: true, IDLE: false}}}}
    label: {{send: "LABEL?", expect: "{{value}}"}}
  set:
    x_um: {{send: "X {{value:.1f}}", expect: ""}}
    heater: {{send: "{{value}}_1", expect: null, map: {{START: true, STOP: false}}}}
    label: {{send: 'D "{{value}}"', expect: OK}}
  actions:
    move: {{send: "MOVE {{speed}}", expect: OK, until: "!busy", stable_ms: 50,
      maps: {{speed: {{1: slow, 2: fast}}}}}}
    home: {{send: HOME, expect: OK, until: "x_um == 0.0"}}
    weigh: {{send: S, expect: "S S {{mass_g:f}} g"}}
  alarms:
    - {{code: hot, when: "label == 'hot'", message: Too hot., fault: false}}
"""
SAFETY = "watchdog: {period_ms: 1000}"
SCRIPT = {"POS?": "X:1.5 Y:2", "BUSY?": "0", "HEAT?": "RUN", "STOP": "OK", "MOVE 2": "OK", "HOME": "OK"}


@pytest.fixture
async def peer():
    async with Peer(SCRIPT) as peer:
        yield peer


@pytest.fixture
def setup(peer):
    return setup_for(type_files(PROTOCOL, CAPABILITIES, SAFETY), peer.address())


@pytest.fixture
async def driver(setup):
    async with opened(INFO.create(setup)) as driver:
        yield driver


async def test_properties_that_share_a_question_ask_it_once(driver, peer):
    peer.script["POS?"] = "EVENT door\r\nX:1.5 Y:2"
    assert await driver.read(["x_um", "y_um", "heater"]) == {"x_um": 1.5, "y_um": 2.0, "heater": True}
    assert peer.received == ["ID?", "POS?", "HEAT?"]


@pytest.mark.parametrize("reply", ["2", "soon", "ERR 7", "9" * 5000, b"\xff\r\n"], ids=range(5))
async def test_one_property_without_a_reading_spoils_no_other(driver, peer, reply):
    peer.script |= {"BUSY?": reply, "POS?": "X:nan Y:2"}
    assert await driver.read(["busy", "x_um", "y_um"]) == {"busy": None, "x_um": None, "y_um": 2.0}


async def test_how_an_action_is_confirmed(driver, peer):
    peer.script |= {"S": "S S    52.1873 g", "X 0.3": ""}
    ctx = Ctx()
    assert await driver.act("weigh", {}, ctx) == Result({"mass_g": 52.1873}, "acknowledgement")
    assert await driver.act("move", {"speed": "fast"}, ctx) == Result({}, "acknowledgement")
    await driver.act("x_um", {"value": 0.1 * 3}, ctx)
    await driver.act("heater", {"value": True}, ctx)
    assert ctx.calls == [("!busy", 0.05)]
    assert [line for line in peer.received if line != "ID?"] == ["S", "MOVE 2", "X 0.3", "START_1"]


@pytest.mark.parametrize(("reply", "code", "meaning"), [("ERR 7", "7", "Home"), ("ES", "ES", "Unknown")])
@pytest.mark.parametrize(("name", "args"), [("move", {"speed": "fast"}), ("heater", {"value": True})])
async def test_an_error_reply_is_a_fault_with_its_meaning(driver, peer, name, args, reply, code, meaning):
    peer.script |= {"MOVE 2": reply, "START_1": reply}
    with pytest.raises(DeviceFault, match=meaning) as caught:
        await driver.act(name, args, Ctx())
    assert caught.value.device_codes == (code,)


async def test_an_unexpected_reply_to_a_write_is_unknown_and_not_repeated(driver, peer):
    peer.script["S"] = "S S heavy g"
    with pytest.raises(LinkError, match="heavy") as caught:
        await driver.act("weigh", {}, Ctx())
    assert caught.value.sent
    assert peer.received.count("S") == 1


@pytest.mark.parametrize(("name", "value"), [("x_um", 0.25), ("label", 'a";GO'), ("label", "a\r\nGO")])
async def test_a_value_that_the_wire_would_alter_is_refused(driver, peer, name, value):
    with pytest.raises(Refused):
        await driver.act(name, {"value": value}, Ctx())
    await driver.read(["busy"])
    assert peer.received == ["ID?", "BUSY?"]


async def test_a_write_on_a_dead_link_is_refused(driver, peer, setup):
    await peer.hang_up()
    await until(lambda: setup.report)
    with pytest.raises(Refused) as caught:
        await driver.act("home", {}, Ctx())
    assert caught.value.code == "device_offline"


@pytest.mark.parametrize(
    ("name", "args", "polls"), [("move", {"speed": "fast"}, ["BUSY?"] * 3), ("home", {}, [])]
)
async def test_a_halt_waits_for_a_busy_signal_but_not_for_an_effect(driver, peer, name, args, polls):
    peer.script["BUSY?"] = ["1", "1", "0"]
    waiting, ctx = asyncio.Event(), Ctx()
    ctx.until = lambda *_, **__: waiting.set() or asyncio.Event().wait()
    action = asyncio.create_task(driver.act(name, args, ctx))
    await waiting.wait()
    await cancel(action)
    await driver.halt()
    assert peer.received[2:] == ["STOP", *polls]


@pytest.mark.parametrize(("later", "polls"), [(False, 1), (True, 0)])
async def test_an_open_outcome_counts_for_a_halt_until_another_action_has_run(driver, peer, later, polls):
    peer.script["MOVE 2"] = "what?"
    with pytest.raises(LinkError):
        await driver.act("move", {"speed": "fast"}, Ctx())
    if later:
        await driver.act("home", {}, Ctx())
    await driver.halt()
    assert peer.received.count("BUSY?") == polls


async def test_a_halt_that_is_answered_with_an_error_is_not_confirmed(driver, peer):
    peer.script["STOP"] = "ERR 7"
    with pytest.raises(DeviceFault):
        await driver.halt()


async def test_the_watchdog_is_fed_and_warnings_come_and_go(driver, peer, setup):
    peer.script |= {"WD": "OK", "LABEL?": ["hot", "hot", "cold"]}
    await driver.feed()
    for _ in range(3):
        await driver.read(["label"])
    assert peer.received[1] == "WD"
    assert setup.report == [("alarm", "hot", "Too hot.", False), ("clear", "hot")]


async def test_a_reply_may_end_with_a_text_of_its_own():
    protocol = r"""
    driver: line
    line:
      terminator: "\n"
      reply_terminator: "ok\r\nok\r\n"
      timeout_ms: 20000
      get: {t: {send: M105, expect: "T:{} C:{value}"}}
    """
    files = type_files(protocol, "properties: {t: {access: get, type: number}}")
    async with contextlib.AsyncExitStack() as stack:
        peer = await stack.enter_async_context(Peer({"M105": "T:none C:25.5\r\nok\r\nok"}, b"\n"))
        driver = await stack.enter_async_context(opened(INFO.create(setup_for(files, peer.address()))))
        assert await driver.read(["t"]) == {"t": 25.5}
    assert not INFO.can_halt(files)


@pytest.mark.parametrize(
    ("value", "spec", "text"),
    [
        (1e-7, "", "0.0000001"),
        (-0.0, ".1f", "0.0"),
        (True, "", "1"),
        (255.0, "02X", "FF"),
        (1.5, "d", None),
        (10**400, "d", None),
        (2**53 + 1, ".0f", None),
        (1234.5, ".2e", None),
    ],
    ids=range(8),
)
def test_a_number_is_written_as_itself_or_not_at_all(value, spec, text):
    assert wire_text(value, spec) == text


@pytest.mark.parametrize("text", ["inf", "1e999", "1_0", "1,5", "٣", "0x10", ""])
def test_only_a_plain_finite_number_is_a_reading(text):
    assert reading(text, "", "number") is None


@pytest.mark.parametrize(
    ("old", "new", "keys", "words"),
    [
        ("{value:.1f}", "{value.__class__}", "set x_um send", "plain name"),
        ("{value:.1f}", "{value!r}", "set x_um send", "plain name"),
        ("{value:.1f}", "{value:{value}}", "set x_um send", "not a format"),
        ("{value:.1f}", "{value:d}", "set x_um send", "would round"),
        (", resolution: 0.1", "", "set x_um send", "would round"),
        ("resolution: 0.1", "resolution: 0.25", "set x_um send", "would round"),
        ("X {value:.1f}", "X", "set x_um send", "leaves out value"),
        ("send: HOME", "send: 'HOME {axis}'", "actions home send", "no parameter axis"),
        ("send: HOME", 'send: "HOME\\nGO"', "actions home send", "line break"),
        (", 2: fast", "", "actions move send", "'fast' cannot be written"),
        ("!busy", "!bussy", "actions move until", "Did you mean busy"),
        ("{value:d}", "{state}", "get busy expect", "needs {value}"),
        ("RUN: true", "RUN: 1.5", "get heater map RUN", "boolean"),
        ("  weigh: {}", "", "actions weigh", "no action weigh"),
        ("  weigh: {}", "  weigh: {}\n  tare: {}", "actions", "tare has no command"),
        ("y_um: {access: get", "y_um: {access: get_set", "set", "y_um has no command"),
        ("  feed: {send: WD, expect: OK}", "", "", "needs a `feed`"),
        ("EVENT {}", "{}", "unsolicited 0", "every reply"),
        ("timeout_ms: 20000", "terminator: '\\r'", "terminator", "double quotes"),
    ],
)
def test_check_names_the_key_of_each_disagreement(old, new, keys, words):
    (found,) = INFO.check(type_files(PROTOCOL.replace(old, new), CAPABILITIES.replace(old, new), SAFETY))
    assert list(map(str, found.keys)) == ["line", *keys.split()]
    assert words in found.message
