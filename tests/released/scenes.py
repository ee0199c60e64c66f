"""What is asked of the daemon. `python -m tests.released.scenes SCENE...` records the answers anew."""

import base64
import hashlib
import json
import re
import sys
import tempfile
from pathlib import Path

from hardware_mcp.sim import RemoteSimulator
from tests.released import labs
from tests.released.recording import Session, dumps
from tests.released.stored import LESSON
from tests.support.labs import edit

ANSWERS = Path(__file__).with_name("answers")
DOSER, OTHER, SCALE = "doser-01", "doser-02", "scale-01"
LAGS = {"lags": True}
WAIT_S = 50


def invoke(caller, action_id, action, device=DOSER, _=None, **params):
    return caller(
        "invoke", _, action_id=action_id, action=action, device=device, **{"wait_s": WAIT_S} | params
    )


def set_to(caller, action_id, value, name="setpoint_c", device=DOSER, **params):
    params = {"wait_s": WAIT_S} | params
    return caller("set", action_id=action_id, name=name, value=value, device=device, **params)


def start(caller, action_id, action, device=DOSER, **args):
    """Starts an action that will go on. How far it has got by the first answer varies."""
    caller.unrecorded("invoke", action_id=action_id, action=action, device=device, args=args, wait_s=0)


def instruction(lab):
    return lab.operator.until(lambda found: found["instructions"], "instructions")["instructions"][0]["id"]


def oversee(lab):
    lab.operator("inbox", LAGS)
    lab.operator("overview", LAGS)


def events(lab):
    """The events since the last look. Those of different devices and benches come in any order."""

    def fetch():
        found, page = [], {"cursor": getattr(lab, "cursor", 0)}
        while (page := lab.operator.unrecorded("wait", cursor=page["cursor"], wait_s=0))["events"]:
            found += page["events"]
        return 200, page | {"events": found}

    lab.cursor = lab.session.note("operator: wait cursor", fetch, lags=True, unordered=["events"])["cursor"]


def _step_schemas(answer):
    """The steps and keys of the plan schema are pinned, and not the names of its definitions."""
    definitions = answer["plan_schema"].get("$defs", {})

    def inline(node):
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        if node.get("$ref", "").startswith("#/$defs/"):
            node = node.copy()
            node |= definitions[node.pop("$ref").rpartition("/")[2]]
        return {key: inline(value) for key, value in node.items() if key != "$defs"}

    return answer | {"plan_schema": inline(answer["plan_schema"])}


def looking(lab):
    ada = lab.ada
    ada("ping")
    ada("get", device=DOSER)
    ada("get", device=OTHER, names=["temperature_c"], max_age_ms=60_000)
    ada("get", device=SCALE)
    ada("get", device="doser-1")
    ada("get", device=DOSER, names=["temperatur_c"])
    ada("get", devise=DOSER)
    ada("discovr", {"varying": ["hint"]})
    ada("discover", LAGS)
    ada("discover", LAGS, query="balance")
    ada("describe", {"view": _step_schemas})
    ada("describe", device=DOSER)
    lab.eve("describe", device=SCALE, query="weigh")
    ada("wait", device=DOSER, until="lid_closed", wait_s=WAIT_S)
    ada("wait", device=DOSER, until="primed", wait_s=0)
    ada("wait", device=DOSER, until="primed &&")
    ada("wait")


