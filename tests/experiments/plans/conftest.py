import pytest

from tests.support.planning import plan, planning_bench


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def bench(tmp_path_factory):
    """A check changes nothing, so a module's tests share one lab."""
    async with planning_bench(tmp_path_factory.mktemp("lab")) as bench:
        yield bench


@pytest.fixture
def check(bench):
    async def check(*steps, **heading):
        report = await bench.agent("check_plan", plan=plan(*steps, **heading))
        assert "valid" in report, report
        return report

    return check
