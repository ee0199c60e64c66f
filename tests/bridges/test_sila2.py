import asyncio
import re
import select
import shutil
import socket

import pytest
from cryptography import x509

from hardware_mcp.bridges.sila2.options import SilaConnection
from hardware_mcp.bridges.sila2.trust import trust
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
    sila_interop_server,
    write_certificate,
)
from tests.driver.test_endpoint import held_elsewhere
from tests.support.bench import Bench, code, eventually
from tests.support.labs import edit

pytestmark = pytest.mark.anyio
SHAKER = "shaker-01"
CONNECTION = "HardwareInstance/shaker-01/connection.yaml"
PROTOCOL, CAPABILITIES, SAFETY = (
    f"HardwareType/Shaker/{name}.yaml" for name in ("protocol", "capabilities", "safety")
)
INTEROP = {
    PROTOCOL: """
driver: sila2
sila2:
  timeout_ms: 30000
  serial: {property: org.silastandard/core/SiLAService/v1/ServerType}
  get:
    answer: {property: UnobservablePropertyTest/AnswerToEverything}
    editable: {property: ObservablePropertyTest/Editable}
    deep: {property: StructureDataTypeTest/DeepStructureValue, field: MiddleStructure.MiddleIntegerTypeValue}
    failing: {property: ErrorHandlingTest/RaiseDefinedExecutionErrorOnGet}
    failing_too: {property: ErrorHandlingTest/RaiseUndefinedExecutionErrorOnSubscribe}
  set:
    editable: {command: ObservablePropertyTest/SetValue, parameters: {Value: args.value}}
  actions:
    count: {command: ObservableCommandTest/Count, parameters: {N: args.n, Delay: 0.3}}
    join: {command: UnobservableCommandTest/JoinIntegerAndString, parameters: {Integer: 1, String: 号}}
    defined: {command: ErrorHandlingTest/RaiseDefinedExecutionError}
    observably: {command: ErrorHandlingTest/RaiseDefinedExecutionErrorObservably}
    undefined: {command: ErrorHandlingTest/RaiseUndefinedExecutionError}
""",
    CAPABILITIES: """
properties:
  answer: {access: get, type: integer}
  editable: {access: get_set, type: number}
  deep: {access: get, type: integer}
  failing: {access: get, type: integer}
  failing_too: {access: get, type: integer}
actions:
  count: {parameters: {n: {type: integer}}, timeout_ms: 100000}
  join: {}
  defined: {}
  observably: {}
  undefined: {}
""",
    SAFETY: """
hard_limits: {editable: {min: 0, max: 1e30}, count.n: {min: 1, max: 999}}
e_stop: {remote: false}
""",
    "HardwareInstance/shaker-01/instance.md": "---\ntype: Shaker\nserial: TestServer\n---\n",
}


@pytest.fixture(scope="module")
def interop(tmp_path_factory):
    with sila_interop_server(tmp_path_factory.mktemp("interop")) as server:
        yield server


@pytest.fixture
def example(tmp_path):
    lab = lab_from("sila2", tmp_path / "lab")
    append(lab / SAFETY, "e_stop: {timeout_ms: 30000}")
    edit(lab / PROTOCOL, "sila2:\n", "sila2:\n  timeout_ms: 30000\n")
    return lab


@pytest.fixture
def lab(example, shaker):
    edit(example / CONNECTION, "50052", str(shaker.port))
    return example


@pytest.fixture
def interop_lab(example, interop):
    for name, text in INTEROP.items():
        (example / name).write_text(text, encoding="utf-8")
    edit(example / CONNECTION, "50052", f"{interop.port}\ntls: false")
    return example


async def test_the_interoperability_server_is_read_written_and_run_and_its_errors_are_known(interop_lab):
    async with Bench(interop_lab) as bench:
        agent = bench.agent
        await connected(bench, SHAKER)
        readings = (await agent("get", device=SHAKER))["readings"]
        names = ("answer", "deep", "failing", "failing_too")
        assert [readings[name]["value"] for name in names] == [42, 2222, None, None]
        assert (await agent.set(SHAKER, "editable", 7))["confirmed_by"] == "readback"
        for unfit in (1.5, 1e20):
            assert code(await agent.set(SHAKER, "editable", unfit)) == ("refused", "invalid_argument")
        joined = await agent.invoke(SHAKER, "join")
        assert (joined["confirmed_by"], joined["result"]) == ("acknowledgement", {"JoinedParameters": "1号"})
        counted = await agent.invoke(SHAKER, "count", {"n": 2})
        assert (counted["confirmed_by"], counted["result"]) == ("signal", {"IterationResponse": 1})
        errors = {"defined": "TestError", "observably": "TestError", "undefined": "UndefinedExecutionError"}
        for action, name in errors.items():
            record = await agent.invoke(SHAKER, action)
            assert (record["status"], record["result"]) == ("failed", {"device_codes": [name]})
            await bench.operator("reset")