def acting(lab):
    ada, operator, doser = lab.ada, lab.operator, lab.doser
    set_to(ada, "dry-set", 30, dry_run=True)
    set_to(ada, "dry-soft", 70, dry_run=True)
    set_to(ada, "set", "86 degF", reason="预热")
    set_to(ada, "set", "86 degF", reason="预热")
    set_to(ada, "set", 31)
    set_to(ada, "too-hot", 500)
    set_to(ada, "wrong-unit", "3 mL")
    set_to(lab.eve, "viewer", 30)
    invoke(ada, "unprimed", "dispense", args={"volume_ul": 5})
    invoke(ada, "prime", "prime")
    invoke(ada, "dry-dose", "dispense", args={"volume_ul": "0.1 mL"}, dry_run=True)
    invoke(ada, "dose", "dispense", args={"volume_ul": "0.1 mL"})
    invoke(ada, "twin", "prime", f"{OTHER}@sim")
    doser.lid_closed = False
    invoke(ada, "lid-open", "dispense", args={"volume_ul": 5})
    doser.lid_closed = True
    doser.faults["DOSE"] = lambda line, carry_out: "ERR 3"
    for number in (1, 2, 3):
        invoke(ada, f"fault-{number}", "dispense", args={"volume_ul": 5})
    doser.faults["DOSE"] = lambda line, carry_out: "O?"
    invoke(ada, "garbled", "dispense", args={"volume_ul": 5})
    doser.faults.clear()
    operator.until(lambda found: "readings" in found, "get", device=DOSER)
    invoke(ada, "after-unknown", "prime")
    oversee(lab)
    ada("resolve", action_id="garbled", outcome="done")
    operator("resolve", action_id="garbled", outcome="not-done", note="The well is dry.")
    operator("resolve", action_id="dose", outcome="done")
    ada("wait", action_id="garbled")
    ada("wait", action_id="never-sent")

    begin_dose(lab, "long")
    ada("wait", action_id="long", wait_s=0)
    invoke(lab.bob, "busy", "prime")
    lab.bob("cancel", action_id="long")
    ada("cancel", action_id="long")
    doser.hold = False
    ada("history", device=DOSER, limit=3)
    ada("history", status="failed", action="dispense", agent="ada", limit=1)
    ada("history", device=DOSER, property="setpoint_c")
    ada("analyze", device=DOSER)


def begin_dose(lab, action_id):
    lab.doser.hold = True
    lab.doser.received.clear()
    start(lab.ada, action_id, "dispense", volume_ul=50)
    lab.doser.wait_for("BUSY?", 3)


def approving(lab):
    ada, operator = lab.ada, lab.operator
    set_to(ada, "soft", 70, wait_s=0, reason="To melt it.")
    invoke(ada, "purge", "purge", OTHER, wait_s=0)
    operator("approvals")
    oversee(lab)
    ada("approve", id="soft")
    operator("approve", id="soft", digest="stale")
    operator("approve", id="soft")
    ada("wait", action_id="soft", wait_s=WAIT_S)
    operator("deny", id="purge", reason="Too dear.")
    ada("wait", action_id="purge", wait_s=WAIT_S)
    operator("approve", id="nothing")
    invoke(ada, "withdrawn", "purge", wait_s=0)
    ada("cancel", action_id="withdrawn")


def stopping(lab):
    ada, operator = lab.ada, lab.operator
    set_to(ada, "heat", True, "heater_on")
    begin_dose(lab, "halted")
    ada("stop", device=DOSER, reason="Smoke.")
    lab.doser.hold = False
    ada("wait", action_id="halted", wait_s=WAIT_S)
    invoke(ada, "while-stopped", "prime")
    lab.bob("stop")
    ada("get", device=DOSER, names=["heater_on"])
    ada("discover", LAGS)
    oversee(lab)
    ada("reset")
    standing = operator("reset", device=DOSER, look_only=True)
    operator("reset", device=DOSER, latches=[re.search(r'"id": "(.+?)"', json.dumps(standing))[1]])
    operator("reset", all=True)


def leasing(lab):
    ada, bob = lab.ada, lab.bob
    ada("acquire", devices=[DOSER, OTHER], ttl_s=600, reason="A series.")
    ada("acquire", devices=[DOSER], ttl_s=900)
    bob("acquire", devices=[DOSER], wait_s=0)
    invoke(bob, "leased", "prime")
    invoke(ada, "own", "prime")
    bob("acquire", match={"class": "balance"}, ttl_s=600)
    bob("acquire", match={"class": "laser"})
    bob("discover", LAGS)
    bob("release", devices=[DOSER, SCALE])
    bob("release", devices=[SCALE])
    lab.operator("acquire", devices=[OTHER], take_over=True, ttl_s=600)
    lab.operator("release", devices=[OTHER])
    ada("release", devices=[DOSER])
    ada("evidence", device=DOSER)
    ada("evidence", device=SCALE, holder="nobody")


