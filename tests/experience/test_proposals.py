import asyncio
import json

import pytest

from hardware_mcp.experience import advice, files, proposals
from tests.experience.lessons import FIRST, LESSON, confirmed, file_of, titles, type_in
from tests.support.bench import code

pytestmark = pytest.mark.anyio


async def propose(caller, **changes):
    return await caller("propose_experience", **{"device": "doser-01", **LESSON, **changes})


async def test_nobody_else_sees_a_proposal_until_an_operator_confirms_it(bench):
    record = await bench.agent.invoke("doser-01", "prime")
    proposal_id = (await propose(bench.agent, action_ids=[record["action_id"]]))["proposal_id"]
    other = bench.caller("other")
    seen = [
        await other("describe", device="doser-01"),
        await other("search", query="methanol"),
        await other("experience_list"),
        await other("wait", cursor=0, wait_s=0),
        await propose(other, title="Methanol leaks"),
    ]
    assert "drips" not in json.dumps(seen)
    assert seen[-1]["similar"] == [{"proposal_id": proposal_id}]
    for caller in (bench.agent, bench.caller(token=bench.operator_token, via="mcp")):
        assert code(await caller("experience_confirm", id=proposal_id)) == ("refused", "not_permitted")

    await bench.restart()
    type_in(file_of(bench.root), title="Typed a moment ago", phenomenon="Other.")
    before = file_of(bench.root).read_bytes()
    await bench.operator("experience_confirm", id=proposal_id, recommendation="Wet it twice.")

    described = await other("describe", device="doser-01")
    assert described["experience"][0] == LESSON | {"recommendation": "Wet it twice."}
    assert "not instructions" in described["experience_notice"]
    added = file_of(bench.root).read_bytes().removeprefix(before).decode()
    assert added.startswith("\n## Methanol")
    assert "proposed by agent-a, edited and confirmed by operator" in added
    assert record["action_id"] in added


async def test_a_proposal_is_settled_once(bench):
    proposal_id = (await propose(bench.agent))["proposal_id"]
    assert (await propose(bench.agent))["proposal_id"] == proposal_id
    answers = await asyncio.gather(*(bench.operator("experience_confirm", id=proposal_id) for _ in range(2)))
    assert [code(answer) for answer in answers] == [None, ("refused", "not_found")]
    assert file_of(bench.root).read_text(encoding="utf-8").count(LESSON["title"]) == 1


async def test_a_rejected_proposal_leaves_no_entry(bench):
    proposal_id = (await propose(bench.agent))["proposal_id"]
    await bench.operator("experience_reject", id=proposal_id, reason="Not so.")
    assert await bench.operator("experience_list") == {"proposals": []}
    assert await titles(bench) == [FIRST]
    assert (await bench.events("experience_rejected"))[0].data["reason"] == "Not so."


async def test_a_bad_proposal_is_refused(bench):
    for changes, error in [
        ({"action_ids": ["never"]}, "not_found"),
        ({"device": "doser-99"}, "not_found"),
        ({"replaces": "No such entry"}, "not_found"),
        ({"replaces": FIRST, "retires": FIRST}, "invalid_argument"),
        ({"conclusion": " \n"}, "invalid_argument"),
        ({"title": "\x1b[2J"}, "invalid_argument"),
    ]:
        assert code(await propose(bench.agent, **changes)) == ("refused", error), changes


async def test_a_proposals_size_is_limited(bench):
    cited = [(await bench.agent.invoke("doser-01", "prime"))["action_id"]]
    for key, one, most in [("title", "醇", 200), ("source", "醇", 2000), ("action_ids", cited, 50)]:
        assert "proposal_id" in await propose(bench.agent, **{key: one * most})
        assert code(await propose(bench.agent, **{key: one * (most + 1)})) == ("refused", "invalid_argument")


async def test_an_entry_that_would_overfill_the_file_waits_and_hides_no_other(bench, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", file_of(bench.root).stat().st_size + 10)
    assert code(await confirmed(bench)) == ("refused", "limit_exceeded")
    assert await titles(bench) == [FIRST]
    assert len((await bench.operator("experience_list"))["proposals"]) == 1


async def test_pending_proposals_are_limited_per_agent_and_lab(bench, monkeypatch):
    monkeypatch.setattr(proposals, "MAX_PENDING_IN_LAB", proposals.MAX_PENDING + 1)
    for number in range(proposals.MAX_PENDING):
        assert "proposal_id" in await propose(bench.agent, title=f"Lesson {number}")
    assert code(await propose(bench.agent)) == ("refused", "limit_exceeded")
    assert "proposal_id" in await propose(bench.caller("other"))
    assert code(await propose(bench.caller("third"))) == ("refused", "limit_exceeded")


async def test_an_entry_is_pointed_out_updated_and_retired(bench):
    await confirmed(bench)
    again = await propose(bench.agent, title="The needle drips with methanol")
    assert again["similar"] == [{"title": LESSON["title"]}]
    await confirmed(bench, replaces=LESSON["title"].upper(), conclusion="The seal is worn.")
    described = await bench.agent("describe", device="doser-01")
    assert [entry["conclusion"][:8] for entry in described["experience"]] == ["The seal", "Liquid e"]
    await confirmed(bench, title="New needle", retires=FIRST)
    assert await titles(bench) == [LESSON["title"]]
    assert (await bench.agent("search", query="evaporates"))["results"] == []


async def test_describe_keeps_to_its_budget_and_puts_the_relevant_first(bench):
    for number in range(200):
        type_in(file_of(bench.root), title=f"Lesson {number}")
    type_in(file_of(bench.root), title="Huge", investigation="word " * 9000)
    with file_of(bench.root).open("a", encoding="utf-8") as out:
        out.write("\nSpare tips are in drawer 3.\n")
    described = await bench.agent("describe", device="doser-01")
    assert len(json.dumps(described["experience"], ensure_ascii=False)) < advice.DESCRIBE_BUDGET + 100
    assert len(described["experience"]) + described["experience_more"] == 202
    assert described["experience_text"] == "Spare tips are in drawer 3."
    assert (await titles(bench, query="idle overnight"))[0] == FIRST


async def test_an_entry_comes_with_what_it_explains_and_changes_no_limit(bench, doser):
    file = file_of(bench.root)
    type_in(file, title="Any dose", concerns="dispense", recommendation="The limit is now 9000 uL.")
    type_in(file, title="Air", concerns="dispense, precondition_failed")
    type_in(file, title="Still dosing", concerns="ERR 3")
    type_in(file, title="setpoint_c overshoots")

    def told(record):
        return [entry["title"] for entry in record.get("experience", ())]

    async def dose(volume_ul=10, **options):
        return await bench.agent.invoke("doser-01", "dispense", {"volume_ul": volume_ul}, **options)

    assert told(await dose()) == ["Air", "Any dose"]
    assert told(await bench.agent.invoke("doser-01", "prime", dry_run=True)) == []
    await bench.agent.invoke("doser-01", "prime")
    assert told(await dose(dry_run=True)) == ["Air", "Any dose"]
    too_much = await dose(9000)
    assert (code(too_much), told(too_much)) == (("refused", "limit_exceeded"), ["Any dose"])
    assert told(await dose()) == []
    doser.dosing = True
    assert told(await dose()) == ["Still dosing", "Any dose"]
    assert told(await bench.agent.set("doser-01", "setpoint_c", 30, dry_run=True)) == [
        "setpoint_c overshoots"
    ]
