"""`hwmcp evidence`: one lease, for a person or for CI."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.client.result_types import EvidenceAction, LeaseEvidence
from hardware_mcp.model.errors import Refused

_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_VERDICTS = {"failed": "failure", "unknown": "error", "cancelled": "error", "refused": "skipped"}


@command(
    "evidence",
    argument("device", metavar="DEV"),
    argument("--lease", metavar="ID", help="which lease (the latest)"),
    argument("--holder", metavar="AGENT", help="the latest lease of this agent"),
    argument("-o", "--output", metavar="FILE", type=Path, help="write it as JSON"),
    argument("--junit", metavar="FILE", type=Path, help="write it as JUnit XML"),
)
def evidence(call: Call) -> Output:
    """What happened during one lease of a board: power, console, flashes and release."""
    args = call.args
    found = call.ask("evidence", device=args.device, lease=args.lease, holder=args.holder)
    texts = ((args.output, json.dumps(found, indent=2) + "\n"), (args.junit, junit(found)))
    for file, text in (each for each in texts if each[0]):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        except OSError as error:
            message = f"{file} cannot be written: {error.strerror}."
            raise Refused("invalid_argument", message, hint="Name another file.") from None
    return Output(found, _show)


def junit(found: LeaseEvidence) -> str:
    """Each action is a test case, and so is the release. What was refused is skipped: nothing was sent."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=found["device"], timestamp=found["request"]["at"])
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in _facts(found).items():
        ElementTree.SubElement(properties, "property", name=name, value=str(value))
    console = "\n".join(_console_lines(found))
    for each in found["actions"]:
        name, seconds = f"{each['action']} ({each['action_id']})", str(each["duration_s"] or 0)
        case = ElementTree.SubElement(suite, "testcase", classname=found["device"], name=name, time=seconds)
        if verdict := _verdict(each):
            tag, message = verdict
            element = ElementTree.SubElement(case, tag, message=message)
            element.text = f"{message}\n{json.dumps(each['args'])}\n{console}" if tag != "skipped" else None
    if why := found["ended_because"]:
        case = ElementTree.SubElement(suite, "testcase", classname=found["device"], name="release", time="0")
        if why != "released":
            ElementTree.SubElement(case, "error", message=f"The lease was not released. It ended: {why}.")
    ElementTree.SubElement(suite, "system-out").text = console
    suite.set("tests", str(len(suite.findall("testcase"))))
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    text = _NOT_XML.sub("?", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _verdict(action: EvidenceAction) -> tuple[str, str] | None:
    if action["status"] in _VERDICTS:
        error = action["error"]
        return _VERDICTS[action["status"]], error["message"] if error else action["status"]
    if code := action["result"].get("exit_code"):
        return "failure", f"The command exited with {code}."
    return None


def _facts(found: LeaseEvidence) -> dict[str, object]:
    console: Mapping[str, object] = found["console"] or {}
    power = {True: "on", False: "off", None: "unknown"}
    return {
        "lease": found["lease"],
        "agent": found["request"]["agent"],
        "reason": found["request"]["reason"] or "",
        "acquired_at": found["request"]["at"],
        **{f"board.{key}": json.dumps(value).strip('"') for key, value in (found["board"] or {}).items()},
        "power.before": power[found["power"]["before"]],
        "power.after": power[found["power"]["after"]],
        **{
            f"flash.{number}": f"{each['status']} {each['method']} sha256:{each['sha256']}"
            for number, each in enumerate((each for each in found["flashes"] if each["sha256"]), 1)
        },
        "console.artifact": console.get("artifact") or "",
        "ended_because": found["ended_because"] or "",
        "released_at": found["released_at"] or "not yet",
    }


def _console_lines(found: LeaseEvidence) -> list[str]:
    if not (console := found["console"]):
        return []
    trouble = ["Trouble on the console:", *console["trouble"]] if console["trouble"] else []
    return [*trouble, f"The end of the console ({console['bytes']} bytes):", *console["last_lines"]]


def _show(found: LeaseEvidence) -> None:
    display.fields(_facts(found))
    for each in found["actions"]:
        verdict = _verdict(each)
        display.say(f"{each['action']}: {each['status']}", *([verdict[1]] if verdict else []))
    for line in _console_lines(found):
        display.say(line)
