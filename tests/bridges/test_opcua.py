import asyncio
import re
import sys

import pytest
from asyncua import Client
from cryptography import x509

from hardware_mcp.bridges.opcua import security
from hardware_mcp.driver import LinkError
from tests.bridges.howto import conformance_of, lab_from
from tests.bridges.standards import (
    CERTIFICATE_FILES,
    Cable,
    append,
    connected,
    link,
    problem,
    progress,
    write_certificate,
)
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
CYCLER = "cycler-01"
CONNECTION = "HardwareInstance/cycler-01/connection.yaml"
PROTOCOL, CAPABILITIES, SAFETY = (
    f"HardwareType/Cycler/{name}.yaml" for name in ("protocol", "capabilities", "safety")
)
STATE = "FunctionalUnitSet/Block/FunctionalUnitState"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("CYCLER_PASSWORD", "open sesame")
    lab = lab_from("opcua", tmp_path)
    edit(lab / SAFETY, "e_stop: {", "e_stop: {timeout_ms: 30000, ")
    edit(lab / PROTOCOL, "opcua:\n", "opcua:\n  timeout_ms: 30000\n")
    return lab


@pytest.fixture
def lab(example, cycler):
    edit(example / CONNECTION, "4840", f"{cycler.port}\nsecurity: none")
    return example


def add_property(lab, name, mapping, settable=False):
    spec = f"{{access: {'get_set' if settable else 'get'}, type: number}}"
    edit(lab / CAPABILITIES, "properties:\n", f"properties:\n  {name}: {spec}\n")
    for key in ("get", "set") if settable else ("get",):
        edit(lab / PROTOCOL, f"  {key}:\n", f"  {key}:\n    {name}: {mapping}\n")
    if settable:
        append(lab / SAFETY, f"  {name}: {{min: -1000, max: 1000}}")


def add_action(lab, name, mapping):
    append(lab / CAPABILITIES, f"  {name}: {{timeout_ms: 60000}}")
    edit(lab / PROTOCOL, "  actions:\n", f"  actions:\n    {name}: {mapping}\n")


def run(bench, template, **options):
    return bench.agent.invoke(CYCLER, "run", {"template": template, "cycles": 30}, **options)


async def test_the_example_is_refused_until_each_side_trusts_the_other_and_then_works(example, cycler):
    edit(example / CONNECTION, "4840", str(cycler.port))
    async with Bench(example) as bench:
        agent = bench.agent
        way = re.search(r"`(server_fingerprint: .*?)`", await problem(bench, CYCLER))[1]
        append(example / CONNECTION, way)
        await bench.apply()
        own = example / ".hwmcp" / "opcua" / "client.der"
        assert f"{own}, to those that the server trusts" in await problem(bench, CYCLER)
        assert sys.platform == "win32" or own.with_suffix(".key").stat().st_mode & 0o077 == 0
        cycler.tell(own)
        await connected(bench, CYCLER)
        assert (await agent.set(CYCLER, "lid_target_c", 105))["confirmed_by"] == "readback"
        for _ in range(2):
            assert code(await agent.set(CYCLER, "lid_on", True)) == "succeeded"
        # Nobody asks for it, so it was pushed.
        await eventually(
            lambda: [each.value for each in link(bench, CYCLER).last_known(["lid_c"]).values()] == [105]
        )
        moved = await agent.invoke(CYCLER, "move_drawer", {"position_mm": 40})
        assert (moved["confirmed_by"], moved["result"]) == ("signal", {"Reached": 40})
        assert (await agent("stop"))["confirmed"]
        assert await agent.get(CYCLER, "lid_on") is False
        assert cycler.received("Start") == [["Start"]]

        edit(example / CONNECTION, way, f"server_fingerprint: '{'AB' * 32}'")
        await bench.apply()
        assert "not the one that is trusted" in await problem(bench, CYCLER)


async def test_a_certificate_of_the_lab_s_choosing_is_used_with_another_policy(example, cycler):
    write_certificate(example, x509.UniformResourceIdentifier("urn:example:lab"))
    cycler.tell(example / "certificate.pem")
    theirs = x509.load_pem_x509_certificate((cycler.folder / "pki/own/certs/certificate.pem").read_bytes())
    fingerprint = theirs.fingerprint(theirs.signature_hash_algorithm).hex()
    edit(example / CONNECTION, "4840", f"{cycler.port}\nserver_fingerprint: '{fingerprint}'")
    append(example / CONNECTION, "certificate: certificate.pem\nprivate_key: {secret_ref: 'file:key.pem'}")
    append(example / CONNECTION, "security: Aes128Sha256RsaOaep")
    async with Bench(example) as bench:
        assert await bench.agent.get(CYCLER, "state") == "Stopped"
        write_certificate(example, x509.DNSName("lab.example"))
        await bench.restart()
        assert "names no application URI" in await problem(bench, CYCLER)