async def test_without_a_stop_a_command_runs_on_and_a_restart_leaves_it_unknown(interop_lab, interop):
    async with Bench(interop_lab) as bench:
        agent = bench.agent
        await connected(bench, SHAKER)
        assert "'can_be_halted': True" not in str(described := await agent("describe", device=SHAKER))
        assert "'can_be_halted': False" in str(described)
        await agent.invoke(SHAKER, "count", {"n": 300}, action_id="a", wait_s=0)
        assert 0 < await progress(bench, "a") < 1
        assert (await agent("cancel", action_id="a"))["status"] == "running"
        interop.__exit__()
        try:
            assert (await agent("wait", action_id="a"))["status"] == "unknown"
            await bench.operator("resolve", action_id="a", outcome="not-done")
            assert code(await agent.set(SHAKER, "editable", 1)) == ("refused", "device_offline")
        finally:
            await asyncio.to_thread(interop.__enter__)
        await connected(bench, SHAKER)
        assert code(await agent.set(SHAKER, "editable", 2)) == "succeeded"


async def test_all_that_the_server_lacks_is_named_on_connection(interop_lab):
    edit(interop_lab / PROTOCOL, "UnobservablePropertyTest/", "Oracle/")
    edit(interop_lab / PROTOCOL, "/Editable", "/Edible")
    edit(interop_lab / PROTOCOL, "Delay:", "Pause:")
    async with Bench(interop_lab) as bench:
        message = await problem(bench, SHAKER)
    assert "For answer: There is no feature Oracle" in message
    assert "For editable: ObservablePropertyTest has no Edible" in message
    assert "For count: ObservableCommandTest/Count takes N, Delay, but is given N, Pause" in message


async def test_a_server_without_tls_is_not_used_unless_the_connection_says_so(interop_lab):
    edit(interop_lab / CONNECTION, "tls: false", "")
    async with Bench(interop_lab) as bench:
        assert "set `tls: false`" in await problem(bench, SHAKER)


async def test_over_tls_a_halt_that_is_rejected_at_rest_is_judged_by_its_until(
    interop_lab, interop, tmp_path
):
    fingerprint = write_certificate(tmp_path, x509.DNSName("localhost"))
    halt = "halt: {command: ErrorHandlingTest/RaiseDefinedExecutionError, until: answer == 42}"
    edit(interop_lab / PROTOCOL, "  get:", f"  {halt}\n  get:")
    edit(interop_lab / SAFETY, "remote: false", "timeout_ms: 30000")
    with sila_interop_server(tmp_path) as server:
        way = f"{server.port}\nserver_fingerprint: '{fingerprint}'"
        edit(interop_lab / CONNECTION, f"{interop.port}\ntls: false", way)
        async with Bench(interop_lab) as bench:
            await connected(bench, SHAKER)
            assert (await bench.agent("stop"))["confirmed"]


async def test_the_example_is_refused_until_it_is_trusted_and_then_runs_and_is_stopped(lab, shaker):
    ramp = "{command: Shaker/SetRamp, parameters: {Steps: [{Speed: 200, Seconds: 1}]}, waits: true}"
    edit(lab / PROTOCOL, "  actions:\n", f"  actions:\n    ramp: {ramp}\n")
    append(lab / CAPABILITIES, "  ramp: {}")
    # The halt must be confirmed by the command's own end.
    edit(lab / PROTOCOL, ', until: "!shaking"', "")
    # The certificate names 127.0.0.1 only.
    edit(lab / CONNECTION, "127.0.0.1", "localhost")
    async with Bench(lab) as bench:
        agent = bench.agent
        way = re.search(r"`(server_fingerprint: .*?)`", await problem(bench, SHAKER))[1]
        assert shaker.fingerprint in way
        append(lab / CONNECTION, way)
        await bench.apply()
        await connected(bench, SHAKER)
        assert code(await agent.set(SHAKER, "speed_rpm", 300)) == "succeeded"
        assert code(await agent.set(SHAKER, "speed_rpm", 1800)) == ("refused", "invalid_argument")
        assert (await agent.invoke(SHAKER, "ramp"))["confirmed_by"] == "signal"
        assert (await agent.invoke(SHAKER, "shake", {"time_s": 0.1}))["result"] == {"Shaken": 0.1}
        await agent.invoke(SHAKER, "shake", {"time_s": 100}, action_id="a", wait_s=0)
        assert await progress(bench, "a") == 0.25
        assert (await agent("stop"))["confirmed"]
        assert [each for each in shaker.received() if each != ["CancelAll"]] == [
            ["SetSpeed", 300],
            ["SetRamp", [{"Speed": 200, "Seconds": 1}]],
            ["Shake", 0.1],
            ["Shake", 100],
            ["at rest"],
        ]
        assert (await agent("wait", action_id="a"))["status"] == "cancelled"
        edit(lab / CONNECTION, shaker.fingerprint, "AB" * 32)
        await bench.apply()
        assert "not the one that is trusted" in await problem(bench, SHAKER)


