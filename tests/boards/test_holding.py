import asyncio
import contextlib

import pytest

from hardware_mcp.bridges.labgrid import coordinator, session
from hardware_mcp.bridges.labgrid.session import Session
from hardware_mcp.model.errors import Refused
from tests.boards.rack import PLACE
from tests.support.bench import Bench, code, eventually

pytestmark = pytest.mark.anyio


async def listed(bench, name=PLACE):
    return next((each for each in (await bench.agent("discover"))["devices"] if each["name"] == name), None)


async def test_places_come_and_go_as_devices_and_only_an_admin_manages_them(bench):
    board = await listed(bench)
    assert (board["class"], board["state"], board["tags"]) == ("board", "READY", {"board": "virtual"})
    assert "NetworkSerialPort/NetworkSerialPort" in board["resources"]
    new = {"place": "new-place"}
    assert code(await bench.agent.invoke("rack", "add_place", new)) == ("refused", "not_permitted")
    assert code(await bench.ci.invoke("rack", "add_place", {"place": "../x"})) == (
        "refused",
        "invalid_argument",
    )
    for action, args in [
        ("add_place", {}),
        ("set_tag", {"key": "soc", "value": "imx8"}),
        ("set_comment", {"comment": "on the shelf"}),
        ("add_alias", {"alias": "newbie"}),
        ("add_match", {"pattern": "*/usb/NetworkDFUDevice", "rename": "dfu"}),
    ]:
        assert code(await bench.ci.invoke("rack", action, new | args)) == "succeeded"
    await eventually(lambda: (found := bench.kernel.devices.get("new-place")) and found.policy.card.tags)
    shown = await listed(bench, "new-place")
    assert (shown["tags"], shown["resources"]) == ({"soc": "imx8"}, ["NetworkDFUDevice/dfu"])
    assert (shown["comment"], shown["aliases"]) == ("on the shelf", ["newbie"])
    assert code(await bench.ci.invoke("rack", "delete_place", new)) == "succeeded"
    await eventually(lambda: not bench.kernel.devices.get("new-place"))
    assert await listed(bench, "new-place") is None


async def test_a_place_can_be_given_a_folder_with_its_own_limits_and_log(bench, rack):
    assert (await bench.operator("apply"))["changes"] == []
    folder = bench.root / "HardwareInstance" / "my-board"
    folder.mkdir()
    (folder / "instance.md").write_text(
        "---\ntype: Labgrid\nlimits: {cycle.delay_s: {min: 5}}\n---\nLoose cable."
    )
    (folder / "connection.yaml").write_text(
        f"coordinator: {rack.address}\nplace: {PLACE}\nsimulated: external"
    )
    assert (await bench.apply())["applied"]
    assert [each["name"] for each in (await bench.agent("discover"))["devices"]] == [
        "my-board",
        "rack",
        "usb-place",
    ]
    told = await bench.agent("describe", device="my-board")
    assert (told["notes"], told["tags"], told["lease"]) == ("Loose cable.", {"board": "virtual"}, "required")
    assert code(await bench.agent.invoke("my-board", "cycle")) == ("refused", "limit_exceeded")


async def test_a_person_and_an_agent_respect_each_other(bench, rack):
    assert (await asyncio.to_thread(rack.client, "-p", PLACE, "acquire"))[0] == 0
    await eventually(lambda: bench.kernel.devices.real(PLACE).external_holder)
    rack.board.change(power=True)
    assert (await listed(bench))["holder"] == "desk/alice"
    assert code(await bench.agent("acquire", devices=[PLACE])) == ("refused", "leased")
    assert code(await bench.ci.invoke("rack", "delete_place", {"place": PLACE})) == ("refused", "leased")

    stop = await bench.agent("stop")
    lines = {each["device"]: each for each in stop["devices"]}
    assert stop["confirmed"]
    assert (lines[PLACE]["latched"], lines[PLACE]["untouched"], lines["usb-place"]["latched"]) == (
        False,
        True,
        True,
    )
    assert (rack.board.power, list(rack.board.received)) == (True, [])
    await bench.operator("reset")

    waiting = asyncio.create_task(bench.agent("acquire", match={"board": "VIRTUAL"}, wait_s=100))
    while "agent-a waiting {'board': 'virtual'}" not in await bench.agent.get(PLACE, "reservations"):
        assert not waiting.done(), waiting.result()
        await asyncio.sleep(0.02)
    await asyncio.to_thread(rack.client, "-p", PLACE, "release")
    assert (await waiting)["devices"] == [PLACE]
    assert await bench.agent.get("rack", "reservations") == ""
    failed, said = await asyncio.to_thread(rack.client, "-p", PLACE, "acquire")
    assert failed
    assert "/agent-a" in said
    assert code(await bench.ci("acquire", devices=[PLACE])) == ("refused", "leased")
    assert code(await bench.ci("release", devices=[PLACE])) == ("refused", "leased")

    # A person who takes it by force finds it as it was.
    await asyncio.to_thread(rack.client, "-p", PLACE, "release", "--kick")
    await eventually(lambda: not bench.kernel.leases.held)
    assert code(await bench.agent.set(PLACE, "power", False)) == ("refused", "leased")
    assert rack.board.power


async def test_a_reservation_is_kept_alive_and_asks_for_nothing_that_the_caller_may_not_have(
    bench, rack, monkeypatch
):
    monkeypatch.setattr(coordinator, "_KEEP_RESERVATION_S", 0.02)
    made = await bench.operator("token_create", name="narrow", role="agent", tags={"board": "virtual"})
    await bench.agent("acquire", devices=[PLACE])
    link = bench.kernel.devices.real(PLACE).shared_driver.coordinator

    async def reservations():
        return list((await link.call("GetReservations")).reservations)

    waiting = asyncio.create_task(
        bench.caller(token=made["token"])("acquire", match={"class": "board"}, wait_s=100)
    )
    async with asyncio.timeout(30):
        while not (first := await reservations()) or (await reservations())[0].timeout == first[0].timeout:
            await asyncio.sleep(0.02)
        assert dict(first[0].filters["main"].filter) == {"board": "virtual"}
        assert not (await listed(bench, "usb-place"))["reserved"]
        waiting.cancel()
        while await reservations():
            await asyncio.sleep(0.02)


