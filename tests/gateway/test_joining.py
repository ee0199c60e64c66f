import json

import pytest

from hardware_mcp import Lab
from tests.gateway.benches import Host, code, listing, write_settings
from tests.server.test_http import write_certificate
from tests.support.daemon import Daemon, until
from tests.support.labs import make_lab

TLS = {"http": {"tls": {"certificate": "bench.pem", "key": "bench.key"}}}


def secured(root):
    write_settings(root, TLS)
    write_certificate(root)
    return root


def test_a_bench_joins_over_tls_and_is_used_from_the_command_line(tmp_path, doser):
    doser.primed = True
    with (
        Daemon(secured(tmp_path / "hub")) as hub,
        Daemon(secured(make_lab(tmp_path / "east", {"doser-01": doser.port}))) as east,
    ):
        assert hub.run("bench", "invite", "east")[0] == 3
        invited = hub.run("bench", "invite", "east", token=hub.token)[1]["code"]
        trusting = ("--ca", hub.root / "bench.pem")

        def join(code, *more):
            return east.run("join", hub.url, code, *more, token=east.token)[1]

        assert "CERTIFICATE_VERIFY_FAILED" in join(invited)["error"]["message"]
        assert code(join("0" * 32, *trusting)) == "not_permitted"
        another = ("--bench-ca", hub.root / "bench.pem")
        assert "not trusted" in join(invited, *trusting, *another)["error"]["message"]
        assert "needs https" in join(invited, "--url", "http://east.example:1")["error"]["message"]
        joined = join(invited.upper().replace("-", " "), *trusting)
        assert (joined["bench"], joined["devices"], joined["role"]) == ("east", 1, "agent")
        assert code(join(invited, *trusting)) == "not_permitted"
        tokens = east.run("token", "list", token=east.token)[1]["tokens"]
        assert [each["name"] for each in tokens] == ["operator", joined["token_name"]]

        status, record = hub.run("invoke", "doser-01", "dispense", "volume_ul=0.1 mL", "--agent", "ada")
        assert (status, record["agent"], len(doser.writes)) == (0, "ada", 1)
        hub.kill()
        with Lab.connect(hub.root) as lab:
            until(lambda: lab.discover()["devices"][0]["state"] == "READY")
            assert lab.device("east/doser-01").get("temperature_c").value == 25
        assert "hwmcp_" not in json.dumps(hub.run("bench", "list")[1])

        east.kill()
        status, out, err = hub.text("stop")
        assert (status, "NOT CONFIRMED" in out, "Left out: east." in err) == (1, True, True)
        assert "A stop is owed" in " ".join(hub.text("bench", "list")[1].split())
        east.start()
        until(lambda: east.run("discover")[1]["devices"][0]["state"] == "STOPPED")
        assert hub.run("bench", "remove", "east", token=hub.token) == (0, {"removed": "east"})
        assert hub.run("discover")[1]["devices"] == []


@pytest.mark.anyio
async def test_a_code_is_for_one_free_name_for_a_while_and_not_for_the_gateway_itself(lab):
    async def join(invited, host, **more):
        body = {"url": host.url, "token": await host.token(f"t{len(tried)}", gateway=True)}
        tried.append(await (await lab.served.http(invited["code"])).post("/join", json=body | more))
        return tried[-1].json()

    tried, east = [], lab.hosts["east"]
    assert code(await lab.operator("bench_invite", name="EAST")) == "invalid_argument"
    assert code(await lab.operator("bench_remove", name="east")) == "invalid_argument"
    assert code(await join(await lab.operator("bench_invite", name="n", ttl_s=1e-6), east)) == "not_permitted"
    invited = await lab.operator("bench_invite", name="north")
    assert "loop" in (await join(invited, lab))["error"]["message"]
    assert "same daemon" in (await join(invited, east))["error"]["message"]
    assert code(await join(invited, east, token="x\r\nHost: y")) == "invalid_argument"
    write_settings(lab.root, {"benches": [listing(lab.root, "w", lab.hosts["west"].url, "no-token-at-all")]})
    await lab.served.apply()
    assert (await join(invited, east))["bench"] == "north"
    await lab.online("north")
    assert (await lab.call("get", device="north/doser-01"))["state"] == "READY"


@pytest.mark.anyio
async def test_over_tls_a_commented_ca_file_serves_and_the_longest_grants_stop_a_bench(tmp_path, doser):
    east = await Host(secured(make_lab(tmp_path / "east", {"doser-01": doser.port}))).start()
    bench = listing(root := tmp_path / "hub", "east", east.url, await east.token("hub", gateway=True))
    pem = (east.root / "bench.pem").read_text(encoding="ascii")
    (root / "ca.pem").write_text(f"# 东楼的证书\n{pem}", encoding="utf-8-sig", newline="\r\n")
    write_settings(root, {"benches": [bench | {"ca": "ca.pem"}], "bench_timeout_s": 30})
    hub = await Host(root).start()
    try:
        await hub.online("east")
        grant = {"name": "ada", "images": [f"{n:0128}" for n in range(1000)]}
        ada = await hub.token(**grant)
        assert "at most 200,000" in (await hub.operator("token_grant", **grant))["error"]["message"]
        await hub.served.operator("token_grant", name="ada", images=grant["images"][:500])
        assert (await hub.call("stop", hub.caller(ada)))["confirmed"]
        (root / "ca.pem").write_bytes(b"")
        await hub.served.apply()
        assert "not a certificate in PEM" in hub.bench("east").problem
    finally:
        await hub.stop()
        await east.stop()