def instructing(lab):
    ada, operator = lab.ada, lab.operator
    start(ada, "weigh", "weigh", SCALE)
    id_ = instruction(lab)
    ada("instructions")
    operator("inbox", LAGS)
    operator("instruction_confirm", id=id_, readings={"weight_g": "1 kg"})
    operator("instruction_confirm", id=id_, readings={"weight_g": "1250 mg"}, note="Steady.")
    ada("wait", action_id="weigh", wait_s=WAIT_S)
    start(ada, "declined", "weigh", SCALE)
    operator("instruction_decline", id=instruction(lab), reason="Nobody is in.")
    ada("wait", action_id="declined", wait_s=WAIT_S)
    operator("instruction_decline", id="nothing")


def auditing(lab):
    events(lab)
    lab.eve("audit", kind="approval", limit=3)
    lab.operator("audit", device=DOSER, text="预热", format="csv", _={"noisy": ["text"]})
    lab.operator("overview", LAGS, device=DOSER)


def storing(lab):
    ada, text = lab.ada, "缓冲液, pH 7.4\n".encode()
    id_ = hashlib.sha256(text).hexdigest()
    lab.session.fixed_ids.add(id_)
    first, rest = (base64.b64encode(part).decode() for part in (text[:6], text[6:]))
    upload = ada("artifact_write", name="note.txt", data=first, more=True, size=len(text))["upload"]
    ada("artifact_write", name="note.txt", data=rest, upload=upload)
    ada("artifact_read", id=id_, offset=3, length=6)
    ada("view", id=id_)
    ada("view", id="0" * 64)
    lab.session.note("POST /artifacts", lambda: ada.request("POST", "/artifacts?name=a.csv", b"a,b\n1,2\n"))
    lab.session.note("GET /artifacts", lambda: ada.request("GET", f"/artifacts/{id_}"))


def stocking(lab):
    ada, operator = lab.ada, lab.operator
    wells = [
        {"well": "A1", "volume_ul": 100, "substance": "water", "lot": "W-1", "sample": "样品1"},
        {"well": "A1", "mass_mg": 2.5, "substance": "salt"},
    ]
    operator("inventory_add", barcode="P1", kind="plate_96", slot="scale-01/pan", wells=wells)
    operator("inventory_add", barcode="T1", kind="tips_300", slot="hotel/1")
    operator("inventory_add", barcode="P2", kind="plate_96", slot="hotel/1")
    ada("inventory_add", barcode="P2", kind="plate_96")
    row = {"barcode": "P2", "kind": "plate_24", "slot": "hotel/2", "lid": True, "seal": "foil"}
    rows = [row | {"well": well, "volume_ul": 50, "sample": f"S-{well}"} for well in ("A1", "B2")]
    operator("inventory_load", rows=rows)
    operator("inventory_load", rows=rows)
    operator("inventory_set", barcode="T1", tips_left=90)
    operator("inventory_set", barcode="P2", seal="none", wells=[{"well": "A1", "volume_ul": 20}])
    operator("inventory_stock", name="scale-01/boats", count=5)
    operator("inventory_move", barcode="P2", slot="shelf/1")
    start(ada, "top-up", "top_up", SCALE)
    operator.unrecorded("instruction_confirm", id=instruction(lab))
    ada("wait", action_id="top-up", wait_s=WAIT_S)
    start(ada, "interrupted", "top_up", SCALE)
    instruction(lab)
    ada("cancel", action_id="interrupted")
    ada("labware_kinds")
    ada("inventory")
    ada("inventory", labware="P1")
    operator("resolve", action_id="interrupted", outcome="partial")
    invoke(ada, "uncertain", "top_up", SCALE)
    operator("inventory_confirm", name="P1")
    operator("inventory_confirm")
    for subject in ({"labware": "P2", "well": "a01"}, {"labware": "T1"}, {"sample": "样品1"}):
        ada("inventory", **subject)
        ada("inventory", **subject, history=True)
    ada("inventory", labware="hotel/3")
    ada("inventory", sample="S-A2")
    ada("inventory", labware="P1", twin=True)
    operator("inventory_remove", barcode="T1")
    operator("inventory_remove", barcode="T1")


