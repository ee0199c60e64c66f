import pytest

from hardware_mcp.federation.gateway import follower, membership
from hardware_mcp.federation.routes import console
from tests.gateway.benches import linked
from tests.support.doser import Doser


@pytest.fixture(autouse=True)
def any_machine(monkeypatch):
    """A bench that is back is found soon, and one on a slow machine is not left out of an answer."""
    monkeypatch.setattr(follower, "_RETRY_S", 0.1)
    monkeypatch.setattr(membership, "_KEEP_UP_S", 0.2)
    monkeypatch.setattr(follower, "_REFRESH_S", 30)
    monkeypatch.setattr(console, "_GLANCE_S", 30)


@pytest.fixture
def dosers():
    with Doser() as east, Doser() as west, Doser() as east_twin, Doser() as west_twin:
        for each in (east, west, east_twin, west_twin):
            each.primed = True
        yield {"doser-01": east, "doser-02": west, "east/same": east_twin, "west/same": west_twin}


@pytest.fixture
def two(dosers):
    """Each bench has a doser of its own name, and one named `same`."""
    return {
        "east": {"doser-01": dosers["doser-01"].port, "same": dosers["east/same"].port},
        "west": {"doser-02": dosers["doser-02"].port, "same": dosers["west/same"].port},
    }


@pytest.fixture
async def lab(tmp_path, two):
    async with linked(tmp_path, two) as hub:
        yield hub
