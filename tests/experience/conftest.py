import pytest

from tests.experience.lessons import FIRST_ENTRY, file_of
from tests.support.bench import Bench
from tests.support.labs import make_lab


@pytest.fixture
async def bench(tmp_path, doser):
    root = make_lab(tmp_path / "lab", {"doser-01": doser.port})
    file_of(root).write_text(FIRST_ENTRY, encoding="utf-8")
    async with Bench(root) as running:
        yield running
