"""Fuzz what stands between an instrument and a reading: framing, reply patterns and command templates.

pip install atheris
python benchmarks/fuzz_replies.py -max_total_time=600
"""

import math
import re
import sys

import atheris

with atheris.instrument_imports(include=["hardware_mcp.driver", "hardware_mcp.bridges"]):
    from hardware_mcp.bridges.line.values import Template, reading, wire_text
    from hardware_mcp.driver import Refused
    from hardware_mcp.driver.framing import MAX_LINE_BYTES, Framer, frame
    from hardware_mcp.driver.pattern import Pattern

TERMINATORS = [None, b"\r", b"\r\n", b"#", b"ok\r\nok\r\n", b"##"]
PATTERNS = ["{value}", "{value:d}", "{value:x}", "S {} {value:f} g", 'I4 A "{value}"', "T:{value} C:{} OK"]
FORMATS = ["", "d", "04d", ".1f", "+07.2f", ".3e", "02X", "g", "f"]
TYPES = {"number": float, "integer": int, "boolean": bool, "string": str}


def framing(source):
    """However the bytes are cut up, the lines are those of the whole stream."""
    terminator = source.PickValueInList(TERMINATORS)
    chunks = [
        source.ConsumeBytes(source.ConsumeIntInRange(0, 12)) * source.PickValueInList([1, 1, 1, 2, 512, 4095])
        for _ in range(source.ConsumeIntInRange(1, 6))
    ]
    framer = Framer(terminator)
    lines = [line for chunk in chunks for line in framer.feed(chunk)]
    whole = re.split(re.escape(terminator) if terminator else rb"\r\n|\r|\n", b"".join(chunks))[:-1]
    assert lines == [line if len(line) <= MAX_LINE_BYTES else None for line in whole]


def replies(source):
    """Any line gives no reading, or a finite one of the declared type."""
    text = source.PickValueInList(PATTERNS) if source.ConsumeBool() else source.ConsumeUnicodeNoSurrogates(24)
    try:
        pattern = Pattern(text)
    except ValueError:
        return
    declared = source.PickValueInList(list(TYPES))
    line = source.ConsumeUnicodeNoSurrogates(64) * source.PickValueInList([1, 1, 60])
    for name, field in (pattern.match(line) or {}).items():
        assert field in " ".join(line.split())
        value = reading(field, pattern.kinds[name], declared)
        assert value is None or type(value) is TYPES[declared]
        assert not isinstance(value, float) or math.isfinite(value)


def numbers(source):
    """A number reaches the wire as itself, or not at all."""
    spec = source.PickValueInList(FORMATS)
    value = (
        source.ConsumeFloat() if source.ConsumeBool() else source.ConsumeInt(source.ConsumeIntInRange(1, 200))
    )
    if (text := wire_text(value, spec)) is None:
        return
    if spec[-1:] in ("d", "X") and isinstance(value, int):
        assert int(text, 16 if spec[-1] == "X" else 10) == value
    else:
        assert math.isclose(int(text, 16) if spec[-1:] == "X" else float(text), value, rel_tol=1e-14)


def commands(source):
    """Any template and any text make one command, or are refused."""
    terminator = source.PickValueInList(["\r\n", "\r", " \r \n", "#", "##", ";\r"])
    try:
        template = Template(source.ConsumeUnicodeNoSurrogates(24))
    except ValueError:
        return
    value = source.ConsumeUnicode(24) if source.ConsumeBool() else source.ConsumeFloat()
    try:
        command = template.fill({name: value for name, _ in template.fields}, {})
        data = frame(command, terminator, source.PickValueInList(["ascii", "utf-8", "gbk", "shift_jis"]))
    except Refused:
        return
    assert data.index(terminator.encode()) == len(data) - len(terminator)
    assert not re.search(rb"[\x00-\x1f]", data[: -len(terminator)])


def one_input(data):
    source = atheris.FuzzedDataProvider(data)
    source.PickValueInList([framing, replies, numbers, commands])(source)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