def learning(lab):
    ada, operator = lab.ada, lab.operator
    ada.unrecorded("invoke", device=DOSER, action="prime", action_id="cited", wait_s=WAIT_S)
    first = ada("propose_experience", device=DOSER, **LESSON, action_ids=["cited"], concerns=["prime"])
    second = lab.bob("propose_experience", device=OTHER, **LESSON)
    third = ada("propose_experience", device=SCALE, **LESSON | {"title": "The pan rocks"})
    ada("propose_experience", device=DOSER, **LESSON, action_ids=["never-sent"])
    operator("experience_list", {"unordered": ["proposals"]})
    lab.bob("experience_list", device=OTHER)
    operator("inbox", LAGS | {"unordered": ["items"]})
    operator("experience_confirm", id=first["proposal_id"], source="Notebook 7")
    operator("experience_confirm", id=second["proposal_id"])
    operator("experience_reject", id=third["proposal_id"], reason="It does not.")
    operator("experience_reject", id="nothing")
    offers = operator("experience_offers")["offers"]
    operator("experience_promote", id=offers[0]["id"] if offers else "nothing")
    ada("search", query="探头 reads low")
    ada("search", query="syringe", device=OTHER, limit=1)
    ada("analyze")


def administering(lab):
    operator = lab.operator
    grant = {"categories": ["operate"], "devices": [DOSER], "hours": "00:00-23:59"}
    operator("token_create", name="ci", role="agent", **grant)
    operator("token_create", name="ci", role="agent")
    operator("token_grant", name="ci", categories=["flash"], tags={"room": "12"}, images=["uploads"])
    operator("token_list")
    lab.bob.unrecorded("acquire", devices=[OTHER], ttl_s=600)
    operator("token_revoke", name="bob")
    lab.bob("ping")
    operator("token_revoke", name="operator")
    operator("apply")
    operator("bench_list", LAGS)


STANDING = "{name: covered, while: heater_on, require: lid_closed, period_ms: 100, hint: Shut the lid.}"


def applying(lab):
    operator = lab.operator
    edit(lab.daemon.root / "HardwareType/Doser/safety.yaml", "max: 80", "max: 85")
    edit(
        lab.daemon.root / "HardwareInstance/doser-01/instance.md",
        "4000}",
        f"3000}}\ninterlocks: [{STANDING}]",
    )
    digest = operator("apply")["digest"]
    operator("apply", digest="stale")
    operator("apply", digest=digest)
    events(lab)
    operator.until(lambda found: all(d["state"] == "READY" for d in found["devices"]), "discover")


def failing(lab):
    """A standing interlock trips, and then the instrument is gone."""
    ada, operator = lab.ada, lab.operator
    set_to(ada, "heat", True, "heater_on")
    lab.doser.lid_closed = False
    operator.until(lambda found: found["items"], "inbox")
    ada("get", LAGS, device=DOSER, names=["heater_on"])
    operator("inbox", LAGS)
    invoke(ada, "tripped", "prime")
    lab.doser.lid_closed = True
    operator("reset", device=DOSER)
    ada.until(lambda found: "on" not in found, "describe", device=DOSER)
    lab.doser.power_off()
    ada.until(lambda found: "error" in found, "get", device=DOSER)
    reasons = {"varying": ["message", "reason", "detail"]}
    ada("get", LAGS | reasons, device=DOSER)
    ada("stop", reasons, device=DOSER)
    operator("inbox", LAGS | reasons)
    set_to(ada, "left-on", True, "heater_on", OTHER)
    operator("shutdown", reasons)


def step(kind, device=DOSER, **keys):
    return {"step": kind, "device": device, **keys}


def plan(*steps, **keys):
    return {"experiment_id": "trial", "operation_sequence": list(steps), **keys}


PRIME = step("invoke", action="prime")
DOSE = step("invoke", action="dispense", args={"volume_ul": "0.1 mL"})
WARM = step("set", OTHER, name="setpoint_c", value=70)


def begin_run(lab, run_id, **params):
    """As an agent's run that an operator approves."""
    lab.ada("start_run", run_id=run_id, **params)
    lab.operator("approve", id=run_id)


