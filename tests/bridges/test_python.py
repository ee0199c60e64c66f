import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hardware_mcp.bridges.python import INFO
from hardware_mcp.driver import DeviceFault, LinkError, Refused, Result, worker_process
from tests.driver.rig import Ctx, Peer, cancel, opened, setup_for, type_files, until

pytestmark = pytest.mark.anyio

CAPABILITIES = """
properties: {level: {access: get_set, type: number}}
actions: {run: {parameters: {how: {type: string}}}}
"""
IN_DAEMON = """
from hardware_mcp.driver import Instrument, Link

class Pump(Instrument):
    async def open(self):
        self.link = Link(self.setup, timeout_s=20)
        await self.link.open()

    async def get_level(self):
        return float(await self.link.query("L?"))

    async def set_level(self, ctx, value):
        await self.link.ask(f"L {value}")

    async def do_run(self, ctx, how):
        await self.link.ask("RUN")
        await self.link.close()
        await self.link.ask(how)

    async def close(self):
        await self.link.close()
"""
BLOCKING = """
import os, subprocess, sys, threading
from hardware_mcp.driver import DeviceFault, Instrument

print("importing")

class Stage(Instrument):
    level, halts = 0, 0
    free = threading.Event()

    def get_level(self):
        if self.level < 0:
            threading.Event().wait()
        return self.level

    def set_level(self, ctx, value):
        self.level = value
        self.free.set()

    def do_run(self, ctx, how):
        ctx.progress(0.5, how)
        if how == "noisy":
            print('{"id": 1, "result": 0}')
            subprocess.run([sys.executable, "-c", "import os; os.write(1, b'{noise')"])
            ctx.until("level > 1", stable_s=2)
            ctx.checkpoint()
            self.setup.report.alarm("low", "Low.", fault=False)
        elif how == "fault":
            raise DeviceFault("Jammed.", device_codes=["4"])
        elif how == "bug":
            1 / 0
        elif how == "crash":
            os._exit(9)
        elif how == "block":
            self.free.wait()
            ctx.checkpoint()
            self.level = 99
        return {"key": self.setup.settings.get("key")}

    def halt(self):
        self.setup.report.readings({"halted": True})
"""


def make(folder, source, options="{}", connection=None, capabilities=CAPABILITIES):
    (folder / "driver.py").write_text(source, encoding="utf-8")
    files = type_files(f"driver: python\npython: {options}", capabilities, folder=folder)
    return setup_for(files, connection or {})


