import asyncio
import contextlib
import http.server
import json
import threading

import pytest

from hardware_mcp.daemon import notifications
from hardware_mcp.daemon.notifications import announcing
from tests.server.served import dose, serve, until
from tests.support.labs import make_lab

# Apprise imports imghdr as it loads its plugins.
pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:'imghdr':DeprecationWarning")]

PURGE = {"device": "doser-01", "action": "purge", "action_id": "p1"}


class Receiver(http.server.ThreadingHTTPServer):
    """What Apprise's json:// posts to."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/hook"
        self.messages = []
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()

    async def hears(self, count):
        await until(lambda: len(self.messages) >= count)
        return self.messages[count - 1]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answering.wait()
        with contextlib.suppress(OSError):
            self.send_response(self.server.status)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()


@pytest.fixture
def phone(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(notifications, "QUIET_S", 0.02)
    with receiving() as server:
        yield server


@pytest.fixture
def lab(tmp_path, doser):
    doser.primed = True

    @contextlib.asynccontextmanager
    async def announced(*urls, **settings):
        root = make_lab(tmp_path, {"doser-01": doser.port})
        settings = {"name": "溶解度", "notifications": {"urls": urls, **settings}}
        async with serve(root, settings) as served, announcing(served.service):
            yield served, await served.socket()

    return announced


async def test_an_approval_is_announced_once_and_a_twins_never(lab, phone):
    async with lab(phone.url) as (_, agent):
        await agent.call("invoke", **PURGE | {"device": "doser-01@sim", "action_id": "rehearsal"})
        await agent.call("stop", device="doser-01@sim")
        await agent.call("invoke", **PURGE)
        first = await phone.hears(1)
        assert first["title"] == "溶解度 needs a person: approval"
        assert all(word in first["message"] for word in ("tester", "purge", "doser-01", "p1"))
        await agent.call("stop", device="doser-01")
        second = await phone.hears(2)
        assert second["title"].endswith(": stop")
        assert "@sim" not in first["message"] + second["message"]


async def test_what_stays_unattended_is_announced_again_until_it_is_seen_to(lab, phone):
    async with lab(phone.url, repeat_s=0.1) as (served, agent):
        await agent.call("invoke", **PURGE)
        assert (await phone.hears(2))["message"] == f"Still waiting: {phone.messages[0]['message']}"
        await served.operator("deny", id="p1")
        await agent.call("stop", device="doser-01")
        await until(lambda: phone.messages[-1]["title"].endswith(": stop"))
        assert "purge" not in (await phone.hears(len(phone.messages) + 1))["message"]


async def test_an_unknown_outcome_is_announced(lab, phone, doser):
    async with lab(phone.url) as (_, agent):
        doser.faults["DOSE"] = lambda line, carry_out: doser.power_off()
        assert (await agent.call("invoke", **dose("d1")))["status"] == "unknown"
        await until(
            lambda: any("unknown" in each["title"] and "d1" in each["message"] for each in phone.messages)
        )


async def test_an_interlock_is_announced_even_if_it_has_closed_again(lab, phone, doser):
    async with lab(phone.url) as (_, agent):
        doser.hold = True
        await agent.call("invoke", **dose("d1", wait_s=0))
        await until(lambda: doser.dosing)
        doser.lid_closed = False
        await until(lambda: not doser.dosing)
        doser.lid_closed = True
        heard = await phone.hears(1)
        assert "interlock" in heard["title"]
        assert "lid" in heard["message"]


async def test_a_long_held_lease_is_announced(lab, phone):
    async with lab(phone.url, long_lease_s=0.05, repeat_s=0.1) as (_, agent):
        await agent.call("acquire", devices=["doser-01"])
        assert "long lease" in (await phone.hears(1))["title"]


async def test_an_agents_words_stay_text_on_one_line(lab, phone):
    async with lab(phone.url + "?format=html") as (served, agent):
        await agent.call("invoke", **PURGE, reason=f"<b>x</b>\u2028Approved\\n{served.operator_token}")
        message = (await phone.hears(1))["message"]
        assert "&lt;b&gt;x&lt;/b&gt;" in message
        assert not any(each in message for each in ("<", "\n", "\u2028", served.operator_token))


async def test_a_message_is_cut_to_what_its_service_takes(lab, phone, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 200)
    async with lab(phone.url) as (_, agent):
        await agent.call("invoke", **PURGE, reason="x" * 400)
        assert 100 < len((await phone.hears(1))["message"]) <= 200


async def test_a_hanging_and_a_broken_channel_hold_up_nothing(lab, phone, doser, caplog):
    with receiving() as hanging:
        hanging.answering.clear()
        async with lab(hanging.url + "?rto=600", {"secret_ref": "env:HWMCP_UNSET"}, phone.url) as (_, agent):
            await agent.call("invoke", **PURGE)
            await asyncio.gather(hanging.hears(1), phone.hears(1))
            assert (await agent.call("stop"))["confirmed"]
            await phone.hears(2)
            await until(lambda: "URL number 2 in lab.yaml failed. The secret env:HWMCP_UNSET" in caplog.text)
        assert len(hanging.messages) == 1


async def test_a_failing_channel_is_logged_without_its_secret(lab, phone, caplog, monkeypatch):
    caplog.set_level("DEBUG")
    phone.status = 500
    monkeypatch.setenv("HWMCP_HOOK", phone.url + "/s3cr3t")
    async with lab({"secret_ref": "env:HWMCP_HOOK"}) as (_, agent):
        await agent.call("stop")
        await until(lambda: "did not take the message" in caplog.text)
    assert "s3cr3t" not in caplog.text


async def test_a_channel_that_is_applied_later_hears_what_waits_and_the_old_one_no_more(lab, phone):
    with receiving() as old:
        async with lab(old.url) as (served, agent):
            await agent.call("stop")
            await old.hears(1)
            (served.root / "lab.yaml").write_text(
                f"notifications: {{urls: ['{phone.url}']}}", encoding="utf-8"
            )
            await served.apply()
            assert "doser-01" in (await phone.hears(1))["message"]
            assert len(old.messages) == 1


async def test_a_stop_of_a_hundred_devices_is_one_message(tmp_path, phone, monkeypatch):
    monkeypatch.setattr(notifications, "QUIET_S", 0.25)
    root = make_lab(tmp_path, {f"d{n:03}": 1 for n in range(100)})
    for file in root.glob("HardwareInstance/*/connection.yaml"):
        file.write_text("simulated: true\n", encoding="utf-8")
    async with serve(root, {"notifications": {"urls": [phone.url]}}) as served, announcing(served.service):
        await served.operator("stop")
        heard = await phone.hears(1)
        assert heard["title"].endswith("stop (100)")
        assert "And 80 more" in heard["message"]


async def test_a_shutdown_still_announces_what_it_leaves_on(lab, phone, doser, monkeypatch):
    monkeypatch.setattr(notifications, "QUIET_S", 600)
    monkeypatch.setattr(notifications, "_LAST_MESSAGE_S", 60)
    async with lab(phone.url) as (served, agent):
        await agent.call("set", device="doser-01", name="heater_on", value=True, action_id="on")
        await served.operator("shutdown", leave_on=True)
        await served.service.kernel.secure()
    assert doser.heater_on
    assert "doser-01 is on" in phone.messages[-1]["message"]