def outcome(lab, run_id, _=None):
    lab.ada.until(lambda run: run["status"] != "running", "wait", run_id=run_id, wait_s=WAIT_S)
    return lab.ada("wait", LAGS | (_ or {}), run_id=run_id, wait_s=0)


def planning(lab):
    ada = lab.ada
    look = step("wait", id="look", until="primed", timeout_s=600)
    sound = plan(
        PRIME, look, DOSE | {"require": "look.primed == true", "max_delay_s": 600}, WARM, cleanup=[PRIME]
    )
    ada("check_plan", plan=sound)
    ada("check_plan", plan=plan(DOSE, step("set", name="setpoint_c", value=500), {"step": "peel"}), page=1)
    ada("check_plan", plan=plan(step("set", name="setpoint_c", value=33)))
    ada("check_plan", plan=plan(PRIME | {"acton": 1}, {"step": "stir"}))
    ada("check_plan", plan="experiment_id: [")
    ada("check_plan", plan=plan(PRIME), twins=True)
    ada("start_run", run_id="invalid", plan=plan(DOSE))
    ada("start_run", run_id="first", plan=sound, reason="A trial.")
    ada("start_run", run_id="first", plan=sound, reason="A trial.")
    ada("start_run", run_id="first", plan=plan(PRIME))
    lab.operator("approvals")
    lab.operator("inbox", LAGS)
    lab.operator("approve", id="first")
    outcome(lab, "first")
    ada("run_show", run_id="first")
    ada("history", run_id="first", device=DOSER, limit=2)
    ada("results", run_id="first")
    ada("results_curves", run_id="first")
    ada("results_export", run_id="first", format="csv")
    ada("run_show", run_id="nothing")
    ada("start_run", run_id="denied", plan=plan(PRIME))
    lab.operator("deny", id="denied", reason="Not today.")
    outcome(lab, "denied")


def controlling(lab):
    ada, operator = lab.ada, lab.operator
    begin_run(lab, "held", plan=plan(PRIME, {"step": "wait", "duration_s": 3600}, DOSE))
    ada.until(lambda run: [each["step"] for each in run["current"]] == [2], "run_show", run_id="held")
    ada("wait", LAGS, run_id="held", wait_s=0)
    lab.bob("control_run", run_id="held", action="pause")
    ada("control_run", run_id="held", action="pause", reason="Lunch.")
    ada("describe", {"view": lambda found: {"run": found["run"]}}, device=DOSER)
    oversee(lab)
    ada("control_run", run_id="held", action="resume")
    ada("cancel", run_id="held")

    lab.doser.faults["DOSE"] = lambda line, carry_out: "ERR 3"
    begin_run(lab, "failing", plan=plan(DOSE, DOSE, PRIME))
    outcome(lab, "failing")
    operator("inbox", LAGS)
    ada("control_run", run_id="failing", action="resume")
    operator("run_resume", {"view": _without_progress}, run_id="failing", failed_step="skip")
    ada.until(lambda run: run["holds"] and run["progress"]["done"], "run_show", run_id="failing")
    ada("control_run", run_id="failing", action="replace", plan=plan(WARM | {"value": 500}))
    ada("control_run", run_id="failing", action="replace", plan=plan(PRIME))
    operator("approvals")
    operator("approve", id="failing")
    ada.until(lambda run: run["status"] == "succeeded", "run_show", run_id="failing")
    ada("run_show", LAGS, run_id="failing")

    heat = step("set", name="heater_on", value=True)
    begin_run(lab, "ending", plan=plan(heat, DOSE, on_failure="end", cleanup=[PRIME], leave_on=[DOSER]))
    outcome(lab, "ending")
    lab.doser.faults.clear()
    ada("run_list")


def _without_progress(run):
    """A run that has just been let go may be anywhere."""
    moving = ("status", "started_at", "progress", "step_counts", "current", "holds", "waiting")
    return {key: "<varies>" if key in moving else value for key, value in run.items()}


