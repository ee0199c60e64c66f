from textwrap import indent

import pytest

from hardware_mcp.catalog import yaml_reader
from tests.support.bench import code
from tests.support.labs import edit
from tests.support.runs import begin, dose, outcome, plan, prime

pytestmark = pytest.mark.anyio
SAVING = {
    "name": "双剂量",
    "description": "Two equal doses for a calibration",
    "run_id": "r",
    "parameters": {"volume_ul": [f"operation_sequence.{n}.args.volume_ul" for n in (2, 3)]},
}


async def test_a_plan_that_worked_becomes_a_procedure_once_confirmed(bench, doser):
    await begin(bench, prime(), dose(5), dose(5))
    await outcome(bench)
    asked = await bench.agent.invoke("lab", "save_procedure", SAVING, action_id="save")
    assert code(asked) == "awaiting_approval"
    assert (await bench.agent.invoke("lab", "save_procedure", SAVING, action_id="save"))["replayed"]
    assert (await bench.agent("describe"))["procedures"] == []
    assert [each["action_id"] for each in (await bench.operator("approvals"))["approvals"]] == ["save"]
    await bench.operator("approve", id="save")
    assert code(await bench.agent("wait", action_id="save")) == "succeeded"

    (listed,) = (await bench.caller("other")("describe"))["procedures"]
    assert (listed["name"], listed["parameters"]) == ("双剂量", {"volume_ul": 5})
    hits = (await bench.agent("search", query="calibration doses"))["results"]
    assert (hits[0]["procedure"], hits[0]["file"]) == ("双剂量", "Procedures/双剂量.yaml")

    doser.received.clear()
    start = {"run_id": "next", "procedure": "双剂量"}
    assert code(await bench.agent("start_run", **start, args={"volume": 1})) == (
        "refused",
        "invalid_argument",
    )
    assert code(await bench.agent("start_run", **start, args={"volume_ul": 1e6})) == (
        "refused",
        "limit_exceeded",
    )
    assert code(await bench.agent("start_run", **start, args={"volume_ul": "0.2 mL"})) == "awaiting_approval"
    file = bench.root / "Procedures" / "双剂量.yaml"
    edit(file, "description:", "descripton:")
    await bench.operator("approve", id="next")
    await outcome(bench, "next")
    assert doser.writes == ["PRIME", "DOSE 200.0", "DOSE 200.0"]
    assert "description" in (await bench.agent("describe"))["procedures"][0]["error"]


async def test_what_cannot_be_saved_leaves_no_file(bench):
    await begin(bench, prime(), dose(5), dose(6))
    await outcome(bench)
    await bench.agent("start_run", run_id="waiting", plan=plan(prime()))
    good = SAVING | {"parameters": {}}
    for change in (
        {"parameters": SAVING["parameters"]},
        {"parameters": {"v": "operation_sequence.0"}},
        {"name": "../outside"},
        {"name": "nul"},
        {"run_id": "waiting"},
        {"extra": 1},
    ):
        assert code(await bench.agent.invoke("lab", "save_procedure", good | change)) == (
            "refused",
            "invalid_argument",
        )
    assert code(await bench.agent.invoke("lab", "save", good)) == ("refused", "not_found")
    viewer = bench.caller("viewer", read_only=True)
    assert code(await viewer.invoke("lab", "save_procedure", good)) == ("refused", "not_permitted")
    assert code(await bench.operator.invoke("lab", "save_procedure", good, dry_run=True)) == "accepted"
    for action_id in ("denied", "cancelled", "restarted"):
        await bench.agent.invoke("lab", "save_procedure", good, action_id=action_id)
    await bench.operator("deny", id="denied")
    await bench.agent("cancel", action_id="cancelled")
    await bench.restart()
    for action_id in ("denied", "cancelled", "restarted"):
        assert (await bench.agent("wait", action_id=action_id))["status"] == "refused"
    assert not (bench.root / "Procedures").exists()


async def test_a_procedure_is_the_plan_as_it_was_typed(bench, monkeypatch):
    text = "experiment_id: 007\noperation_sequence: [{step: wait, duration_s: 0}]\n"
    await bench.operator("start_run", run_id="r", plan=f"```yaml\n{text}```")
    await outcome(bench)
    saving = SAVING | {"name": "saved", "parameters": {}}
    for limit in ("MAX_VALUES", "MAX_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(yaml_reader, limit, 15)
            too_large = await bench.operator.invoke("lab", "save_procedure", saving)
        assert code(too_large) == ("refused", "limit_exceeded")
    assert code(await bench.operator.invoke("lab", "save_procedure", saving)) == "succeeded"
    typed = "description: By hand\nplan:\n" + indent(text, "  ")
    (bench.root / "Procedures" / "typed.YML").write_text(typed, encoding="utf-8")
    for name in ("saved", "typed"):
        assert (await bench.agent("start_run", run_id=name, procedure=name))["experiment_id"] == "007"


async def test_a_long_text_is_saved_unchanged_beside_100_parameters(bench):
    reason = "醇" * 100 + "\t水 水\n"
    await bench.operator(
        "start_run", run_id="r", plan=plan(*[{"step": "wait", "duration_s": 0}] * 101, objective=reason)
    )
    await outcome(bench)
    for count, wanted in ((101, ("refused", "invalid_argument")), (100, "succeeded")):
        places = {f"s{n}": f"operation_sequence.{n}.duration_s" for n in range(1, count + 1)}
        saved = await bench.operator.invoke("lab", "save_procedure", SAVING | {"parameters": places})
        assert code(saved) == wanted
    file = bench.root / "Procedures" / "双剂量.yaml"
    assert yaml_reader.read(file, "", []).at("plan", "objective").value == reason
    again = await bench.agent("start_run", run_id="next", procedure="双剂量", args=dict.fromkeys(places, 1))
    assert code(again) == "awaiting_approval"


async def test_of_many_procedures_only_the_changed_one_is_read_again(bench, monkeypatch):
    (folder := bench.root / "Procedures").mkdir()
    for number in range(300):
        (folder / f"p{number:03}.yaml").write_text("description: Old\nplan: {}\n", encoding="utf-8")
    await bench.agent("describe")
    read, opened = yaml_reader.read, []
    monkeypatch.setattr(
        yaml_reader, "read", lambda file, *rest: opened.append(file.name) or read(file, *rest)
    )
    (folder / "p000.yaml").unlink()
    edit(folder / "p001.yaml", "Old", "Newer")
    listed = (await bench.agent("describe"))["procedures"]
    assert [each["description"] for each in listed] == ["Newer"] + ["Old"] * 298
    assert opened == ["p001.yaml"]
