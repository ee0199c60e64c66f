import gc
import os

import pytest
from hypothesis import settings

from hardware_mcp.catalog import yaml_reader
from hardware_mcp.kernel.event_loop import PriorityLoop
from tests.support import selection
from tests.support.doser import Doser

# Before NumPy loads. On small matrices, further threads only spin and take the other tests' time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    selection.add_options(parser)


def pytest_configure(config):
    config.pluginmanager.register(selection.Selection(config))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    return selection.workers(config)


@pytest.fixture(scope="module", autouse=True)
def short_collector_pauses():
    """Going through all that is imported stalls a lab in this process for longer than a reply may take."""
    gc.collect()
    gc.freeze()
    yield
    gc.collect()  # What a file leaves open fails that file, and no later one.


@pytest.fixture(scope="session", autouse=True)
def yaml_parsed_once():
    """Parsing the same small files again is half the time that a test's lab takes to start."""
    parsed = {}

    class Remembering(yaml_reader.YAML):
        def parse(self, text):
            if text in parsed:
                yield from parsed[text]
                return
            seen = []
            for event in super().parse(text):
                seen.append(event)
                yield event
            if len(text) < 20_000:
                parsed[text] = seen

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yaml_reader, "YAML", Remembering)
        yield


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"loop_factory": PriorityLoop}


@pytest.fixture(autouse=True)
def no_inherited_lab(monkeypatch):
    monkeypatch.delenv("HWMCP_LAB", raising=False)
    monkeypatch.delenv("HWMCP_TOKEN", raising=False)


@pytest.fixture
def doser():
    with Doser() as instrument:
        yield instrument