def reusing(lab):
    ada = lab.ada
    saving = {"name": "一剂", "description": "One dose", "run_id": "first"}
    saving["parameters"] = {"volume_ul": "operation_sequence.3.args.volume_ul"}
    invoke(ada, "save", "save_procedure", "lab", args=saving, wait_s=0)
    lab.operator("approvals")
    lab.operator("approve", id="save")
    ada("wait", action_id="save", wait_s=WAIT_S)
    ada("describe", {"view": lambda found: {"procedures": found["procedures"]}})
    ada("search", query="one dose", limit=1)
    ada("start_run", run_id="again", procedure="一剂", args={"volume": 1})
    begin_run(lab, "again", procedure="一剂", args={"volume_ul": 20})
    outcome(lab, "again")
    ada("start_run", {"view": _without_progress}, run_id="rehearsal", plan=plan(PRIME), rehearse=True)
    outcome(lab, "rehearsal")


def campaigning(lab):
    ada, doser = lab.ada, lab.doser

    def follow(line, carry_out):
        doser.temperature_c = float(line.split()[1])
        return carry_out(line)

    doser.faults["SP"] = follow
    steps = (step("set", name="setpoint_c", value="${celsius}"), step("wait", id="look"))
    campaign = {"maximize": "look.temperature_c", "factors": {"celsius": [20, 33, 45]}, "max_runs": 2}
    best = plan(*steps, campaign=campaign | {"veto_s": 0})
    ada("check_plan", plan=best)
    ada("start_run", run_id="best", plan=best)
    lab.operator("approvals")
    lab.operator("approve", id="best")
    outcome(lab, "best")
    ada("run_show", run_id="best")
    ada("run_show", run_id="best.1")
    ada("results", run_id="best")
    ada("results_export", run_id="best", format="csv")
    ada("results_export", {"view": _page_text}, run_id="best", format="html")
    ada("search", query="highest celsius", limit=1)

    begin_run(lab, "vetoed", plan=plan(*steps, campaign=campaign | {"veto_s": 3600}))
    ada.until(lambda found: found["next_round"]["points"], "results", run_id="vetoed")
    ada("results", LAGS, run_id="vetoed")
    ada("control_run", run_id="vetoed", action="veto", point={"celsius": 20}, reason="Too cold.")
    ada("control_run", run_id="vetoed", action="veto", point={"kelvin": 20})
    ada("control_run", {"varying": ["waiting"]}, run_id="vetoed", action="cancel")


def run_events(lab):
    for kind in ("run_", "approval_"):
        lab.operator("audit", LAGS | {"unordered": ["events"]}, kind=kind, limit=200)


def drafting(lab):
    drafted = {"operation_sequence": [step("set", name="setpoint_c", value="40 °C")]}
    lab.model.script({"plan": drafted, "assumptions": ["The first doser."], "question": ""})
    lab.ada("draft_plan", request="Set doser-01 to 45 °C")
    lab.model.script({"plan": None, "assumptions": [], "question": "How warm?"})
    lab.ada("draft_plan", request="Warm it")


def _page_text(answer):
    """A report's words, without its drawings and its style."""
    page = re.sub(r"<(svg|style)\b.*?</\1>", r"<p>[\1]</p>", answer["text"], flags=re.DOTALL)
    return answer | {"text": [text for text in re.split(r"\s*<[^>]*>\s*", page) if text]}


def scanning(lab):
    operator = lab.operator
    operator.unrecorded("inventory_add", barcode="RACK", kind="plate_24")
    operator("inventory_register", barcode="RACK", sample="T-1", role="standard", concentration="2 uM")
    operator("inventory", sample="T-1")