@pytest.fixture
def setup(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGE_KEY", "s3cret-of-the-stage")
    connection = {"settings": {"key": {"secret_ref": "env:STAGE_KEY"}}}
    return make(tmp_path, BLOCKING, "{worker: true, timeout_ms: 20000}", connection)


@pytest.fixture
async def worker(setup):
    async with opened(INFO.create(setup)) as worker:
        yield worker


async def test_a_driver_is_loaded_without_touching_its_folder(tmp_path):
    async with Peer({"L?": ["2.5", "junk"], "L 3": "OK", "RUN": "OK"}) as peer:
        setup = make(tmp_path, IN_DAEMON, connection=peer.address())
        async with opened(INFO.create(setup)) as driver:
            assert [await driver.read(["level"]) for _ in "12"] == [{"level": 2.5}, {"level": None}]
            assert await driver.act("level", {"value": 3}, Ctx()) == Result()
            with pytest.raises(LinkError):  # Its first command was sent, so this is no refusal.
                await driver.act("run", {"how": "NEXT"}, Ctx())
            with pytest.raises(Refused):
                await driver.act("level", {"value": 3}, Ctx())
    assert peer.received == ["L?", "L?", "L 3", "RUN"]
    assert [each.name for each in tmp_path.iterdir()] == ["driver.py"]
    assert not INFO.can_halt(setup.files)


@pytest.mark.parametrize("worker", ["true", "false"])
async def test_a_missing_library_names_the_extra(tmp_path, worker):
    setup = make(tmp_path, "import no_such_sdk\n" + BLOCKING, f"{{worker: {worker}, extra: scope}}")
    with pytest.raises(LinkError, match=r"no_such_sdk is missing.*\[scope\]"):
        await INFO.create(setup).open()


async def test_the_context_secrets_and_reports_cross_to_a_noisy_worker(worker, setup):
    ctx = Ctx()
    assert await worker.act("run", {"how": "noisy"}, ctx) == Result({"key": "s3cret-of-the-stage"})
    assert ctx.calls == [(0.5, "noisy"), ("level > 1", 2), "checkpoint"]
    assert setup.report == [("alarm", "low", "Low.", False)]
    assert INFO.can_halt(setup.files)


async def test_errors_keep_their_meaning_and_a_crash_is_a_lost_link(worker, setup):
    with pytest.raises(DeviceFault, match="Jammed") as caught:
        await worker.act("run", {"how": "fault"}, Ctx())
    assert caught.value.device_codes == ("4",)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        await worker.act("run", {"how": "bug"}, Ctx())
    with pytest.raises(LinkError) as caught:
        await worker.act("run", {"how": "crash"}, Ctx())
    assert (caught.value.sent, caught.value.lost, setup.report[0][0]) == (True, True, "lost")
    with pytest.raises(Refused):
        await worker.act("run", {"how": "again"}, Ctx())


async def test_a_halt_reaches_a_blocked_worker_and_ends_only_with_the_action(worker, setup):
    ctx = Ctx()
    action = asyncio.create_task(worker.act("run", {"how": "block"}, ctx))
    await until(lambda: ctx.calls)
    await cancel(action)
    halt = asyncio.create_task(worker.halt())
    await until(lambda: setup.report)
    assert await worker.read(["level"]) == {"level": 0}
    assert not halt.done()
    await worker.act("level", {"value": 1}, Ctx())
    await halt
    assert await worker.read(["level"]) == {"level": 1}


async def test_a_worker_that_hangs_is_ended(tmp_path):
    async with opened(INFO.create(make(tmp_path, BLOCKING, "{worker: true, timeout_ms: 20}"))) as worker:
        await worker.act("level", {"value": -1}, Ctx())
        errors = await asyncio.gather(*(worker.read(["level"]) for _ in range(3)), return_exceptions=True)
    assert errors[-1].lost


async def test_a_worker_that_does_not_open_in_time_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr("hardware_mcp.driver.worker.OPEN_TIMEOUT_S", 0.5)
    source = BLOCKING + "\n    def open(self):\n        threading.Event().wait()\n"
    with pytest.raises(LinkError, match=r"did not open within 0\.5 s") as caught:
        await INFO.create(make(tmp_path, source, "{worker: true}")).open()
    assert (caught.value.sent, caught.value.lost) == (False, True)


async def test_a_result_may_have_16_mib_and_a_larger_one_ends_the_worker(tmp_path):
    source = "class Camera:\n    def do_run(self, ctx, how):\n        return {'data': 'x' * int(how)}\n"
    async with opened(INFO.create(make(tmp_path, source, "{worker: true}"))) as worker:
        assert len((await worker.act("run", {"how": 2**24 - 100}, Ctx())).data["data"]) == 2**24 - 100
        with pytest.raises(LinkError, match="too large") as caught:
            await worker.act("run", {"how": 2**24}, Ctx())
    assert caught.value.lost


async def test_a_missing_interpreter_is_named(tmp_path):
    setup = make(tmp_path, BLOCKING, "{worker: true}", {"interpreter": "vendor/python"})
    with pytest.raises(LinkError, match="vendor"):
        await INFO.create(setup).open()


def received(process):
    return worker_process.Message(*json.loads(process.stdout.readline()))


def test_a_worker_needs_no_packages_and_halts_and_ends_when_the_daemon_goes(setup):
    start = worker_process.Start(str(setup.lab / "driver.py"), "Stage", {"connection": {}, "settings": {}})
    calls = {"open": start, "act": ["run", {"how": "block"}, [], 9, {}]}
    python = os.environ.get("HWMCP_TEST_WORKER_PYTHON", sys.executable)
    pipe = subprocess.PIPE
    with subprocess.Popen([python, "-S", worker_process.__file__], stdin=pipe, stdout=pipe) as process:
        for number, (name, args) in enumerate(calls.items()):
            process.stdin.write(
                json.dumps(worker_process.Message("call", number, name, args)).encode() + b"\n"
            )
            process.stdin.flush()
            assert received(process).kind != "error"
        process.stdin.close()
        assert received(process).args == [{"halted": True}]
        assert process.wait(30) == 0


@pytest.mark.parametrize(
    ("old", "new", "keys", "words"),
    [
        ("set_level", "_set", ("properties", "level"), "no method set_level"),
        ("ctx, how", "ctx", ("actions", "run"), "does not take the parameter how"),
        ("ctx, how", "ctx, how, speed", ("actions", "run"), "needs speed"),
        ("ctx, how", "how", ("actions", "run"), "must start with (self, ctx)"),
        ("async def open(self)", "async def do_open(self, ctx)", ("driver",), "not in capabilities.yaml"),
        ("async def close", "def close", ("driver",), "must be an async def"),
        ("class Pump", "klass Pump", ("driver",), "not valid Python, at line 5"),
    ],
)
def test_check_finds_disagreements_without_running_the_driver(tmp_path, old, new, keys, words):
    (found,) = INFO.check(make(tmp_path, "raise SystemExit\n" + IN_DAEMON.replace(old, new)).files)
    assert found.keys == keys
    assert words in found.message


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f"# 泵\n{IN_DAEMON}".replace("\n", "\r\n").encode("utf-8-sig"), None),
        (f"# coding: gbk\n{IN_DAEMON}NAME = '泵'".encode("gbk"), None),
        (f"{IN_DAEMON}NAME = '泵'".encode("gbk"), "utf-8"),
        (IN_DAEMON.encode("utf-16"), "not saved as UTF-8"),
        (IN_DAEMON.replace('"RUN"', "+".join(["how"] * 1500)).encode(), None),
        (IN_DAEMON.replace('"RUN"', "time.sleep(1)").encode(), "time.sleep (line 16) would block"),
        (IN_DAEMON.encode().ljust(2**20, b"#"), None),
        (IN_DAEMON.encode().ljust(2**20 + 1, b"#"), "larger than 1 MiB"),
    ],
    ids=["notepad", "declared gbk", "gbk", "utf-16", "deep", "blocking", "largest", "too large"],
)
def test_a_file_is_checked_however_it_was_saved(tmp_path, source, words):
    files = make(tmp_path, "").files
    (tmp_path / "driver.py").write_bytes(source)
    assert [words.lower() in each.message.lower() for each in INFO.check(files)] == ([True] if words else [])


async def test_the_reference_s_example_drives_a_pump(tmp_path):
    page = (Path(__file__).parents[2] / "docs/python-drivers.md").read_text(encoding="utf-8")
    capabilities = """
    properties: {running: {access: get, type: boolean}}
    actions: {dispense: {parameters: {volume_ul: {type: number}}}}
    """
    async with Peer({"RUN?": "1", "DOSE 5.0": "OK", "STOP": "OK"}, b"\r") as peer:
        setup = make(tmp_path, page.split("```python")[1].split("```")[0], "{}", peer.address(), capabilities)
        assert list(INFO.check(setup.files)) == []
        async with opened(INFO.create(setup)) as pump:
            await pump.act("dispense", {"volume_ul": 5.0}, Ctx())
            assert await pump.read(["running"]) == {"running": True}
            await pump.halt()
    assert peer.received == ["DOSE 5.0", "RUN?", "STOP"]
