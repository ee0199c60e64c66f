"""Servers that take seconds to start, and so are shared. Each test finds their record empty."""

import pytest

from tests.bridges.standards import lads_server, shaker_server


@pytest.fixture(scope="session")
def running_cycler(tmp_path_factory):
    with lads_server(tmp_path_factory.mktemp("lads")) as server:
        yield server


@pytest.fixture(scope="session")
def running_shaker(tmp_path_factory):
    with shaker_server(tmp_path_factory.mktemp("shaker")) as server:
        yield server


@pytest.fixture
def cycler(running_cycler):
    running_cycler.forget()
    return running_cycler


@pytest.fixture
def shaker(running_shaker):
    running_shaker.forget()
    return running_shaker
