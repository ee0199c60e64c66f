import os

import pytest

from tests.boards.rack import Rack
from tests.support.bench import Bench


@pytest.fixture(scope="session")
def shared_rack(tmp_path_factory):
    pytest.importorskip("re2")
    with Rack(tmp_path_factory.mktemp("rack")) as rack:
        yield rack


@pytest.fixture
def rack(shared_rack, monkeypatch):
    monkeypatch.setenv("PATH", f"{shared_rack.folder / 'client'}{os.pathsep}{os.environ['PATH']}")
    shared_rack.board.change(power=False, firmware="1.0", flash_stalls=False, boot_hangs=False)
    shared_rack.board.received.clear()
    return shared_rack


@pytest.fixture
async def bench(rack, tmp_path):
    """Its `ci` may do everything, and flashes from `images`."""
    async with Bench(rack.make_lab(tmp_path / "lab", max_failures=2)) as bench:
        grant = {"categories": ["operate", "flash", "shell", "admin"], "images": ["images"]}
        made = await bench.operator("token_create", name="ci", role="agent", **grant)
        bench.ci = bench.caller(token=made["token"])
        yield bench
        rack.board.change(flash_stalls=False)
