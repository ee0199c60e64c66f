"""What the model's types keep when they are stored and read again."""

import json
from decimal import Decimal

import pytest

from hardware_mcp.journal.events import encode
from hardware_mcp.kernel.inventory.storage import StoredClaim, StoredUncertainty
from hardware_mcp.kernel.job import Command, new_record
from hardware_mcp.model.access import DAEMON, Caller
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.inventory import Content, Labware, Occupant, Stock, Tip, Well

WELL = Well(Decimal("0.30"), (Content("水", None, 0.3, 1, 3, "uM", "s1", "blank", 2, (("Day", "3"),)),))
RELEASED_WELL = {
    "volume_ul": "0.30",
    "contents": [{"substance": "水", "lot": None, "volume_ul": 0.3, "mass_mg": 1}],
    "sample": "s1",
}


@pytest.mark.parametrize(
    "item",
    [Labware("P1", "tips_20", tips_taken=2**96 - 1), Occupant("P1"), WELL, Well(), Tip("t", WELL), Stock(0)],
)
def test_an_item_of_the_inventory_comes_back_as_what_it_was(item):
    claim = {"action_id": "a", "writes": {"key": json.loads(encode(item))}, "steps": []}
    assert StoredClaim.model_validate(claim).writes == {"key": item}


def test_a_volume_is_stored_exactly():
    assert json.loads(encode(WELL))["volume_ul"] == "0.30"


def test_a_well_of_the_first_release_keeps_its_sample():
    dry = {"volume_ul": "0", "contents": [], "sample": "s2"}
    tip = {"kind": "t", "load": RELEASED_WELL, "sources": ["P1:A1"]}
    writes = {"well": RELEASED_WELL, "dry": dry, "tip": tip, "plain": RELEASED_WELL | {"sample": None}}
    read = StoredClaim.model_validate({"action_id": "a", "writes": writes, "steps": []}).writes
    assert (
        read["well"] == read["tip"].load == Well(Decimal("0.30"), (Content("水", None, 0.3, 1, sample="s1"),))
    )
    assert (read["dry"].samples, read["plain"].samples) == (["s2"], [])
    assert StoredUncertainty.model_validate({"action_id": "a", "intended": dry}).intended == read["dry"]


@pytest.mark.parametrize("run_id", [None, "r1"])
def test_a_stored_caller_is_still_its_run(run_id):
    agent = Caller("alice#window-2", "agent", "mcp")
    caller = agent.for_run(run_id) if run_id else agent
    assert Caller.from_json(caller.to_json()) == caller


@pytest.mark.parametrize(
    ("reached", "then"),
    [
        ("succeeded", "failed"),
        ("refused", "running"),
        ("unknown", "refused"),
        ("awaiting_approval", "succeeded"),
    ],
)
def test_an_action_takes_no_status_that_cannot_follow_its_own(reached, then):
    record = new_record(Command("doser-01", "prime", {}, "a"), DAEMON, "2026-01-01T00:00:00.000+00:00")
    record.advance(ActionStatus(reached))
    with pytest.raises(ValueError, match="cannot become"):
        record.advance(ActionStatus(then))
    assert record.status == reached
