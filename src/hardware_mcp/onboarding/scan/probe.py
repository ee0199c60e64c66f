"""`scan --probe`: putting types' `discovery` questions to an address. No type's own code is run."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from hardware_mcp.bridges.line.options import LineOptions
from hardware_mcp.bridges.visa.driver import VisaDriver
from hardware_mcp.driver import Link, LinkError, Setup, Value
from hardware_mcp.driver.endpoint import claim_however_named
from hardware_mcp.driver.interface import OpenFailed
from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.onboarding.scan.findings import ScanResult, is_open_elsewhere

TIMEOUT_S = 1.0


class _NoReporter:
    def readings(self, values: Mapping[str, Value]) -> None: ...

    def alarm(self, code: str, message: str, *, fault: bool = True) -> None: ...

    def clear(self, code: str) -> None: ...

    def lost(self, reason: str) -> None: ...


async def probe(finding: ScanResult, types: Sequence[HardwareType]) -> None:
    """Ask until one type's answer comes. If its USB ids suggest types, only their questions are put."""
    endpoint = finding.endpoint
    candidates = [kind for kind in types if finding.suits(kind) and kind.files.protocol.question]
    if finding.types:
        candidates = [kind for kind in candidates if kind.name in finding.types]
    elif len(types) > 1:
        candidates = list(filter(_has_distinct_answer, candidates))
    if finding.device or finding.in_use or endpoint is None or not candidates:
        return
    async with contextlib.AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(claim_however_named(endpoint))
            finding.in_use = is_open_elsewhere(endpoint)
        except LinkError:
            finding.in_use = True
        if not finding.in_use:
            finding.probed, finding.types = True, []
            await _ask_each(finding, candidates)


def _has_distinct_answer(kind: HardwareType) -> bool:
    """An answer that may be any text would also be another instrument's error message."""
    question = kind.files.protocol.question
    return question is not None and Pattern(question.expect).has_fixed_text


async def _ask_each(finding: ScanResult, types: Sequence[HardwareType]) -> None:
    for kind in types:
        answers: list[str] = []
        try:
            await _ask(finding, kind, answers)
        except LinkError as error:
            if isinstance(error, OpenFailed) or finding.driver:
                finding.note = str(error)
                return
        for answer in answers:
            finding.answer = answer
            if _match(finding, kind, types):
                return
    finding.note = "No type knows its answer." if finding.answer else "It answered no question."


def _match(finding: ScanResult, probed: HardwareType, types: Sequence[HardwareType]) -> bool:
    """Every type that puts the same question is held against the answer."""
    question = probed.files.protocol.question
    for kind in types:
        own = kind.files.protocol.question
        if own and question and own.send == question.send:
            fields = Pattern(own.expect).match(finding.answer or "")
            if fields is not None:
                finding.types.append(kind.name)
                finding.serial = finding.serial or fields.get("serial")
    return bool(finding.types)


async def _ask(finding: ScanResult, kind: HardwareType, answers: list[str]) -> None:
    keys = {"kind": "serial", **finding.connection} if finding.driver is None else finding.connection
    connection = kind.driver.connection.model_validate(kind.files.protocol.transport | keys)
    setup = Setup("scan", None, kind.files, connection, Path(), Clock(), _NoReporter())
    options = kind.files.options
    if finding.driver:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((driver := VisaDriver(setup)).close)
            answers.append(await driver.identify())
        return

    def overhear(line: str) -> bool:
        answers.extend([line] if line else [])
        return False

    link = Link(
        setup,
        terminator=getattr(options, "terminator", "\r\n"),
        reply_terminator=options.reply_end if isinstance(options, LineOptions) else None,
        encoding=getattr(options, "encoding", "ascii"),
        timeout_s=TIMEOUT_S,
        unsolicited=overhear,
    )
    await link.open()
    await link.close()
