import asyncio
import contextlib
import json

import pytest

from hardware_mcp import Refused, catalog
from hardware_mcp.api.operations.bench import report
from hardware_mcp.federation.routes import stop
from tests.gateway.benches import Host, code, column, linked, listing, write_settings
from tests.server.served import dose, until

pytestmark = pytest.mark.anyio

STATE = "mhs://doser-01/state"


async def relist(lab, *more, **settings):
    write_settings(lab.root, {"benches": [*lab.listed, *more], "bench_timeout_s": 30, **settings})
    await lab.served.apply()


async def test_a_silent_benchs_devices_are_offline_and_it_goes_on_alone(lab, dosers):
    cursor = (await lab.call("discover"))["cursor"]
    await relist(lab, bench_timeout_s=2)
    lab.wires["east"].set("frozen")
    waiting = asyncio.create_task(lab.call("wait", device="doser-01", until="dosing", wait_s=3600))
    await lab.online("east", False)
    await relist(lab)
    assert code(await waiting) == "device_offline"
    assert (await column(lab, "state"))["doser-01"] == "OFFLINE"
    assert (await lab.call("describe", device="doser-01"))["obstacle"]["code"] == "device_offline"
    assert (await lab.call("overview", device="doser-01"))["devices"][0]["problem"]
    # That it first became READY may have been written only after the cursor was taken.
    events = (await lab.call("wait", cursor=cursor, device="doser-01"))["events"]
    changes = [(each["kind"], each["data"]["to"]) for each in events if each["data"]["to"] != "READY"]
    assert changes == [("state_changed", "OFFLINE")]
    client = await lab.served.mcp()
    assert "result" in await client.rpc("resources/subscribe", uri=STATE)
    assert (await client.resource(STATE))["state"] == "OFFLINE"
    assert "east" in [each.device for each in lab.service.alerts()]
    record = await lab.call("invoke", **dose("a"))
    assert (record["status"], code(record)) == ("refused", "device_offline")
    assert (await lab.hosts["east"].call("invoke", **dose("local")))["status"] == "succeeded"
    lab.wires["east"].set("up")
    await client.first(lambda message: message.get("params", {}).get("uri") == STATE)
    assert (await lab.call("invoke", **dose("a")))["status"] == "succeeded"


async def test_a_slow_bench_delays_no_other(lab):
    lab.wires["east"].set("frozen")
    stuck = [asyncio.create_task(lab.call("get", device="doser-01")) for _ in range(150)]
    await until(lambda: lab.bench("east").link.in_flight >= 150)
    assert (await lab.call("discover"))["total"] == 4
    assert (await lab.call("invoke", **dose("a", device="doser-02")))["status"] == "succeeded"
    past = await lab.call("history")
    assert (len(past["actions"]), past["unreached"][0]["bench"]) == (1, "east")
    assert not any(each.done() for each in stuck)
    lab.wires["east"].set("cut")
    assert set(map(code, await asyncio.gather(*stuck))) == {"device_offline"}


async def test_a_lost_answer_is_unknown_and_its_id_acts_once(lab, dosers):
    lab.wires["east"].set("deaf")
    asking = asyncio.create_task(lab.call("invoke", **dose("a")))
    await asyncio.to_thread(dosers["doser-01"].wait_for, "DOSE")
    lab.wires["east"].set("cut")
    assert (await asking)["status"] == "unknown"
    await lab.online("east", False)
    assert (await lab.call("wait", action_id="a"))["status"] == "unknown"
    assert (await lab.call("invoke", **dose("a")))["status"] == "unknown"
    assert code(await lab.call("invoke", **dose("a", device="doser-02"))) == "action_id_conflict"
    lab.wires["east"].set("up")
    await lab.online("east")
    record = await lab.call("invoke", **dose("a"))
    assert (record["status"], record["replayed"], len(dosers["doser-01"].writes)) == ("succeeded", True, 1)


async def test_a_plain_name_does_not_slip_to_another_bench_while_one_is_away(lab):
    await lab.stop()
    await lab.hosts["east"].stop()
    await lab.start()
    assert (await column(lab, "state"))["east/same"] == "OFFLINE"
    assert code(await lab.call("get", device="same")) == "invalid_argument"


