import pytest

from tests.server.served import NEW, OLD, serve
from tests.support.labs import make_lab


@pytest.fixture
async def served(tmp_path, doser):
    doser.primed = True
    async with serve(make_lab(tmp_path, {"doser-01": doser.port})) as lab:
        yield lab


@pytest.fixture(params=[OLD, NEW])
def revision(request):
    return request.param