def screening(lab):
    """The temperatures follow the clock, so what is measured is noisy. The stored lab has exact results."""
    ada, operator = lab.ada, lab.operator
    for labware in labs.CHEMISTRY_STOCK:
        operator.unrecorded("inventory_add", **labware)
    ada("check_plan", plan=labs.SCREEN)
    ada(
        "check_plan",
        {"view": lambda found: found | {"steps": []}},
        plan=labs.SCREEN | {"temperatures": [140]},
    )
    ada.unrecorded("get", device="hplc-01")
    RemoteSimulator(lab.daemon.root, "hplc-01").inject("detector_drift", loss=0.12, after=6, over=2)
    # With no timed hold, none can overrun on a busy machine.
    steps = [
        {key: keys[key] for key in keys if key != "duration_s"} for keys in labs.SCREEN["operation_sequence"]
    ]
    begin_run(lab, "screen", plan=labs.SCREEN | {"operation_sequence": steps})
    ada.until(lambda run: run["status"] == "succeeded", "wait", run_id="screen", wait_s=WAIT_S)
    ada("run_show", {"noisy": ["readings", "actual", "message"], "varying": ["size"]}, run_id="screen")
    noisy = ["temperature_c", "concentration_mg_ml", "uncertainty_mg_ml", "retention_min", "area", "height"]
    noisy += [
        "purity",
        "baseline",
        "numbers",
        "p_value",
        "sentence",
        "message",
        "where",
        "drift",
        "min",
        "max",
    ]
    found = ada(
        "results", {"noisy": [*noisy, "temperatures"], "varying": ["count", "reason"]}, run_id="screen"
    )
    chromatogram = found["rows"][0]["chromatogram"]
    ada("chromatogram", {"view": lambda found: found | {"points": found["points"][:5]}}, id=chromatogram)
    ada("results_curves", {"noisy": ["curves"]}, run_id="screen")
    ada("results_export", {"noisy": ["text"]}, run_id="screen", format="csv")
    ada("search", {"noisy": [*noisy, "readings", "text"]}, query="solubility acetone", limit=1)
    ada("control_run", run_id="screen", action="veto", point={"temperature_c": 30})
    ada("inventory", labware="VIALS")
    first_point = {"view": lambda found: found | {"series": found["series"][:1]}, "noisy": ["series"]}
    ada.until(lambda found: found["next_before"], "history", device="hotplate-01", property="temperature_c")
    ada("history", first_point, device="hotplate-01", property="temperature_c")
    ada("inventory", labware="ALIQUOTS", well="A1", history=True)


def losing_a_bench(lab):
    ada, operator = lab.ada, lab.operator
    ada("get", device=f"west/{OTHER}", names=["primed"])
    ada("draft_plan", request="Warm it")
    lab.west.kill()
    ada("discover", LAGS)
    operator("bench_list", LAGS)
    ada("get", device=OTHER)
    invoke(ada, "away", "prime", OTHER)
    ada("acquire", devices=[DOSER, OTHER], wait_s=0)
    ada("check_plan", plan=plan(WARM))
    for operation in ("approvals", "instructions", "experience_list", "inventory"):
        ada(operation)
    ada("history", limit=1)
    ada("search", query="syringe", limit=1)
    ada("stop", reason="Smoke.")
    oversee(lab)
    operator("reset", all=True)
    operator("bench_remove", name="east")
    operator("bench_remove", name="west")
    operator("shutdown")


BETWEEN_DAEMONS = {
    *("bench_report", "bench_forget", "labware_pack", "labware_out", "labware_in"),
    *("run_survey", "run_news", "run_step", "run_read", "run_lease", "run_end"),
}
"""Private. The gateway's scenes pass through them."""
ACTIONS = [looking, acting, approving, stopping, leasing, instructing, auditing]
RECORDS = [storing, stocking, learning, administering]
RUNS = [planning, controlling, reusing, campaigning, run_events]
SCENES = {
    "actions": (labs.single, ACTIONS),
    "records": (labs.single, [*RECORDS, applying, failing]),
    "runs": (labs.single, [*RUNS, drafting]),
    "screen": (labs.chemistry, [screening, scanning]),
    "gateway": (labs.federated, [*ACTIONS, *RECORDS, losing_a_bench]),
    "gateway_runs": (labs.federated, RUNS),
}


def recorded(scene):
    return json.loads((ANSWERS / f"{scene}.json").read_bytes())


def play(scene, session):
    open_lab, parts = SCENES[scene]
    with open_lab(session) as lab:
        for part in parts:
            part(lab)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as temporary:
            recording = Session(Path(temporary).resolve())
            try:
                play(name, recording)
            finally:
                (ANSWERS / f"{name}.json").write_text(dumps(recording.calls) + "\n", encoding="utf-8")
