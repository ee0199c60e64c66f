"""The pages that need a whole bench: results, campaigns, images and a board's console."""

import pytest
from playwright.sync_api import expect

from hardware_mcp import Lab
from hardware_mcp.demo import boards, loop
from hardware_mcp.demo.runner import demo_lab
from tests.console.browsing import PHONE
from tests.support.daemon import until


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory):
    with demo_lab(tmp_path_factory.mktemp("demo"), keep=False, speed=loop.SPEED) as lab:
        yield lab


def carry_out(demo, run_id, plan):
    demo.operator.call("start_run", run_id=run_id, plan=plan)
    until(lambda: demo.operator.call("wait", run_id=run_id, wait_s=1)["status"] == "succeeded", 250)
    return demo.operator.call("results", run_id=run_id)


def test_results_have_curves_chromatograms_conclusions_and_a_next_round(demo, browse):
    plan = loop.screen() | {"replicates": 1, "temperatures": {"from": 25, "to": 55, "step": 10}}
    found = carry_out(demo, "screen", plan)
    console = browse(demo.url, demo.operator_token, "results/screen")
    page = console.page
    console.shows(*(each["sentence"]["en"] for each in found["conclusions"]), "solubility rises")
    expect(page.locator(".findings .band")).to_have_count(2)
    expect(page.locator(".findings .whisker")).to_have_count(8)
    trace = page.get_by_role("img", name="Chromatogram").locator("polyline")
    first = trace.get_attribute("points")
    console.field("Injection").select_option(index=0)
    expect(trace).not_to_have_attribute("points", first)
    assert len(console.download("Download CSV").splitlines()) == len(found["rows"]) + 1
    assert console.findings() == []

    console.press("中文")
    console.shows(found["conclusions"][0]["sentence"]["zh"])
    page.get_by_role("link", name="查看方案检查").click()
    expect(console.button("批准并开始")).to_be_visible()


def test_a_campaign_shows_its_runs_and_its_best(demo, browse):
    step = {"step": "set", "id": "beam", "device": "laser-01", "name": "power_mw", "value": "${power}"}
    settings = {"maximize": "beam.power_mw", "factors": {"power": [1, 4, 9]}, "max_runs": 3, "veto_s": 0}
    carry_out(demo, "tune", {"experiment_id": "tune", "campaign": settings, "operation_sequence": [step]})
    console = browse(demo.url, demo.operator_token, "results/tune", viewport=PHONE)
    console.shows("highest, at 9", "tune.3", "Best so far")
    expect(console.page.locator(".plot circle")).to_have_count(3)
    assert console.findings() == []


def test_a_frame_is_previewed_and_downloaded(demo, browse):
    pytest.importorskip("pymmcore_plus")
    scope = demo.operator.device("scope-01")
    scope.invoke("home")
    (frame,) = scope.invoke("acquire_image")["artifacts"]
    console = browse(demo.url, demo.operator_token, "device/scope-01")
    expect(console.page.locator(".images img")).not_to_have_js_property("naturalWidth", 0)
    with console.page.expect_download() as started:
        console.page.locator(".images a").click()
    assert started.value.path().stat().st_size == frame["size"]


def test_a_boards_console_is_followed_live(tmp_path, browse):
    pytest.importorskip("labgrid")
    with boards.board_lab(tmp_path / "lab", keep=False) as lab:
        console = browse(lab.url, lab.operator_token, f"device/{boards.PLACE}")
        console.shows("while somebody holds the board", within=".terminal")
        with Lab.connect(lab.root, token=boards.flashing_token(lab)) as agent:
            agent.call("acquire", devices=[boards.PLACE])
            board = agent.device(boards.PLACE)
            board.invoke("flash", image="images/good.img", method="bootstrap")
            board.invoke("boot", pattern="login: ", delay_s=0.2)
            console.shows("login:", within=".terminal")
        assert console.findings() == []