@pytest.mark.parametrize("form", CERTIFICATE_FILES)
def test_a_certificate_is_read_as_people_save_it(tmp_path, form):
    write_certificate(tmp_path, x509.DNSName("lab.example"))
    pem = (file := tmp_path / "certificate.pem").read_text(encoding="ascii")
    file.write_bytes(CERTIFICATE_FILES[form](pem))
    assert security._load_certificate(file) == x509.load_pem_x509_certificate(pem.encode())
    file.write_text(pem, encoding="utf-16")
    with pytest.raises(LinkError, match="no certificate in PEM or DER"):
        security._load_certificate(file)


async def test_a_wrong_password_or_another_unit_is_refused(lab, monkeypatch):
    edit(lab / "HardwareInstance/cycler-01/instance.md", "TC-1042", "TC-7")
    async with Bench(lab) as bench:
        assert "'TC-1042', not TC-7" in await problem(bench, CYCLER)
        monkeypatch.setenv("CYCLER_PASSWORD", "barley")
        await bench.restart()
        assert "Check `username` and `password`" in await problem(bench, CYCLER)


async def test_a_program_ends_when_its_unit_has_run_and_come_to_rest(lab, cycler):
    edit(lab / PROTOCOL, "args.cycles}", "args.cycles}, job: 任务, samples: [{sample_id: S1, position: A1}]")
    add_action(lab, "clear", f"{{method: {STATE}/Clear, until: state == 'Stopped'}}")
    async with Bench(lab) as bench:
        record = await run(bench, "PCR")
        assert (record["confirmed_by"], record["result"]["program_run_id"][:4]) == ("signal", "run-")
        sample = {"containerId": "", "sampleId": "S1", "position": "A1", "customData": ""}
        assert cycler.received() == [
            ["StartProgram", "PCR", [{"key": "Cycles", "value": "30"}], "任务", "", [sample]],
            ["finished"],
        ]
        assert code(await run(bench, "Instant")) == "succeeded"
        for count in (2, 3):
            assert code(await run(bench, "Completes")) == "succeeded"
            assert len(cycler.received("finished")) == count
            assert code(await bench.agent.invoke(CYCLER, "clear")) == "succeeded"
        assert (await run(bench, "Nothing"))["result"] == {"device_codes": ["BadInvalidArgument"]}
        await bench.operator("reset")
        assert (await run(bench, "Overheats"))["result"] == {"device_codes": ["Aborted"]}
        await bench.operator("reset")
        assert code(await bench.agent.invoke(CYCLER, "clear")) == "succeeded"


async def test_a_program_that_somebody_else_stops_is_no_success(lab, cycler):
    async with Bench(lab) as bench, Client(f"opc.tcp://127.0.0.1:{cycler.port}", timeout=30) as panel:
        await connected(bench, CYCLER)
        stop = link(bench, CYCLER).driver._stopped[0].methods["Stop"]
        # Each stop follows a whole run, whose signs of completion the server still shows.
        for whole, stopped in (("Timed", "Silent"), ("Passes", "Endless")):
            assert code(await run(bench, whole)) == "succeeded"
            await run(bench, stopped, action_id=stopped, wait_s=0)
            assert (await bench.agent("wait", device=CYCLER, until="state == 'Running'"))["met"]
            await panel.uaclient.call([stop])
            assert (await bench.agent("wait", action_id=stopped))["status"] == "unknown"
            await bench.operator("resolve", action_id=stopped, outcome="not-done")


async def test_a_program_shows_progress_and_it_and_a_waiting_method_are_halted(lab, cycler):
    async with Bench(lab) as bench:
        agent = bench.agent
        await connected(bench, CYCLER)
        await run(bench, "Endless", action_id="a", wait_s=0)
        assert await progress(bench, "a") == 0.25
        assert (await agent("cancel", action_id="a"))["status"] == "cancelled"
        assert await agent.get(CYCLER, "state") == "Stopped"
        await agent.invoke(CYCLER, "move_drawer", {"position_mm": 120}, action_id="b", wait_s=0)
        await eventually(lambda: cycler.received("MoveDrawer"))
        cycler.forget()
        assert (await agent("stop"))["confirmed"]
        assert (await agent("wait", action_id="b"))["status"] == "cancelled"
        assert len(cycler.received("StopDrawer")) >= 2