async def test_the_lock_keeps_another_lab_out_and_is_taken_up_again_after_a_lost_link(lab, shaker, tmp_path):
    shutil.copy(shaker.folder / "certificate.pem", lab)
    append(lab / CONNECTION, "ca_file: certificate.pem")
    rival = Bench(shutil.copytree(lab, tmp_path / "other"))
    async with Cable(shaker.port) as cable:
        edit(lab / CONNECTION, str(shaker.port), str(cable.port))
        async with Bench(lab) as bench:
            await connected(bench, SHAKER)
            async with rival:
                assert "Another client has locked the server" in await problem(rival, SHAKER)
            await bench.agent.invoke(SHAKER, "shake", {"time_s": 100}, action_id="a", wait_s=0)
            await progress(bench, "a")
            first = link(bench, SHAKER).driver
            cable.cut()
            assert (await bench.agent("wait", action_id="a"))["status"] == "unknown"
            await eventually(lambda: link(bench, SHAKER).driver not in (None, first), 90)
            assert (await bench.agent("stop"))["confirmed"]
            assert shaker.received("Shake", "at rest") == [["Shake", 100], ["at rest"]]
    async with rival:
        await connected(rival, SHAKER)


async def test_a_feature_that_the_library_rejects_is_in_the_way_only_if_it_is_used(lab, shaker, request):
    append(lab / CONNECTION, f"server_fingerprint: '{shaker.fingerprint}'")
    (odd := shaker.folder / "odd").touch()
    request.addfinalizer(odd.unlink)
    other = shutil.copytree(lab, lab.with_name("other"))
    edit(other / PROTOCOL, "Shaker/Shaking", "Printer/Shaking")
    async with Bench(lab) as bench:
        await connected(bench, SHAKER)
    async with Bench(other) as bench:
        assert "com.3dlab/none/Printer/v1" in await problem(bench, SHAKER)


async def test_an_error_as_long_as_a_stack_trace_is_a_failure_with_its_cause(lab, shaker):
    append(lab / CONNECTION, f"server_fingerprint: '{shaker.fingerprint}'")
    jam = "{command: Shaker/Jam, parameters: {Letters: 20000}}"
    edit(lab / PROTOCOL, "  actions:\n", f"  actions:\n    jam: {jam}\n")
    append(lab / CAPABILITIES, "  jam: {}")
    async with Bench(lab) as bench:
        await connected(bench, SHAKER)
        record = await bench.agent.invoke(SHAKER, "jam", wait_s=50)
    assert "It is jammed." in record["error"]["message"]
    assert (record["status"], record["result"]) == ("failed", {"device_codes": ["UndefinedExecutionError"]})


async def test_an_answer_may_have_4_mib_and_a_larger_one_leaves_its_command_unknown(lab, shaker):
    append(lab / CONNECTION, f"server_fingerprint: '{shaker.fingerprint}'")
    for name, letters in {"most": 2**22 - 100, "more": 2**22}.items():
        dump = f"{{command: Shaker/Dump, parameters: {{Letters: {letters}}}}}"
        edit(lab / PROTOCOL, "  actions:\n", f"  actions:\n    {name}: {dump}\n")
        append(lab / CAPABILITIES, f"  {name}: {{}}")
    async with Bench(lab) as bench:
        await connected(bench, SHAKER)
        assert "full_result" in (await bench.agent.invoke(SHAKER, "most", wait_s=50))["result"]
        record = await bench.agent.invoke(SHAKER, "more", wait_s=50)
    assert record["status"] == "unknown"
    assert "larger than max" in record["error"]["message"]


@pytest.mark.parametrize("form", CERTIFICATE_FILES)
async def test_an_authority_is_read_as_people_save_it(shaker, tmp_path, form):
    pem = (shaker.folder / "certificate.pem").read_text(encoding="ascii")
    where = SilaConnection(host="127.0.0.1", port=shaker.port, ca_file="根证书.cer")
    (tmp_path / where.ca_file).write_bytes(CERTIFICATE_FILES[form](pem))
    roots = (await trust(where, tmp_path))["roots"]
    assert "".join(pem.split()) in "".join(roots.split())
    (tmp_path / where.ca_file).write_text(pem, encoding="utf-16")
    with pytest.raises(LinkError, match="no certificate in PEM or DER"):
        await trust(where, tmp_path)


async def test_it_conforms(lab, shaker):
    append(lab / CONNECTION, f"server_fingerprint: '{shaker.fingerprint}'")
    assert await conformance_of(lab) == []
    assert shaker.received() == [["CancelAll"]]


async def test_a_server_that_another_lab_holds_is_not_connected_to(tmp_path):
    lab = lab_from("sila2", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        edit(lab / "HardwareInstance/shaker-01/connection.yaml", "50052", str(port))
        with held_elsewhere(f"sila2:127.0.0.1:{port}"):
            async with Bench(lab) as bench:
                answer = await bench.agent("get", device="shaker-01")
        assert "Another process holds" in answer["error"]["message"]
        assert not select.select([server], [], [], 0)[0]
