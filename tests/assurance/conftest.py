import pytest

from tests.support.labs import make_lab


@pytest.fixture
def lab(tmp_path, doser):
    doser.primed = True
    return make_lab(tmp_path / "lab", {"doser-01": doser.port})