@contextlib.asynccontextmanager
async def impostor(answer):
    """A server that lets `answer(path, writer)` reply to each request."""
    tasks = set()

    async def serve(reader, writer):
        tasks.add(asyncio.current_task())
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            await answer(head.split()[1].decode(), writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks)


def saying(body, status="200 OK"):
    async def answer(path, writer):
        text = body(path) if callable(body) else body
        text = text if isinstance(text, bytes) else json.dumps(text).encode()
        writer.write(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n".encode() + text)
        await writer.drain()

    return answer


async def endless(path, writer):
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        writer.write(b"[" * 65536)
        await writer.drain()


async def no_http(path, writer):
    writer.write(b"\x00\xff nonsense\r\n\r\n")


OLD = {"status": "refused", "error": {"code": "not_found", "origin": "request", "message": "", "hint": ""}}


async def test_a_bench_that_babbles_or_is_of_another_release_is_refused_with_the_reason(lab):
    real = await lab.bench("east").link.post("bench_report", lab.caller(), {}, 60)
    entry = real["listing"]["devices"][0]
    cases = {
        "more than 8388608 bytes": endless,
        "broke off": no_http,
        "not as a lab does": saying(b"[" * 100_000),
        "HTTP 307": saying({}, f"307 Go\r\nLocation: {lab.hosts['east'].url}/api/bench_report"),
        "cannot be understood": saying({"protocol": report.PROTOCOL, "listing": 7}),
        "at most 10000 items": saying(real | {"listing": real["listing"] | {"devices": [entry] * 10_001}}),
        "runs release '9.0' with protocol 9": saying({"protocol": 9, "release": "9.0"}),
        "knows no gateway": saying(OLD, "404 Not Found"),
    }
    async with contextlib.AsyncExitStack() as stack:
        urls = [await stack.enter_async_context(impostor(each)) for each in cases.values()]
        await relist(lab, *(listing(lab.root, f"odd{n}", url, "an-odd-token") for n, url in enumerate(urls)))
        for number, reason in enumerate(cases):
            await until(lambda number=number, reason=reason: reason in lab.bench(f"odd{number}").problem)
        assert (await lab.call("invoke", **dose("a")))["status"] == "succeeded"
        assert len((await lab.call("stop"))["unreached"]) == len(cases) - 1
        await relist(lab)


async def test_a_later_release_is_used_and_nonsense_in_its_answers_spoils_no_other(lab):
    east = lab.hosts["east"]
    real, stamps = await lab.bench("east").link.post("bench_report", lab.caller(), {}, 60), iter(range(10**6))
    lists = ("actions", "approvals", "items", "events", "labware", "devices", "results", "free_slots")
    nonsense = {key: [7, {}, {"device": 7, "id": [], "at": 7}] for key in lists} | {"total": "many"}

    def body(path):
        later = {"instance": "another", "release": "9.0", "stamp": next(stamps), "a_later_key": 1}
        return real | later if path.endswith("bench_report") else nonsense

    await east.call("invoke", device="doser-01", action="purge", action_id="p")
    async with impostor(saying(body)) as url:
        await relist(lab, listing(lab.root, "later", url, "a-later-token"))
        await lab.online("later")
        assert "later/doser-01" in await column(lab, "state")
        for operation in ("history", "approvals", "inbox", "audit", "inventory", "overview", "analyze"):
            assert "error" not in await lab.operator(operation), operation
        (left_out,) = (await lab.operator("history"))["unreached"]
        assert (left_out["bench"], "cannot be understood" in left_out["message"]) == ("later", True)
        assert (await lab.operator("approve", id="p"))["bench"] == "east"
        await relist(lab)


async def test_a_later_key_whose_name_the_gateway_uses_spoils_no_other_bench(lab):
    real, stamps = await lab.bench("east").link.post("bench_report", lab.caller(), {}, 60), iter(range(10**6))
    real["listing"]["devices"][0]["summary"] |= dict.fromkeys(["alarms", "readings", "doing"], 2)

    async with impostor(saying(lambda path: real | {"instance": "another", "stamp": next(stamps)})) as url:
        await relist(lab, listing(lab.root, "later", url, "a-later-token"))
        await lab.online("later")
        cards = {each["name"]: each for each in (await lab.call("overview"))["devices"]}
        assert (len(cards), cards["later/doser-01"]["alarms"]) == (6, [])
        await relist(lab)


@pytest.mark.parametrize("why", ["protocol", "state"])
async def test_a_bench_whose_reports_cannot_be_used_still_confirms_a_stop(lab, why, monkeypatch):
    """As while the gateway has been upgraded and the bench has not. Its halt outlasts several heartbeats."""
    monkeypatch.setattr(stop, "_QUICK_S", 30)
    real, paths = await lab.bench("east").link.post("bench_report", lab.caller(), {}, 60), []
    if why == "protocol":
        real["protocol"] -= 1
    else:
        real["listing"]["devices"][0]["summary"]["state"] = "CALIBRATING"
    halted = {"device": "pump", "latched": True, "confirmed": True, "message": "Halted.", "a_later_key": 1}
    stopped = {"confirmed": True, "recorded": True, "devices": [halted]}

    async def answer(path, writer):
        paths.append(path)
        if path == "/api/stop":
            heartbeats = paths.count("/api/bench_report")
            await until(lambda: paths.count("/api/bench_report") > heartbeats + 2)
        await saying(stopped if path == "/api/stop" else real)(path, writer)

    async with impostor(answer) as url:
        await relist(lab, listing(lab.root, "other", url, "another-token"))
        await lab.bench("other").tried.wait()
        report = await lab.call("stop")
        assert (report["confirmed"], lab.bench("other").online) == (True, False), report
        assert halted | {"bench": "other"} in report["devices"]
        assert paths.count("/api/stop") == 1
        await relist(lab)


async def test_a_loop_of_gateways_is_refused_and_a_stop_goes_round_once(tmp_path, two):
    async with linked(tmp_path, {"east": two["east"]}) as lab:
        east, token = lab.hosts["east"], await lab.token("back", "operator", gateway=True)
        again = listing(lab.root, "twice", east.url, await east.token("twice", gateway=True))
        await relist(lab, listing(lab.root, "itself", lab.url, token), again)
        await until(lambda: "itself, which would be a loop" in lab.bench("itself").problem)
        await until(lambda: "the same daemon as the bench east" in lab.bench("twice").problem)
        await relist(lab)
        write_settings(east.root, {"benches": [listing(east.root, "hub", lab.url, token)]})
        await east.served.apply()
        await lab.online("east", False)
        for bench in (lab.bench("east"), east.bench("hub")):
            await until(lambda bench=bench: "is a gateway too, which could make a loop" in bench.problem)
        assert (await lab.call("stop"))["confirmed"]
        assert len(list(east.service.kernel.journal.read.events(kinds=["stop"]))) == 1
        write_settings(east.root, {})
        await east.served.apply()
        await lab.online("east")


async def test_a_missing_secret_keeps_only_that_bench_out(tmp_path):
    bench = {"name": "east", "url": "http://127.0.0.1:1", "token": {"secret_ref": "file:absent"}}
    write_settings(tmp_path, {"benches": [bench]})
    lab = await Host(tmp_path).start()
    try:
        assert "file:absent cannot be read" in (await lab.call("bench_list"))["benches"][0]["problem"]
        assert [each["device"] for each in (await lab.call("stop"))["devices"]] == ["east/*"]
    finally:
        await lab.stop()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"url": "http://east.example:8765"}, "needs https"),
        ({"url": "https://me:secret@east.example"}, "https://HOST:PORT"),
        ({"url": "https://east.example:port"}, "url"),
        ({"name": "Local"}, "the gateway itself"),
        ({"name": "a/b"}, "name"),
        ({"name": "WEST"}, "the same name"),
        ({"token": "in-plain-text"}, "secret_ref"),
    ],
)
async def test_check_names_a_mistake_in_benches(tmp_path, change, said):
    bench = {"name": "west", "url": "https://west.example:8765", "token": {"secret_ref": "env:TOKEN"}}
    write_settings(tmp_path, {"benches": [bench, bench | {"name": "东楼"}]})
    catalog.load_lab(tmp_path)
    write_settings(tmp_path, {"benches": [bench, bench | {"name": "east"} | change]})
    with pytest.raises(Refused, match=said):
        catalog.load_lab(tmp_path)
