from types import SimpleNamespace

from hardware_mcp import catalog
from hardware_mcp.driver import Setup
from hardware_mcp.model.clock import Clock
from tests.support.labs import edit, make_lab


def test_a_connection_s_own_secret_ref_reaches_the_driver_s_settings(tmp_path):
    root = make_lab(tmp_path / "lab")
    (root / "key.txt").write_text("open-sesame-4711\n", encoding="utf-8")
    edit(root / "HardwareInstance/doser-01/connection.yaml", "host:", "secret_ref: file:key.txt\nhost:")
    assert catalog.check(root) == []
    device = catalog.load_lab(root).devices["doser-01"]
    setup = Setup(device.name, None, device.type.files, device.connection, root, Clock(), SimpleNamespace())
    assert setup.settings == {"secret": "open-sesame-4711"}
