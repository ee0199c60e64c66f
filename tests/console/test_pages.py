"""The console in Chromium. What happened is asked of the instruments and the daemon, not of the page."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.console.browsing import PHONE
from tests.gateway.benches import spawned
from tests.support.daemon import served_dosers, until
from tests.support.doser import Doser
from tests.support.labs import edit

LESSON = dict.fromkeys(["phenomenon", "investigation", "conclusion", "recommendation", "source"], "Bubbles.")


def plan(*volumes, name="doses"):
    dose = {"step": "invoke", "device": "doser-01", "action": "dispense"}
    return {"experiment_id": name, "operation_sequence": [dose | {"args": {"volume_ul": v}} for v in volumes]}


def ask_to_heat(lab, value=70.5, **more):
    asked = {"device": "doser-01", "name": "setpoint_c", "value": value, "action_id": next(lab.ids), **more}
    assert lab.agent("set", **asked, wait_s=0)["status"] == "awaiting_approval"
    return asked["action_id"]


def lose_a_dose(lab, **more):
    lab.first.lose_reply("DOSE")
    dose = {"device": "doser-01", "action": "dispense", "args": {"volume_ul": 40}, "action_id": next(lab.ids)}
    until(lambda: lab.agent("invoke", **dose | more)["status"] == "unknown")
    return (dose | more)["action_id"]


def test_a_stranger_signs_in_and_out_by_keyboard(lab, browse):
    console = browse(lab.url, at="device/doser-01")
    page = console.page
    expect(page.locator("input")).to_be_focused()
    assert not re.search("doser|Wet lab", page.content())
    assert console.findings() == []
    page.keyboard.type("hwmcp_wrong\n")
    console.shows("The token is not valid")

    expect(console.button("Sign in")).to_be_enabled()
    console.sign_in(f" {lab.token} ")
    expect(page.locator("h1")).to_have_text("doser-01")
    (cookie,) = console.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    kept = [cookie["value"], page.evaluate("JSON.stringify(localStorage) + document.cookie"), page.content()]
    assert not any(lab.token in each for each in [*kept, *console.requested])

    page.reload()
    console.shows("25 °C")
    page.keyboard.press("Tab")
    expect(console.button("Stop all")).to_be_focused()
    console.button("Sign out").press("Enter")
    expect(page.locator("input[type=password]")).to_be_visible()
    assert "doser" not in page.content()


def test_the_lab_is_live_and_says_when_it_is_not(lab, browse):
    console = browse(lab.url, lab.token)
    doser, laser = (console.page.locator(".device", has_text=name) for name in ("doser-01", "laser-01"))
    expect(laser).to_contain_text("Simulated")
    expect(doser).not_to_contain_text("Simulated")
    lab.first.setpoint_c = 41.5
    lab.agent("acquire", devices=["doser-01"])
    expect(doser).to_contain_text("41.5 °C")
    expect(doser).to_contain_text("Held by dosing-agent")
    lab.agent("release", devices=["doser-01"])

    console.context.set_offline(True)
    console.shows("These values are stale", within="header")
    console.press("Stop all")
    console.shows("The stop is NOT confirmed")
    console.context.set_offline(False)
    expect(console.page.locator("header")).not_to_contain_text("stale")
    console.page.get_by_role("searchbox").fill("LASER")
    expect(console.page.locator(".device")).to_have_count(1)


def test_a_daemon_that_hangs_is_stale_and_a_restart_signs_out(tmp_path, browse):
    with served_dosers(tmp_path / "lab") as daemon:
        console = browse(daemon.url, daemon.token)
        console.shows("doser-02")
        held = []
        console.page.route("**/api/overview", lambda route: held.append(route))
        console.page.evaluate("() => { const now = Date.now; Date.now = () => now() + 5000; }")
        console.shows("These values are stale", within="header")
        daemon.stop()
        daemon.start()
        console.page.unroute("**/api/overview")
        expect(console.page.locator("input[type=password]")).to_be_visible()


def test_a_gateway_shows_approves_and_stops_its_benches_and_says_which_is_away(tmp_path, browse):
    with Doser() as doser, spawned(tmp_path, {"east": {"doser-01": doser.port}}) as (gateway, benches):
        console = browse(gateway.url, gateway.token)
        console.shows("doser-01", "east", "25 °C")
        benches["east"].run("set", "doser-01", "setpoint_c", 70, "--wait-s", 0)
        console.go("inbox")
        console.press("Approve")
        doser.wait_for("SP 70")
        console.go("device/doser-01")
        console.shows("value=70")
        benches["east"].kill()
        console.go("inbox")
        console.shows("The bench east is missing")
        expect(console.page.locator("main")).not_to_contain_text("Nothing waits")
        console.press("Stop all")
        console.shows("0 of 1 confirmed")


def test_a_double_click_approves_one_request_and_not_the_next(lab, browse):
    first, second = ask_to_heat(lab, reason="To melt the wax."), ask_to_heat(lab, 71, reason="More.")
    console = browse(lab.url, lab.token, "inbox")
    console.shows("dosing-agent", "To melt the wax.", "70.5 °C", "5 to 80 °C", "soft limit", "be undone")
    box = console.button("Approve").first.bounding_box()
    # Unlike the bare mouse, this waits until the buttons have rested from the sign-in.
    console.button("Approve").first.click(position={"x": 9, "y": 9})
    expect(console.button("Approve")).to_have_count(1)
    assert console.button("Approve").bounding_box() == box
    console.page.mouse.down(click_count=2)
    console.page.mouse.up(click_count=2)

    console.field("Your reason, if you deny it").fill("Too hot.")
    console.press("Deny")
    console.shows("Nothing waits for you")
    assert lab.agent("wait", action_id=first)["approved_by"] == "operator"
    assert "Too hot." in lab.run("wait", second)[1]["error"]["message"]
    assert lab.first.writes == ["SP 70.5"]


def test_a_request_that_changed_or_went_since_it_was_shown_is_not_approved(lab, browse):
    action_id = ask_to_heat(lab)
    console = browse(lab.url, lab.token, "inbox")
    console.shows("70.5 °C")
    shown = dict(lab.operator("inbox"))
    console.page.route("**/api/inbox", lambda route: route.fulfill(json=shown))
    lab.operator("deny", id=action_id)
    console.press("Approve")
    console.shows("waits for approval")
    ask_to_heat(lab, 79, action_id=action_id)
    console.press("Approve")
    console.shows("changed since it was shown")
    assert lab.first.writes == []


def test_one_press_stops_all_and_says_what_was_not_confirmed(lab, browse):
    console = browse(lab.url, lab.token, "audit", viewport=PHONE)
    lab.first.heater_on = True
    lab.second.faults["HEAT"] = lambda line, carry_out: "ERR 9"
    lab.second.heater_on = True
    console.press("Stop all")
    lines = console.page.locator(".stop-report li")
    expect(lines.first).to_contain_text("Not confirmeddoser-02")
    expect(lines.filter(has_text="doser-01")).to_contain_text("Its safe state is confirmed")
    assert not lab.first.heater_on
    assert console.findings() == []

    lab.second.faults.clear()
    console.go("inbox")
    console.shows("4 devices are stopped")
    console.press("Reset all")
    until(lambda: lab.operator("overview")["states"] == {"READY": 4})
    expect(lines).to_have_count(0)

    console.go("device/doser-02")
    console.press("Stop this device")
    console.shows("1 of 1 confirmed")
    assert lab.operator("overview")["states"] == {"READY": 3, "STOPPED": 1}
    console.press("Reset")
    until(lambda: lab.operator("overview")["states"] == {"READY": 4})


def test_each_stop_is_shown_and_lifted_by_itself(lab, browse):
    lab.agent("stop", device="doser-01", reason="Hand inside.")
    lab.operator("stop", reason="Drill.")
    console = browse(lab.url, lab.token, "inbox")
    console.shows("4 devices are stopped", "Hand inside.", "Drill.")
    assert console.findings() == []
    console.button("Lift this stop").last.click()
    console.shows("1 device is stopped")
    console.go("device/doser-01")
    console.shows("Stopped by dosing-agent", "Hand inside.")
    assert console.findings() == []
    console.press("Reset")
    until(lambda: lab.operator("overview")["states"] == {"READY": 4})


def test_a_halt_that_outlived_its_reset_is_shown_until_a_person_answers_for_it(lab, browse):
    lab.first.faults["STOP"] = lambda line, carry_out: "ERR 9"
    lab.operator("stop", device="doser-01")
    lab.operator("reset")
    console = browse(lab.url, lab.token)
    console.shows("Not confirmed safe")
    console.go("inbox")
    console.shows("doser-01 is NOT CONFIRMED safe")
    console.press("I have made it safe by hand")
    until(lambda: lab.operator("overview")["states"] == {"READY": 4})


def test_an_unknown_outcome_is_resolved(lab, browse):
    action_id = lose_a_dose(lab)
    console = browse(lab.url, lab.token, "inbox")
    console.shows("Outcome unknown", "volume_ul=40")
    console.field("Note").fill("The vial is wet.")
    console.press("It was done")
    console.shows("Nothing waits for you")
    record = lab.agent("wait", action_id=action_id)
    assert (record["status"], record["result"]["note"]) == ("succeeded", "The vial is wet.")


def test_a_lesson_is_shown_with_its_evidence_edited_and_confirmed(lab, browse):
    lab.agent("invoke", device="doser-02", action="prime", action_id="primed", reason="To clear the air.")
    lab.agent("propose_experience", device="doser-02", title="Prime twice", action_ids=["primed"], **LESSON)
    console = browse(lab.url, lab.token, "inbox")
    console.shows("prime", "Succeeded", "To clear the air.", within=".evidence")
    console.page.get_by_text("Edit before confirming").click()
    console.field("Recommendation").fill("灌注两次。")
    console.press("Confirm lesson")
    console.shows("Nothing waits for you")
    entries = lab.agent("describe", device="doser-02")["experience"]
    assert {each["title"]: each["recommendation"] for each in entries}["Prime twice"] == "灌注两次。"
    console.go("device/doser-02")
    console.shows("Prime twice")


def test_a_manual_step_takes_its_reading(lab, browse):
    lab.agent("invoke", device="scale-01", action="weigh", action_id="weighed", wait_s=0)
    console = browse(lab.url, lab.token, "inbox")
    console.shows("Read the display.", "0 to 220 g")
    console.field("weight_g (g)").fill("999")
    console.press("I have done it")
    expect(console.page.locator(".inbox-item [role=alert]")).to_contain_text("220")
    console.field("weight_g (g)").fill("1250 mg")
    console.press("I have done it")
    console.shows("Nothing waits for you")
    assert lab.agent("wait", action_id="weighed")["result"]["weight_g"] == 1.25


def test_a_policy_change_is_applied_only_as_it_was_shown(lab, browse):
    file = lab.root / "HardwareInstance" / "laser-01" / "instance.md"
    edit(file, "type: LaserBench", "type: LaserBench\nlimits: {power_mw: {max: 12}}")
    console = browse(lab.url, lab.token, "inbox")
    console.shows("hard limit on power_mw")
    assert console.findings() == []
    edit(file, "max: 12", "max: 14")
    console.press("Apply these changes")
    console.shows("14", within="ins >> nth=0")
    assert lab.agent("describe", device="laser-01")["properties"]["power_mw"]["limits"]["max"] > 14
    console.press("Apply these changes")
    console.shows("Nothing waits for you")
    assert lab.agent("describe", device="laser-01")["properties"]["power_mw"]["limits"]["max"] == 14


def test_controls_convert_refuse_and_act_once(lab, browse):
    console = browse(lab.url, lab.token, "device/doser-01")
    page = console.page
    expect(page.locator(".plot polyline")).to_have_count(1)
    console.shows("Limits: 5 to 80 °C", "Soft limits: ≤ 65 °C")
    setting = page.get_by_role("group", name="setpoint_c")
    for typed, answer in (("200", "80"), ("98.6 degF", "Succeeded")):
        expect(setting.get_by_role("button")).to_be_enabled()
        setting.locator("input").fill(typed)
        page.keyboard.press("Enter")
        expect(setting.locator(".notice")).to_contain_text(answer)

    page.locator("summary", has_text="dispense").click()
    console.field("volume_ul (µL)").fill("0.1 mL")
    console.press("Check only")
    console.shows("Would be accepted")
    console.button("Run it").dblclick()
    console.shows("Succeeded", within="details[open]")

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/api/invoke", lose_the_answer, times=1)
    console.field("volume_ul (µL)").fill("7")
    console.press("Run it")
    console.shows("The lab did not answer", within="details[open]")
    console.press("Run it")
    console.shows("Succeeded", within="details[open]")
    assert [float(line.split()[1]) for line in lab.first.writes] == [37, 100, 7]
    console.shows("volume_ul=7")


def test_an_action_is_not_called_refused_because_the_question_about_it_was(lab, browse):
    lab.first.hold = True
    console = browse(lab.url, lab.token, "device/doser-01")
    error = {"code": "rate_limited", "origin": "request", "message": "Too many.", "hint": "Slow down."}

    def refuse(route):
        route.fulfill(status=429, json={"status": "refused", "error": error})
        lab.first.finish()

    console.page.route("**/api/wait", refuse, times=1)
    console.page.locator("summary", has_text="dispense").click()
    console.field("volume_ul (µL)").fill("5")
    console.press("Run it")
    console.shows("Succeeded", within="details[open]")


def test_an_operator_takes_a_device_over_and_releases_it(lab, browse):
    def holder():
        return lab.agent("overview", device="doser-02")["devices"][0]["holder"]

    lab.agent("acquire", devices=["doser-02"])
    console = browse(lab.url, lab.token, "device/doser-02")
    console.page.get_by_text("Take it from dosing-agent").click()
    console.press("Take it over")
    until(lambda: holder() == "operator")
    console.press("Release")
    until(lambda: holder() is None)


def test_a_plan_is_checked_run_paused_resumed_and_replayed(lab, browse):
    console = browse(lab.url, lab.token, "runs")
    page = console.page
    page.get_by_role("link", name="New run").click()

    def upload(content):
        file = {"name": "plan.yaml", "mimeType": "text/plain", "buffer": content}
        page.locator("input[type=file]").set_input_files(file)

    upload("objective: 溶解度".encode("gbk"))
    console.shows("not UTF-8")
    upload(json.dumps(plan(10, 9000)).encode())
    console.shows("Step 2", "outside its hard limit")
    expect(console.button("Approve and start")).to_have_count(0)
    upload(json.dumps(plan(10, 20, 30)).encode("utf-8-sig"))
    console.shows("Passed", "volume_ul=30")
    assert console.findings() == []

    lab.first.hold = True
    console.button("Approve and start").dblclick()
    lab.first.wait_for("DOSE")
    console.press("Pause")
    expect(console.button("Resume")).to_be_visible()
    lab.first.hold = False
    lab.first.finish()
    console.shows("1 of 3 steps")
    assert len(lab.first.writes) == 1
    console.press("Resume")
    console.shows("Succeeded", within=".heading")
    assert [float(line.split()[1]) for line in lab.first.writes] == [10, 20, 30]
    expect(page.locator(".track span")).to_have_count(3)
    page.get_by_role("slider").fill("10")
    console.shows("volume_ul=10", within=".timeline")
    console.press("Replay")
    expect(page.get_by_role("slider")).not_to_have_value("10")


def test_an_agents_run_is_approved_on_its_page_and_cancelled(lab, browse):
    lab.first.hold = True
    lab.agent("start_run", run_id="a/b #1", plan=plan(11, 22))
    console = browse(lab.url, lab.token, "runs")
    console.page.get_by_role("link", name="a/b #1").click()
    console.shows("volume_ul=22", "Cannot be undone", within=".inbox-item")
    console.press("Approve")
    lab.first.wait_for("DOSE")
    console.press("Cancel the run")
    console.shows("Cancelled", within=".heading")
    assert [line.split()[0] for line in lab.first.writes] == ["DOSE", "STOP"]


def test_words_become_a_plan_whose_differences_are_shown(lab, browse):
    pytest.importorskip("pydantic_ai")
    lab.model.script({"plan": plan(500), "assumptions": [], "question": ""})
    console = browse(lab.url, lab.token, "new-run")
    console.field("The experiment, in English or Chinese").fill("Dispense 50 µL with doser-01.")
    console.press("Draft a plan")
    console.shows("It differs from your request", "volume_ul=500")
    console.field("Plan").fill(json.dumps(plan(50)))
    expect(console.button("Approve and start")).to_have_count(0)
    assert lab.first.writes == []


def test_the_inventory_is_corrected_on_its_map(lab, browse):
    console = browse(lab.url, lab.token, "inventory")
    console.field("Barcode").fill("P-7")
    console.field("Kind").fill("plate_96")
    console.field("Slot").select_option("hotel/2")
    console.press("Add")
    console.page.get_by_role("link", name="P-7").click()
    console.button("A1, Empty").focus()
    for key in ("ArrowDown", "ArrowRight", "ArrowRight"):
        console.page.keyboard.press(key)
    console.shows("Well B3")
    console.field("Volume (µL)").fill("120.5")
    console.field("Substance").fill("甲醇")
    console.press("Correct the well")
    expect(console.button("B3, 120.5 µL")).to_be_visible()
    console.page.get_by_text("It stands elsewhere").click()
    console.field("Slot").select_option("hotel/4")
    console.press("Save the place")
    until(lambda: lab.agent("inventory", labware="P-7")["slot"] == "hotel/4")
    (well,) = lab.agent("inventory", labware="P-7")["wells"]
    assert (well["well"], well["volume_ul"], well["contents"][0]["substance"]) == ("B3", 120.5, "甲醇")


def test_tubes_are_scanned_in_and_a_sample_is_found_with_its_past(lab, browse):
    lab.operator("inventory_add", barcode="R-1", kind="plate_24", slot="hotel/1")
    console = browse(lab.url, lab.token, "inventory")

    def scan(label, text):
        console.field(label).focus()
        console.page.keyboard.type(text)

    scan("Scan or type a plate, tube or sample", "]C1r-1\n")
    console.field("In each (µL)").fill("500")
    scan("Scan a tube", "T-1\nT-2\nT-1\n")
    console.shows("T-2 goes into B1.", "T-1 is in R-1:A1 already.")
    console.field("Role").select_option("standard")
    console.field("Concentration").fill("2 uM")
    console.press("Correct the well")
    expect(console.button("A1, T-1, Standard, T-1 2 uM, 500 µL")).to_be_visible()
    lab.operator("inventory_move", barcode="R-1", slot="hotel/3")
    console.go("inventory")
    scan("Scan or type a plate, tube or sample", "nobody\n")
    console.shows("no sample 'nobody'")
    scan("Scan or type a plate, tube or sample", "T-1\n")
    console.shows("Where it is now", "T-1, 500 µL → T-1, Standard, T-1 2 uM, 500 µL")
    expect(console.page.locator("tr", has_text="move").locator("td")).to_contain_text(
        ["move", "R-1", "hotel/1", "hotel/3", "Done"]
    )
    assert console.findings() == []
    lab.operator("inventory_remove", barcode="R-1")


def test_the_audit_trail_is_filtered_and_exported(lab, browse):
    lab.agent("invoke", device="doser-02", action="prime", action_id=next(lab.ids), reason="=排气()")
    console = browse(lab.url, lab.token, "audit")
    console.field("Kind").select_option("action_finished")
    console.field("Containing").fill("排气")
    console.press("Filter")
    expect(console.page.locator("tbody tr")).to_have_count(1)
    header, line = console.download("Export CSV").splitlines()
    assert header.startswith("\ufeffseq,at,kind")
    assert ",prime,succeeded,'=排气()," in line
    assert json.loads(console.download("Export JSON Lines"))["data"]["reason"] == "=排气()"


def test_a_viewer_is_offered_nothing_that_changes_the_lab(lab, browse):
    ask_to_heat(lab)
    console = browse(lab.url, lab.viewer_token, "inbox")
    console.shows("70.5 °C", "Only an operator")
    expect(console.button("Stop all")).to_be_disabled()
    expect(console.page.locator("main button")).to_have_count(0)
    console.go("device/doser-01")
    expect(console.page.locator("button.acts")).to_have_text(["Read now"])


def test_text_from_agents_and_instruments_stays_text(lab, browse):
    def script(place):
        return f"<img src=/{place} onerror=alert(1)><script>{place}</script>"

    def seen(address, *places):
        console.go(address)
        console.shows(*map(script, places))
        assert (
            console.page.locator("main :is(script, img, iframe, [onerror], a[href*=elsewhere])").count() == 0
        )

    markdown = " ![a](/elsewhere) [b](javascript:elsewhere)"
    with lab.connect(script("name")) as connection:
        agent, parts = connection.call, {part: script(part) + markdown for part in LESSON}
        known = agent("propose_experience", device="doser-01", title=script("known"), **parts)
        lab.operator("experience_confirm", id=known["proposal_id"])
        agent("invoke", device="doser-01", action="prime", action_id=script("id"), reason=script("why"))
        cited = {"action_ids": [script("id")], "concerns": [script("concerns")]}
        agent("propose_experience", device="doser-01", title=script("title"), **parts, **cited)
        lab.first.faults["PRIME"] = lambda line, carry_out: f"ERR {script('reply')}"
        for action, args in (("prime", {}), (script("action"), {}), ("dispense", {script("k"): script("v")})):
            lab.run("invoke", "doser-01", action, *(f"{k.replace('=', '')}={v}" for k, v in args.items()))
        lab.first.faults.clear()
        unknown = lose_a_dose(lab, reason=script("lost"))
        heat = {"device": "doser-02", "name": "setpoint_c", "value": 70, "action_id": script("heat")}
        agent("set", **heat, reason=script("reason") + "\u202e\U000e0041", wait_s=0)
        load = {"labware": script("arg")}
        agent("invoke", device="scale-01", action="load", args=load, action_id="load", wait_s=0)
        run_id, step = (
            "<img src=/run onerror=alert(1)>",
            {"step": "invoke", "device": "doser-02", "action": "prime"},
        )
        wanted = {"experiment_id": script("exp"), "objective": script("aim"), "operation_sequence": [step]}
        agent("start_run", run_id=run_id, plan=wanted)
        agent("acquire", devices=["laser-01"], reason=script("lease"))
        agent("stop", device="laser-01", reason=script("stop"))
        well = {"well": "A1", "volume_ul": 5, "sample": script("sample"), "substance": script("what")}
        lab.operator("inventory_add", barcode="P-X", kind="plate_96", seal=script("seal"), wells=[well])

        console = browse(lab.url, lab.token)
        seen("", "name")
        seen(
            "inbox",
            "name",
            "reason",
            "title",
            *LESSON,
            "concerns",
            "why",
            "lost",
            "arg",
            "exp",
            "aim",
            "stop",
        )
        console.shows("\\u202e\\ue0041")
        seen("device/doser-01", "known", *LESSON, "why", "reply", "action", "v")
        seen("runs", "exp", "name")
        console.page.get_by_role("link", name=run_id).click()
        console.shows(run_id, within="h1")
        console.shows(script("aim"))
        seen("labware/P-X", "sample", "what", "seal")
        console.page.get_by_role("link", name=script("sample")).first.click()
        console.shows(script("sample"), within="h1")
        seen("audit", "lease", "stop", "name")
        agent("release", devices=["laser-01"])
    lab.operator("resolve", action_id=unknown, outcome="done")
    assert not [each for each in console.requested if not re.search("/(api/|console/|sign-in|$)", each)]


@pytest.mark.parametrize(
    ("settings", "inbox"),
    [({}, "Inbox"), ({"viewport": PHONE, "locale": "zh-CN", "color_scheme": "dark"}, "待办")],
    ids=["desk", "phone-chinese-dark"],
)
def test_axe_finds_nothing_serious(lab, browse, settings, inbox):
    name = next(lab.ids)
    lab.operator("start_run", run_id=name, plan=plan(5))
    lab.operator("wait", run_id=name)
    lab.operator("inventory_add", barcode=name, kind="plate_96", wells=[{"well": "B2", "volume_ul": 90}])
    ask_to_heat(lab, device="doser-02")
    unknown = lose_a_dose(lab)
    lab.agent("propose_experience", device="doser-01", title=name, action_ids=[unknown], **LESSON)
    lab.agent("invoke", device="scale-01", action="weigh", action_id=next(lab.ids), wait_s=0)
    console = browse(lab.url, lab.token, **settings)
    console.shows(inbox, within=".frame > nav")
    pages = ["", "inbox", "device/doser-01", "runs", "new-run", f"run/{name}", "inventory", f"labware/{name}"]
    for address in [*pages, "audit"]:
        console.go(address)
        expect(console.page.locator(".page .card").first).to_be_visible()
        assert console.findings() == [], address
    lab.operator("resolve", action_id=unknown, outcome="done")
