"""Generating and reviewing as a user does, through the command line's entry point."""

import contextlib
import io
import json
from pathlib import Path

from ruamel.yaml import YAML

from hardware_mcp.cli import main

SAMPLES = Path(__file__).with_name("samples")


def hwmcp(lab, *words):
    """The exit code and the JSON."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with contextlib.redirect_stdout(output):
        code = main([*map(str, words), "--lab", str(lab), "--json"])
    return code, json.loads(output.buffer.getvalue())


def generate(lab, source, *options, name="Made"):
    code, made = hwmcp(lab, "type", "generate", source, "--name", name, *options)
    assert code == 0, made
    return made


def refusal(lab, source, *options):
    """The message and hint. Nothing is left behind."""
    before = set(lab.rglob("*"))
    code, answer = hwmcp(lab, "type", "generate", source, "--name", "Refused", *options)
    assert code == 3, answer
    assert set(lab.rglob("*")) == before
    return f"{answer['error']['message']} {answer['error']['hint']}"


def answer(lab, answers, name="Made"):
    (file := lab.parent / "answers.yaml").write_text(json.dumps(answers), encoding="utf-8")
    return hwmcp(lab, "type", "review", name, "--answers", file)


def review(lab, questions=None, writes=None, limits=None, name="Made"):
    """To the end. What is not given is accepted, and an open limit is declared unlimited."""
    answers = {"questions": {}, "writes": {}, "limits": {}}
    for item in hwmcp(lab, "type", "review", name)[1]["open"]:
        fallback = "unlimited: a test" if item["section"] == "limits" else "No."
        answers[item["section"]][item["key"]] = (item["choices"] or [fallback])[0]
    for section, given in zip(answers, (questions, writes, limits), strict=True):
        answers[section] |= given or {}
    code, done = answer(lab, answers, name)
    assert (code, done.get("verified")) == (0, "simulator"), done


def part(lab, file, name="Made"):
    return YAML(typ="safe").load(lab / "HardwareType" / name / f"{file}.yaml")


def add_instance(lab, connection, name="Made"):
    (home := lab / "HardwareInstance" / "unit").mkdir(parents=True)
    (home / "instance.md").write_text(f"---\ntype: {name}\n---\n", encoding="utf-8")
    (home / "connection.yaml").write_text(json.dumps(connection), encoding="utf-8")


def be_patient(lab, name="Made"):
    """On a loaded machine, the default time for a reading may not do."""
    protocol = part(lab, "protocol", name)
    protocol[protocol["driver"]]["timeout_ms"] = 30_000
    (lab / "HardwareType" / name / "protocol.yaml").write_text(json.dumps(protocol), encoding="utf-8")


def pdf(*pages, trailer=""):
    """A PDF with these lines of Latin text on each page."""
    count, font = len(pages), "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(count))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {count}/Kids[{kids}]>>"]
    for n, page in enumerate(pages):
        lines = "".join(f"<{line.encode('cp1252').hex()}> Tj T* " for line in page.splitlines())
        stream = f"BT /F 9 Tf 14 TL 40 800 Td {lines}ET"
        page = f"/MediaBox[0 0 595 842]/Resources<</Font<</F {font}>>>>/Contents {4 + 2 * n} 0 R"
        objects += [
            f"<</Type/Page/Parent 2 0 R{page}>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{each}\nendobj\n"
    end = f"trailer<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + end).encode()
