import httpx2
from prometheus_client.parser import text_string_to_metric_families

from hardware_mcp.model import layout
from tests.support.daemon import served_dosers, until


def test_health_is_public_and_metrics_need_a_token(tmp_path):
    with (
        served_dosers(tmp_path / "lab") as daemon,
        httpx2.Client(base_url=daemon.url, trust_env=False) as http,
    ):
        viewer = daemon.run("token", "create", "prometheus", "--role", "viewer", token=daemon.token)[1][
            "token"
        ]

        def metrics():
            text = http.get("/metrics", headers={"Authorization": f"Bearer {viewer}"}).text
            samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
            return {(each.name, *each.labels.values()): each.value for each in samples}

        assert http.get("/health").json() == {"healthy": True}
        assert http.get("/metrics").status_code == 401
        for device, value in (("doser-01", 30), ("doser-01", 9999), ("doser-01@sim", 30)):
            daemon.run("set", device, "setpoint_c", value)
        daemon.run("stop", "doser-02")
        expected = {
            ("hwmcp_actions_total", "succeeded"): 1,
            ("hwmcp_actions_total", "refused"): 1,
            ("hwmcp_action_duration_seconds_count",): 1,
            ("hwmcp_devices", "READY"): 1,
            ("hwmcp_devices", "STOPPED"): 1,
            ("hwmcp_unattended", "stop"): 1,
            ("hwmcp_journal_writable",): 1,
        }
        assert metrics().items() >= expected.items()

        layout.journal_file(daemon.root).rename(tmp_path / "gone")
        assert daemon.run("set", "doser-01", "setpoint_c", 31)[0] == 3
        until(lambda: http.get("/health").status_code == 503)
        assert metrics()["hwmcp_journal_writable",] == 0