async def test_bad_doubtful_and_old_values_are_no_readings(lab):
    mappings = {
        "broken": "{node: Broken}",
        "doubtful": "{node: Doubtful}",
        "old": "{node: Old, max_age_ms: 600000}",
        "recent": "{node: Old, max_age_ms: 86400000, subscribe: true}",
        "by_id": "{node: 'nsu=urn:example:cycler;s=Fixed'}",
        "mapped": "{node: /Server/ServerStatus/State, map: {0: 7}}",
    }
    for name, mapping in mappings.items():
        add_property(lab, name, mapping)
    async with Bench(lab) as bench:
        readings = (await bench.agent("get", device=CYCLER))["readings"]
        assert [readings[name]["value"] for name in mappings] == [None, None, None, 20, 1, 7]


async def test_a_value_reaches_the_server_exactly_or_not_at_all(lab, cycler):
    for name in ("Gain", "Ramp", "Fixed"):
        add_property(lab, name, f"{{node: {name}}}", settable=True)
    move = "method: 'nsu=urn:example:cycler;s=MoveDrawer', arguments: {Position: %d}"
    add_action(lab, "too_far", f"{{writes: [{{node: Gain, value: 9}}], {move % 70000}}}")
    add_action(lab, "near", f"{{writes: [{{node: Gain, value: 8}}], {move % 1}}}")
    async with Bench(lab) as bench:
        agent = bench.agent
        for name, value in [("Gain", 256), ("Gain", -1), ("Gain", 1.5), ("Ramp", 1 / 3)]:
            assert code(await agent.set(CYCLER, name, value)) == ("refused", "invalid_argument")
        assert code(await agent.invoke(CYCLER, "too_far")) == ("refused", "invalid_argument")
        assert cycler.received() == []
        assert (await agent.invoke(CYCLER, "near"))["confirmed_by"] == "acknowledgement"
        assert cycler.received() == [["Gain", 8], ["MoveDrawer", 1]]
        assert (await agent.set(CYCLER, "Ramp", 37.1))["readings"]["Ramp"]["value"] == 37.1
        assert (await agent.set(CYCLER, "Fixed", 2))["result"] == {"device_codes": ["BadNotWritable"]}
        await bench.operator("reset")
        assert (await agent.invoke(CYCLER, "move_drawer", {"position_mm": 13}))["status"] == "unknown"


async def test_all_that_the_server_lacks_is_named_on_connection(lab):
    add_property(lab, "misspelt", "{node: Gian}")
    add_property(lab, "absent", "{node: 'ns=1;i=987654'}")
    add_property(lab, "foreign", "{node: 'nsu=urn:other;i=1'}")
    add_property(lab, "method", "{node: StopDrawer}")
    add_action(lab, "wrong", "{method: MoveDrawer, arguments: {Place: 1}}")
    async with Bench(lab) as bench:
        message = await problem(bench, CYCLER)
    for part in [
        "For misspelt: Gian has no Gian",
        "For absent: There is no node ns=1;i=987654",
        "For foreign: There is no namespace urn:other",
        "For method: StopDrawer is no variable",
        "For wrong: MoveDrawer takes Position, but is given Place",
    ]:
        assert part in message


async def test_a_link_that_falls_silent_is_given_up_and_the_write_is_not_repeated(lab, cycler):
    async with Cable(cycler.port) as cable:
        edit(lab / CONNECTION, str(cycler.port), str(cable.port))
        edit(lab / PROTOCOL, "timeout_ms: 30000", "timeout_ms: 700")
        async with Bench(lab) as bench:
            await connected(bench, CYCLER)
            await bench.agent.invoke(CYCLER, "move_drawer", {"position_mm": 120}, action_id="a", wait_s=0)
            await eventually(lambda: cycler.received("MoveDrawer"))
            cable.silent = True
            await eventually(lambda: not link(bench, CYCLER).driver)
            cable.silent = False
            assert (await bench.agent("wait", action_id="a"))["status"] == "unknown"
            await connected(bench, CYCLER)
    assert cycler.received("MoveDrawer") == [["MoveDrawer", 120]]


async def test_a_server_that_restarts_leaves_a_program_unknown_and_is_found_again(lab, cycler):
    async with Bench(lab) as bench:
        await connected(bench, CYCLER)
        await run(bench, "Endless", action_id="a", wait_s=0)
        await progress(bench, "a")
        cycler.__exit__()
        try:
            assert (await bench.agent("wait", action_id="a"))["status"] == "unknown"
            await bench.operator("resolve", action_id="a", outcome="not-done")
            assert code(await run(bench, "PCR")) == ("refused", "device_offline")
        finally:
            await asyncio.to_thread(cycler.__enter__)
        await connected(bench, CYCLER)
        assert code(await bench.agent.set(CYCLER, "lid_target_c", 60)) == "succeeded"
    assert cycler.received("StartProgram") == []


async def test_it_conforms(lab, cycler):
    edit(lab / PROTOCOL, "  serial:", "  x-serial:")
    assert await conformance_of(lab) == []
    assert {each[0] for each in cycler.received()} <= {"Stop", "StopDrawer"}