async def test_a_short_lease_outlasts_a_slow_start_and_a_failed_one_leaves_nothing_held(bench, monkeypatch):
    start = Session.start

    async def slow_or_broken(folder, environ, settings):
        bench.advance(30)
        if settings["place"] == "usb-place":
            raise Refused("device_offline", "Its exporter is away.", hint="Start it.")
        return await start(folder, environ, settings)

    monkeypatch.setattr(Session, "start", slow_or_broken)
    assert code(await bench.agent("acquire", devices=[PLACE, "usb-place"])) == ("refused", "device_offline")
    await bench.kernel.leases.handed_over(list(bench.kernel.devices), 30)
    places = bench.kernel.devices.real(PLACE).shared_driver.coordinator.places
    assert ([each.acquired for each in places.values()], bench.kernel.leases.held) == (["", ""], {})

    await bench.agent("acquire", devices=[PLACE], ttl_s=20)
    assert await bench.agent.get(PLACE, "power") is False
    bench.advance(21)
    assert bench.kernel.leases.held == {}


async def test_a_worker_that_does_not_start_in_time_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "_START_S", 0)
    monkeypatch.setattr(session, "_CLOSE_S", 0)
    with pytest.raises(Refused, match="did not start in time"):
        await Session.start(tmp_path, {}, {"place": PLACE})


async def test_a_place_that_is_deleted_under_its_holder_vanishes(bench):
    await bench.ci.invoke("rack", "add_place", {"place": "doomed"})
    await eventually(lambda: bench.kernel.devices.get("doomed"))
    assert (await bench.agent("acquire", devices=["doomed"]))["devices"] == ["doomed"]
    await bench.kernel.devices.real("rack").connection.driver.coordinator.call("DeletePlace", name="doomed")
    await eventually(lambda: not bench.kernel.devices.get("doomed"))
    assert [each.data["why"] for each in await bench.events("lease_ended")] == ["it was removed"]


async def test_lg_coordinator_is_enough(rack, tmp_path, monkeypatch):
    monkeypatch.setenv("LG_COORDINATOR", rack.address)
    (rack.make_lab(tmp_path) / "HardwareInstance/rack/connection.yaml").unlink()
    async with Bench(tmp_path) as bench:
        await eventually(lambda: bench.kernel.devices.get(PLACE))
        await bench.agent("acquire", devices=[PLACE])
        booted = await bench.agent.invoke(PLACE, "boot", {"pattern": "login: ", "delay_s": 0}, wait_s=50)
        assert code(booted) == "succeeded"
    assert not rack.board.power


async def test_a_long_held_place_raises_an_alert_and_an_operator_takes_it_over(bench, rack):
    await asyncio.to_thread(rack.client, "-p", PLACE, "acquire")
    await eventually(lambda: bench.kernel.devices.real(PLACE).external_holder)
    assert bench.service.alerts() == []
    bench.advance(5 * 3600)
    assert [(each.kind, each.device) for each in bench.service.alerts()] == [("long_lease", PLACE)]
    assert code(await bench.agent("acquire", devices=[PLACE], take_over=True)) == ("refused", "not_permitted")
    assert (await bench.operator("acquire", devices=[PLACE], take_over=True))["devices"] == [PLACE]
    assert [each.data["holder"] for each in await bench.events("lease_taken_over")] == ["desk/alice"]
    assert code(await bench.operator.set(PLACE, "power", True)) == "succeeded"
    await bench.restart()
    assert (rack.board.power, (await listed(bench))["holder"]) == (False, None)


async def test_a_lost_coordinator_makes_its_places_offline_until_it_returns(rack, tmp_path):
    cable, plugged = set(), True

    def cut():
        nonlocal plugged
        plugged = False
        for end in cable:
            end.close()

    async def carry(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        if not plugged:
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection(*rack.address.split(":"))
        cable.update((writer, far_writer))
        return await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    lab = rack.make_lab(tmp_path / "lab", f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
    async with server, contextlib.AsyncExitStack() as stack:
        stack.callback(cut)  # gRPC keeps a connection until its objects are collected.
        bench = await stack.enter_async_context(Bench(lab))
        await bench.agent("acquire", devices=[PLACE])
        await bench.agent.set(PLACE, "power", True)
        cut()
        await eventually(lambda: {each.state for each in bench.kernel.devices} == {"OFFLINE"})
        assert code(await bench.agent("acquire", devices=["usb-place"])) == ("refused", "device_offline")
        bench.advance(601)
        assert rack.board.power
        plugged = True
        await eventually(lambda: not rack.board.power)
        await bench.kernel.leases.handed_over(list(bench.kernel.devices), 30)
        assert (await bench.agent("evidence", device=PLACE))["ended_because"] == "expired"
        assert not bench.kernel.devices.real(PLACE).shared_driver.holds("agent-a")

        # Others may have used a board that was taken from us meanwhile, so its lease does not go on.
        await bench.agent("acquire", devices=[PLACE])
        cut()
        await asyncio.to_thread(rack.client, "-p", PLACE, "release", "--kick")
        plugged = True
        await eventually(lambda: not bench.kernel.leases.held)
        assert "coordinator was away" in (await bench.agent("evidence", device=PLACE))["ended_because"]
