"""Running a LADS program to its end."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import Primitives

from hardware_mcp.bridges.mapping.values import filled
from hardware_mcp.bridges.opcua.machines import POLL_S, Machine, ValueHistory, aborted
from hardware_mcp.bridges.opcua.nodes import Nodes
from hardware_mcp.bridges.opcua.options import Program
from hardware_mcp.bridges.opcua.session import Session, before_command, content
from hardware_mcp.bridges.opcua.values import as_text, decode
from hardware_mcp.driver import Args, Context, LinkError, OutcomeUnknown, Result

_LADS = "http://opcfoundation.org/UA/LADS/"
# The binary encodings of KeyValueType and SampleInfoType. Both are a row of strings.
_KEY_VALUE, _SAMPLE_INFO = 5045, 5042
_PUSH_S = 5.0
_PROGRESS = ("CurrentRuntime", "EstimatedRuntime", "CurrentStepName")
_BROKEN_OFF = {"Stopping", "Aborting", "Aborted", "Clearing"}


class Runner:
    def __init__(self, session: Session, program: Program, machine: Machine, namespace: int) -> None:
        self._session, self._program, self._machine, self._namespace = session, program, machine, namespace
        self._inner: Machine | None = None
        self._progress: dict[str, ua.NodeId] = {}

    @classmethod
    async def find(cls, session: Session, nodes: Nodes, program: Program) -> "Runner":
        machine = await Machine.find(session, nodes, program.unit, "StartProgram")
        runner = cls(session, program, machine, await nodes.namespace(_LADS))
        if inner := await nodes.child(machine.node, "RunningStateMachine"):
            runner._inner = await Machine.at(session, nodes, program.unit, inner)
        active = await nodes.child(await nodes.find(program.unit), "ProgramManager", "ActiveProgram")
        for name in _PROGRESS:
            if node := await nodes.child(active, name):
                runner._progress[name] = node
        return runner

    async def run(self, args: Args, ctx: Context, *, judged: bool) -> Result:
        """`judged` says that the action has an `until`, which tells a stop from the program's own end."""
        request = replace(self._machine.methods["StartProgram"], InputArguments=self._arguments(args))
        # A short program can come and go between two reads, and a slow one is still Stopped at the first.
        spent = filter(None, [self._progress.get("CurrentRuntime")])
        history = ValueHistory([*self._machine.shown, *(self._inner.shown if self._inner else ()), *spent])
        with before_command():
            stale = await self._is_complete()
            subscription = await self._session.subscribe(history.listeners)
        try:
            await _soon(history.is_open)
            started = await self._session.call(request, f"StartProgram of {self._machine.name}", ctx)
            if await self._follow(history, stale, ctx) == "Stopped" and not judged:
                await self._require_own_end(history)
        finally:
            with contextlib.suppress(LinkError):
                await self._session.ask(subscription.delete)
        run_id = next(map(decode, started.OutputArguments or []), None)
        return Result({"program_run_id": run_id}, "signal")

    async def _follow(self, history: ValueHistory, stale: bool, ctx: Context) -> str:
        """Gives the state that it ended in. `stale` says that the last program's Complete is still shown."""
        begun = False
        while True:
            changed = bool(history.changes(self._machine.shown[0]))
            state = await self._machine.state_after_command()
            if state == "Aborted":
                raise aborted(self._machine.name)
            if state == "Stopped" and (begun or changed):
                return state
            begun |= state not in (None, "Stopped")
            with contextlib.suppress(LinkError):
                complete = state == "Running" and await self._is_complete()
                if complete and not stale:
                    return "Complete"
                stale &= complete or state != "Running"
                await self._show_progress(ctx)
            await asyncio.sleep(POLL_S)

    async def _require_own_end(self, history: ValueHistory) -> None:
        """A Stop leads through Stopping to Stopped, and LADS lets a program's own end take the same way."""
        # What the server pushes comes later than what it is asked.
        whole = await _soon(lambda: history.is_back(self._machine.shown[0]))
        inner = await self._inner.passed(history) if self._inner else set()
        if "Complete" in inner:
            return
        spent = history.changes(self._progress.get("CurrentRuntime"))
        _, estimate, _ = await self._read_progress()
        if estimate and not inner and any((each or 0) >= estimate for each in spent):
            return
        short = estimate and any(spent)
        if inner or short or not whole or await self._machine.passed(history) & _BROKEN_OFF:
            raise OutcomeUnknown(
                f"{self._machine.name} has stopped, and does not show that its program came to its end. "
                "Somebody may have stopped it at the instrument.",
                origin="device",
            )

    async def _is_complete(self) -> bool:
        return self._inner is not None and await self._inner.state() == "Complete"

    async def _read_progress(self) -> tuple[float | None, float | None, str]:
        """The time spent, the estimate of the whole, and the step's name."""
        found = await self._session.read(list(self._progress.values())) if self._progress else []
        spent, whole, step = map(dict(zip(self._progress, map(content, found), strict=True)).get, _PROGRESS)
        return spent, whole, getattr(step, "Text", None) or ""

    async def _show_progress(self, ctx: Context) -> None:
        if self._progress:
            spent, whole, step = await self._read_progress()
            ctx.progress(min(spent / whole, 1) if spent is not None and whole else None, step)

    def _arguments(self, args: Args) -> list[ua.Variant]:
        program = filled(self._program.model_dump(), args)
        template, job, task = (
            ua.Variant(as_text(program[key]), ua.VariantType.String) for key in ("template", "job", "task")
        )
        properties = self._rows(_KEY_VALUE, program["properties"].items())
        samples = self._rows(_SAMPLE_INFO, (each.values() for each in program["samples"]))
        return [template, properties, job, task, samples]

    def _rows(self, encoding: int, rows: Iterable[Iterable[Any]]) -> ua.Variant:
        bodies = (b"".join(Primitives.String.pack(as_text(each)) for each in row) for row in rows)
        packed = [ua.ExtensionObject(ua.NodeId(encoding, self._namespace), body) for body in bodies]
        return ua.Variant(packed, ua.VariantType.ExtensionObject, is_array=True)


async def _soon(pushed: Callable[[], bool]) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PUSH_S):
            while not pushed():
                await asyncio.sleep(POLL_S)
    return pushed()
