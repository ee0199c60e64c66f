"""How much of two short manuals a real model reads rightly, after the checks of `type generate`.

    python benchmarks/manuals.py --model NAME [--url http://127.0.0.1:8080/v1]

Both manuals describe made-up instruments. They and the right answers below were written by a model.
"""

import argparse
import json
import re
import time
from pathlib import Path

from hardware_mcp import llm
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.lab import ModelSettings
from hardware_mcp.onboarding.generator import manual_reader, manual_text

SAMPLES = Path(__file__).parents[1] / "tests/onboarding/generator/samples"
# Each command, whether it reads, writes or stops, and the limit of its argument.
TRUTH = {
    "bath.txt": {
        "TEMP?": ("read", None),
        "SP?": ("read", None),
        "SP {}": ("write", (-20, 150)),
        "PUMP?": ("read", None),
        "PUMP {}": ("write", (500, 3000)),
        "TIMER {}": ("write", None),
        "RUN": ("write", None),
        "STOP": ("stop", None),
    },
    "pump.html": {
        "RATE {}": ("write", (0.1, 50)),
        "RATE?": ("read", None),
        "VOL {}": ("write", (1, 60)),
        "VOL?": ("read", None),
        "GO": ("write", None),
        "HALT": ("stop", None),
    },
}


def shape(wire):
    return re.sub(r"\{[^{}]*\}", "{}", wire["send"])


def taken(draft):
    """The draft's commands with their kinds, and its limits by command."""
    commands = {shape(each.get): "read" for each in draft.properties.values()}
    writes = [(each.set, [each.value]) for each in draft.properties.values() if each.set]
    writes += [(each.wire, each.parameters.values()) for each in draft.actions.values()]
    commands |= {shape(wire): "write" for wire, _ in writes}
    commands |= {shape(draft.halt.wire): "stop"} if draft.halt else {}
    limits = {shape(wire): (v.min, v.max) for wire, values in writes for v in values}
    return commands, {key: ends for key, ends in limits.items() if ends != (None, None)}


def score(got, right):
    return {
        "found": [key for key in right if got.get(key) == right[key]],
        "missed": [key for key in right if key not in got],
        "wrong": {key: each for key, each in got.items() if each != right.get(key)},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--url")
    parser.add_argument("--only", choices=TRUTH, help="one of the manuals")
    parser.add_argument("--max-tokens", type=int, default=700)
    parser.add_argument("--piece-chars", type=int, default=manual_reader.PIECE_CHARS)
    args = parser.parse_args()
    settings = ModelSettings(
        name=args.model, url=args.url, timeout_s=3600, max_tokens=args.max_tokens, attempts=1
    )
    model = llm.configured(settings, Path.cwd())
    for name in [args.only] if args.only else TRUTH:
        truth = TRUTH[name]
        pages, start = manual_text.pages_of((SAMPLES / name).read_bytes(), name), time.monotonic()
        try:
            draft = manual_reader.read(pages, name, model, args.piece_chars)
            commands, limits = taken(draft)
            rejected = [
                q.text for key, q in draft.questions.items() if key.startswith(("unchecked", "unread"))
            ]
        except Refused as refusal:
            commands, limits, rejected = {}, {}, [refusal.message]
        report = {
            "commands": score(commands, {key: kind for key, (kind, _) in truth.items()}),
            "limits": score(limits, {key: ends for key, (_, ends) in truth.items() if ends}),
            "not taken": rejected,
            "seconds": round(time.monotonic() - start),
        }
        print(name, json.dumps(report, ensure_ascii=False, indent=1), flush=True)


if __name__ == "__main__":
    main()
