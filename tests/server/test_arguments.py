"""Arguments as clients really send them."""

import pytest

from tests.support.bench import Bench, code
from tests.support.labs import make_lab

pytestmark = pytest.mark.anyio
D = "doser-01"
INVALID = ("refused", "invalid_argument")


@pytest.fixture
def root(tmp_path, doser):
    return make_lab(tmp_path / "lab", {D: doser.port})


async def test_unreadable_args_are_a_logged_record_in_the_usual_order_of_codes(root, doser):
    async with Bench(root) as bench:

        async def invoke(args, device=D, action_id="new"):
            return await bench.agent("invoke", device=device, action="prime", args=args, action_id=action_id)

        assert code(await invoke("{}", action_id="used")) == "succeeded"
        for args in ("{bad", '{"a": 1, "a": 2}', [], 0):
            record = await invoke(args)
            assert (code(record), record["action_id"], record["device"]) == (INVALID, "new", D)
            assert code(await invoke(args, device="nope")) == ("refused", "not_found")
            assert code(await invoke(args, action_id="used")) == ("refused", "action_id_conflict")
        logged = await bench.agent("history", device=D, action="prime", status="refused")
        assert len(logged["actions"]) == 8
    assert doser.writes == ["PRIME"]


async def test_pages_limits_dates_and_flags(root, doser):
    async with Bench(root) as bench:
        for operation, params in [
            ("discover", {"page": 0}),
            ("history", {"limit": "0"}),
            ("history", {"before": -1}),
            ("search", {"query": "dose", "limit": 0}),
            ("inventory", {"page": 0}),
        ]:
            assert code(await bench.agent(operation, **params)) == INVALID, params
        for date in ("yesterday", "0001-01-01T00:00+14:00"):
            assert "2026-03-31" in (await bench.agent("history", since=date))["error"]["message"]
        assert code(await bench.agent.invoke(D, "prime", dry_run="True")) == "accepted"
    assert doser.writes == []
