"""Fuzzes the value parser or the unit parser. Needs `pip install atheris` (Linux or macOS).

    python benchmarks/fuzz_values.py values -max_total_time=600
    python benchmarks/fuzz_values.py units -max_total_time=600

Further arguments go to libFuzzer, which prints the number of executions at the end.
"""

import math
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hardware_mcp.model.values", "hardware_mcp.model.units"]):
    from hardware_mcp.model import units, values

from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.errors import Refused

KINDS = {"number": float, "integer": int, "boolean": bool, "string": str}
DECLARED = ["uL", "degC", "K", "delta_degC", "s", "rpm", "xg", "%", "mL/min", "degC/min", "mW/cm2", "peels"]
SPECS = [
    *(ValueSpec(type="number", unit=unit, resolution=0.1) for unit in DECLARED),
    ValueSpec(type="number"),
    ValueSpec(type="number", unit="mm", resolution=1e-300),
    ValueSpec(type="integer", unit="ms"),
    ValueSpec(type="integer", resolution=10, enum=[10, 20]),
    ValueSpec(type="boolean"),
    ValueSpec(type="string", max_length=20),
    ValueSpec(type="string", enum=["Slow", "slow", "fast", "10"]),
]
WORDS = ["mL", "微升", "℃", "°F", "K", "分钟", "转/分", "× g", "ppm", "L per h", "W/m^2", "delta_degF", "度"]
SEEDS = {
    "values": ["1e308", "1,5", "-0", "１２", "true", "FAST", *(f"1.5 {word}" for word in WORDS)],
    "units": [*WORDS, *(f"{word}|{unit}" for word in WORDS for unit in DECLARED)],
}


def fuzz_values(data):
    """Whatever arrives is refused, or becomes a clean value of the declared kind that converts to itself."""
    if len(data) < 2:
        return
    spec, rest = SPECS[data[0] % len(SPECS)], data[2:]
    if data[1] == 1:
        raw = atheris.FuzzedDataProvider(rest).ConsumeFloat()
    elif data[1] == 2:
        raw = int.from_bytes(rest, signed=True)
    else:
        raw = rest.decode(errors="surrogateescape")
    try:
        value = values.convert("x", spec, raw)
    except Refused as refusal:
        if not refusal.message.isprintable():
            raise
        return
    assert type(value) is KINDS[spec.type]
    assert len(f"{value}.".splitlines()) == 1 if spec.type == "string" else math.isfinite(value)
    assert values.convert("x", spec, value) == value


def fuzz_units(data):
    """A unit is refused with a cause of our own, or converts in a way that keeps order."""
    if len(data) < 2:
        return
    given, bar, declared = data[2:].decode(errors="surrogateescape").partition("|")
    declared = declared if bar else DECLARED[data[0] % len(DECLARED)]
    try:
        low, high = (units.convert(Fraction(number), given, declared) for number in (1, 2))
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        return
    assert low < high


def main():
    target = sys.argv[1]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            for kind in range(len(SPECS) if target == "values" else 1):
                Path(corpus, f"{number}-{kind}").write_bytes(bytes([kind + number, 0]) + seed.encode())
        arguments = [sys.argv[0], corpus, "-max_len=160", "-print_final_stats=1", *sys.argv[2:]]
        atheris.Setup(arguments, {"values": fuzz_values, "units": fuzz_units}[target])
        atheris.Fuzz()


if __name__ == "__main__":
    main()
