"""How often a real model's plan is right, and how often code flags a wrong one.

    python benchmarks/ask.py --url http://127.0.0.1:8080/v1 --name MODEL --drafts drafts.jsonl

Run it from the repository. Drafts are kept in that file as they come, so a second call goes on where the
first ended, and scores all. The requests and their expected plans are model-labelled. A plan is right if it
compiles to the same device steps as the expected one.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from hardware_mcp.assistant.draft import draft
from hardware_mcp.assistant.prompt import brief
from hardware_mcp.assistant.records import DraftedPlan
from hardware_mcp.client.link import link_to
from hardware_mcp.llm import configured
from hardware_mcp.model.lab import ModelSettings
from tests.support.daemon import Daemon
from tests.support.planning import STOCK, make_planning_lab

SOLVENTS = ("methanol", "acetone", "water", "ethanol", "acetonitrile", "ethyl acetate")


def vials(solvents, volume_ul, replicates=1, **more):
    keys = {"solvents": solvents.split(", "), "volume_ul": volume_ul, "replicates": replicates}
    return {"step": "prepare_vials", **keys, **more}


def dose(compound, mass_mg):
    return {"step": "add_compound", "compound": compound, "mass_mg": mass_mg}


def heat(minutes, temperature_c=None):
    fixed = {"temperature_c": temperature_c} if temperature_c else {}
    return {"step": "heat_equilibrate", "duration_s": minutes * 60, **fixed}


def measure(sample_ul=50, inject_ul=5):
    return {"step": "sample", "volume_ul": sample_ul}, {"step": "inject", "volume_ul": inject_ul}


def plan(*steps, **heading):
    return {"experiment_id": "expected", "operation_sequence": list(steps), **heading}


# Each experiment is asked for in English and in Chinese.
CASES = [
    (
        "Measure the solubility of 150 mg of isatoic anhydride in 2 mL of methanol and of acetone, "
        "in duplicate, from 25 to 45 °C in steps of 5. Hold 20 min.",
        "测定150毫克靛红酸酐在2毫升甲醇和丙酮中的溶解度，两个平行，25到45度，每隔5度，保温20分钟。",
        plan(vials("methanol, acetone", 2000, 2), dose("isatoic anhydride", 150), heat(20), *measure(),
             temperatures=[25, 30, 35, 40, 45]),
    ),
    (
        "Solubility of 100 mg of caffeine in 1.5 mL of water from 30 to 60 °C in steps of 10. Hold 15 min.",
        "测一百毫克咖啡因在1.5毫升水中的溶解度，从三十度到六十度，步长十度，保温十五分钟。",
        plan(vials("water", 1500), dose("caffeine", 100), heat(15), *measure(),
             temperatures=[30, 40, 50, 60]),
    ),
    (
        "Solubility of 60 mg of aspirin in 1 mL of ethanol, in triplicate, at 25 and 40 °C. Hold 10 min.",
        "测定60 mg阿司匹林在1 mL乙醇中的溶解度，三个平行，温度25℃和40℃，保温10分钟。",
        plan(vials("ethanol", 1000, 3), dose("aspirin", 60), heat(10), *measure(), temperatures=[25, 40]),
    ),
    (
        "Put 2 mL of acetonitrile in a vial, add 50 mg of benzoic acid, hold at 40 °C for half an hour, "
        "then sample 100 µL and inject 10 µL.",
        "在小瓶中加入两毫升乙腈和五十毫克苯甲酸，四十度保温半小时，然后取样100微升，进样10微升。",
        plan(vials("acetonitrile", 2000), dose("benzoic acid", 50), heat(30, 40), *measure(100, 10)),
    ),
    (
        "Fill one vial with 1 mL of ethanol and one with 1 mL of water.",
        "准备两个小瓶，分别装1毫升乙醇和1毫升水。",
        plan(vials("ethanol, water", 1000)),
    ),
    (
        "Heat 3 mL of water to 70 °C and hold it for 5 minutes.",
        "把三毫升水加热到七十度，保温五分钟。",
        plan(vials("water", 3000), heat(5, 70)),
    ),
    (
        "Add 20 mg of caffeine to 2 mL of methanol and shake at 600 rpm for 2 min.",
        "向2毫升甲醇中加入20毫克咖啡因，以600转每分钟振荡2分钟。",
        plan(vials("methanol", 2000), dose("caffeine", 20),
             {"step": "shake", "speed_rpm": 600, "duration_s": 120}),
    ),
    (
        "Read the absorbance of plate P2 at 450 nm.",
        "读取P2板在450纳米处的吸光度。",
        plan({"step": "read_plate", "labware": "P2", "wavelength_nm": 450}),
    ),
    (
        "Solubility of 0.2 g of paracetamol in 2 mL of ethyl acetate and of ethanol, from 20 to 50 °C "
        "in steps of 15. Hold 1 h.",
        "测定0.2克对乙酰氨基酚在2毫升乙酸乙酯和乙醇中的溶解度，20至50℃，间隔15℃，保温一小时。",
        plan(vials("ethyl acetate, ethanol", 2000), dose("paracetamol", 200), heat(60), *measure(),
             temperatures=[20, 35, 50]),
    ),
    (
        "In sealed vials, measure the solubility of 120 mg of isatoic anhydride in 2 mL of acetone "
        "from 40 to 60 °C in steps of 10. Hold 25 min.",
        "用密封小瓶测定120毫克靛红酸酐在2毫升丙酮中的溶解度，40到60度，每隔10度，保温25分钟。",
        plan(vials("acetone", 2000, sealed=True), dose("isatoic anhydride", 120), heat(25), *measure(),
             temperatures=[40, 50, 60]),
    ),
]  # fmt: skip


def device_steps(report):
    from hardware_mcp.safety.chemistry import plain_name

    def plain(args):
        return {key: plain_name(each) if key == "substance" else each for key, each in args.items()}

    return [
        (each.get("device"), each.get("name"), plain(each.get("args", {})), each.get("duration_s"))
        for each in report["steps"]
    ]


def verdict(ask, briefing, request, made, expected):
    from hardware_mcp.assistant.comparison import compare

    if not made.plan:
        return "no plan: " + ("a question" if made.questions and not made.check else "refused or garbled")
    flagged = compare(request, made.plan, made.check, briefing).differences
    if device_steps(made.check.to_json()) == device_steps(ask("check_plan", plan=expected)):
        return "right, but flagged" if flagged else "right"
    return "wrong and flagged" if flagged else "wrong and not flagged"


def run(ask, model, file):
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    drafts = {request: DraftedPlan(**made) for request, made in map(json.loads, lines)}
    for _, _, expected in CASES:
        assert (report := ask("check_plan", plan=expected))["valid"], report["errors"]
    asked = [
        (language, text, case[2])
        for case in CASES
        for language, text in zip(("en", "zh"), case[:2], strict=True)
    ]
    for _, request, _ in asked:
        if model and request not in drafts:
            drafts[request] = draft(model, ask, brief(ask, request), request)
            with file.open("a", encoding="utf-8") as kept:
                print(json.dumps([request, drafts[request].to_json()], ensure_ascii=False), file=kept)
    counts = Counter()
    for language, request, expected in (each for each in asked if each[1] in drafts):
        found = verdict(ask, brief(ask, request), request, drafts[request], expected)
        counts[found, language] += 1
        print(f"{found:28} attempts: {drafts[request].attempts}  {request[:60]}")
    for (found, language), count in sorted(counts.items()):
        print(f"{count:3} {language} {found}")
    print(f"{counts.total()} of {len(asked)} requests")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", help="as in lab.yaml; without it, the kept drafts are only scored")
    parser.add_argument("--url")
    parser.add_argument("--attempts", type=int, default=3)
    parser.add_argument("--drafts", type=Path, required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Daemon(make_planning_lab(Path(folder))) as daemon:
        link = link_to(daemon.root, None, daemon.token, via="cli")
        wells = [{"well": f"A{n}", "substance": s, "volume_ul": 10_000} for n, s in enumerate(SOLVENTS, 1)]
        for labware in STOCK:
            link.call("inventory_add", labware | ({"wells": wells} if "wells" in labware else {}))
        limits = {"attempts": args.attempts, "max_tokens": 300, "timeout_s": 900.0}
        model = args.name and configured(ModelSettings(name=args.name, url=args.url, **limits), daemon.root)
        run(lambda operation, **params: link.call(operation, params), model, args.drafts)
        link.close()


if __name__ == "__main__":
    main()
