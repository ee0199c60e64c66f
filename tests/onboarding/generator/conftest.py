import pytest


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "lab" / "HardwareType").mkdir(parents=True)
    return tmp_path / "lab"
