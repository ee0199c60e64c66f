import pytest

from tests.support.bench import Bench
from tests.support.doser import Doser
from tests.support.labs import make_lab


@pytest.fixture
def second():
    with Doser() as instrument:
        yield instrument


@pytest.fixture
def lab(tmp_path, doser, second):
    return make_lab(tmp_path / "实验 50%41#", {"doser-01": doser.port, "doser-02": second.port})


@pytest.fixture
async def bench(lab):
    async with Bench(lab) as served:
        yield served
