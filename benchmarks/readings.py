"""Reads rendered displays as the `screen` driver does, and counts the right, the refused and the wrong.

    python benchmarks/readings.py [--count 500] [--seed 1]

It needs the fonts that tests/interop/install-screen.sh installs. It exits 1 if any was accepted wrong.
"""

import argparse
import random
import sys
import time
from collections import Counter, defaultdict

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from hardware_mcp.bridges.screen import ocr, reading
from hardware_mcp.bridges.screen.options import Reading

FONTS = [
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSansMono",
    "DejaVuSerif",
    "LiberationSans-Regular",
    "LiberationSansNarrow-Regular",
    "LiberationSerif-Regular",
    "LiberationMono-Regular",
    "DSEG7Classic-Bold",
]
SIZES = [10, 11, 12, 14, 16, 20, 28, 40]
COLOURS = [
    ("black", "white"),
    ("black", "#d9d9d9"),
    ("#30ff60", "#101810"),
    ("white", "navy"),
    ("red", "black"),
]
# The ranges hold every value that is shown, and so refuse only a wild misreading.
DISPLAYS = [
    ("{value:d}", 0, 15000, 0),
    ("{value:d} rpm", 0, 15000, 0),
    ("{value:.1f}", -200, 200, 1),
    ("{value:.1f} °C", -80, 300, 1),
    ("{value:.2f}", -20, 20, 2),
    ("{value:.4f} g", -5, 220, 4),
]
LOOKS = ["smooth", "smooth", "jagged", "camera"]


def rendered(text, font, colours, look):
    left, top, right, bottom = font.getbbox(text)
    image = Image.new("RGB", (right - left + 24, bottom - top + 16), colours[1])
    draw = ImageDraw.Draw(image)
    draw.fontmode = "1" if look == "jagged" else "L"
    draw.text((12 - left, 8 - top), text, colours[0], font)
    return image


def photographed(image, noise):
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(0.6)), dtype=float)
    return Image.fromarray(
        (0.8 * blurred + 20 + noise.normal(0, 4, blurred.shape)).clip(0, 255).astype("uint8")
    )


def trial(chance, noise):
    name, size, look = chance.choice(FONTS), chance.choice(SIZES), chance.choice(LOOKS)
    displays = [each for each in DISPLAYS if each[0].endswith("}") or not name.startswith("DSEG")]
    form, low, high, decimals = chance.choice(displays)
    value = round(chance.uniform(low, high), decimals)
    if chance.random() < 0.3:  # Set points are round, and a run of equal digits is easily miscounted.
        value = min(max(float(f"{value:.1g}"), low), high)
    value = value + 0.0 if decimals else int(value)
    text = form.format(value=value)
    image = rendered(text, ImageFont.truetype(f"{name}.ttf", size), chance.choice(COLOURS), look)
    pictures = [photographed(image, noise) if look == "camera" else image for _ in range(2)]
    try:
        got = reading.read(*pictures, Reading(format=form, range=[low, high]))
    except reading.Unreadable as why:
        return (name, size, look), "refused", f"{text}: {why}"
    return (name, size, look), "right" if got == value else "WRONG", f"{text} read as {got}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--refusals", action="store_true", help="print each")
    args = parser.parse_args()
    chance, noise = random.Random(args.seed), np.random.default_rng(args.seed)
    ocr.load()
    counts, began = defaultdict(Counter), time.process_time()
    for _ in range(args.count):
        (name, size, look), outcome, detail = trial(chance, noise)
        for group in (f"font {name}", f"look {look}", f"size {size} px", "total"):
            counts[group][outcome] += 1
        if outcome == "WRONG" or (outcome == "refused" and args.refusals):
            print(outcome, name, size, look, detail)
    print(f"{'':36}{'right':>8}{'refused':>8}{'wrong':>8}")
    for group, count in sorted(counts.items()):
        print(f"{group:36}{count['right']:8}{count['refused']:8}{count['WRONG']:8}")
    print(f"{1000 * (time.process_time() - began) / args.count:.0f} ms of processor time for each")
    return 1 if counts["total"]["WRONG"] else 0


if __name__ == "__main__":
    sys.exit(main())
