import os

import pytest
from hypothesis import settings

from tests.support.doser import Doser

# Before NumPy loads. On small matrices, further threads only spin and take the other tests' time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def no_inherited_lab(monkeypatch):
    monkeypatch.delenv("HWMCP_LAB", raising=False)
    monkeypatch.delenv("HWMCP_TOKEN", raising=False)


@pytest.fixture
def doser():
    with Doser() as instrument:
        yield instrument
