import pytest

from hardware_mcp.catalog.folders import type_folders
from hardware_mcp.conformance import type_test

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("name", type_folders(None))
async def test_a_shipped_type_passes_its_standard_cases(name):
    if name == "OldCentrifuge":
        pytest.importorskip("rapidocr", reason="It needs the extra `screen`, on Python 3.14 or older.")
    report = (await type_test.run(name, None)).to_json()
    assert [each for each in report["cases"] if not each["passed"]] == []
    assert report["passed"]
