import pytest

from tests.support.bench import Bench
from tests.support.labs import make_lab


@pytest.fixture
def lab(tmp_path, doser):
    """The lab's folder. A test edits it before it asks for `bench`, or applies its edits."""
    return make_lab(tmp_path, {"doser-01": doser.port})


@pytest.fixture
async def bench(lab):
    async with Bench(lab) as served:
        yield served
