import pytest

from hardware_mcp.assistant.answers import answer
from hardware_mcp.llm import Garbled
from tests.support.models import Scripted

QUESTION = "Which solvent suits recrystallising at 45 °C?"


def conclusion(run_id, solvent, slope):
    sentence = {"en": f"{solvent}: solubility rises.", "zh": f"{solvent}：溶解度上升。"}
    claim = {"kind": "trend", "shape": "rises", "series": [solvent], "sentence": sentence}
    data = {
        "series": solvent,
        "solvent": solvent,
        "compound": "isatoic anhydride",
        "x": {"name": "temperature", "unit": "°C"},
        "y": {"name": "solubility", "unit": "mg/mL"},
        "readings": [[x, slope * x, 0.1] for x in (25, 30, 40, 50, 60)],
        "claims": [claim | {"where": {}, "numbers": {}}],
    }
    return {"kind": "conclusion", "run_id": run_id, "title": solvent, "data": data}


HITS = [conclusion("screen-1", "methanol", 0.23), conclusion("screen-2", "acetone", 0.71), {"kind": "note"}]


def asked(question, *replies, hits=HITS):
    model = Scripted(*replies, attempts=max(len(replies), 1))
    return answer(model, lambda operation, **_: {"results": hits}, question).to_json(), model


def says(text, *runs):
    return {"answer": text, "runs": list(runs)}


@pytest.mark.parametrize(
    ("question", "text"),
    [
        (QUESTION, "Acetone dissolves 31.95 mg/mL at 45 °C (screen-2), and methanol 10.35 mg/mL."),
        (QUESTION, "Acetone, with 32 mg/mL."),
        ("四十五度重结晶用哪种溶剂？", "45℃时丙酮为31.95 mg/mL，甲醇为10.35 mg/mL。"),
    ],
)
def test_an_answer_cites_runs_and_shows_what_they_found(question, text):
    found, _ = asked(question, says(text, "screen-2", "screen-1"))
    assert (found["status"], found["answer"], found["runs"]) == ("answered", text, ["screen-2", "screen-1"])
    assert "in methanol: solubility 10.35" in found["evidence"][0]["text"]


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (says("Acetone.", "screen-9"), "no run screen-9"),
        (says("Acetone, see screen-9.", "screen-2"), "screen-9 is not in"),
        (says("Acetone."), "cites no run"),
        (says("Acetone dissolves 33 mg/mL.", "screen-2"), "33 mg/mL"),
        (says("Acetone dissolves 45 mg/mL.", "screen-2"), "45 mg/mL"),
        (says("Acetone dissolves 31.95 g/mL.", "screen-2"), "31.95 g/mL"),
        (says("丙酮是甲醇的三倍。", "screen-1", "screen-2"), "三倍"),
        (says("It dissolves 10.35 mg/mL.", "screen-2"), "10.35"),
        (says("Methanol dissolves 31.95 mg/mL.", "screen-1", "screen-2"), "for that substance"),
        (says("Toluene.", "screen-2"), "toluene is not in"),
        (says(""), "found no answer"),
        (Garbled(), "not readable"),
    ],
)
def test_what_the_runs_do_not_hold_is_never_given_as_an_answer(reply, why):
    found, _ = asked(QUESTION, reply)
    assert (found["status"], found["answer"]) == ("not_known", None)
    assert why in found["why"]


def test_the_model_is_told_its_fault_and_may_correct_it():
    found, model = asked(QUESTION, says("Acetone: 99 mg/mL.", "screen-2"), says("Acetone.", "screen-2"))
    assert found["answer"] == "Acetone."
    assert "99 mg/mL" in model.heard[1]


@pytest.mark.parametrize(
    ("question", "hits", "why"),
    [
        (QUESTION, [], "No stored conclusion"),
        ("Which solvent is best at 90 °C?", HITS, "that temperature"),
        ("咖啡因在甲醇中的溶解度是多少？", HITS, "caffeine"),
    ],
)
def test_with_nothing_to_go_on_the_model_is_not_asked(question, hits, why):
    found, model = asked(question, hits=hits)
    assert (found["status"], model.heard) == ("not_known", [])
    assert why in found["why"]


def test_a_run_at_one_temperature_answers_for_that_one_only():
    hit = conclusion("once", "acetone", 0)
    hit["data"] |= {"x": None, "readings": [[44.8, 31.9, 0.4]], "claims": []}
    found, _ = asked(QUESTION, says("Acetone: 31.9 mg/mL at 44.8 °C.", "once"), hits=[hit])
    assert (found["status"], found["runs"]) == ("answered", ["once"])
    assert "that temperature" in asked("Which solvent is best at 50 °C?", hits=[hit])[0]["why"]
