"""Operating a device: set, invoke, wait, cancel and stop."""

import asyncio
import contextlib
from functools import partial
from typing import Any, Self

from pydantic import Field, SkipValidation, TypeAdapter, ValidationError, field_validator, model_validator

from hardware_mcp.api.arguments import (
    DEFAULT_WAIT_S,
    Count,
    Flag,
    Label,
    Object,
    Reason,
    Seconds,
    patience,
)
from hardware_mcp.api.messages import MAX_DEPTH
from hardware_mcp.api.operation import Operation, Request, Tool
from hardware_mcp.experience import Experience
from hardware_mcp.experience.advice import NOTICE
from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.actions.records import until_set
from hardware_mcp.kernel.job import Command, plain
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.secrets import scrub

EVENTS_PAGE = 50
FOR_OPERATORS = ("token_", "experience_prop")
"""How the kinds of event start that nobody else is shown."""
_ARGS: TypeAdapter[Json | None] = TypeAdapter(Object | None)


class _Write(Request):
    device: Label
    action_id: Label
    """Unique text for this request. Repeating it with the same id is safe: it acts once."""
    reason: Reason | None = None
    dry_run: Flag = False
    """Only check; send nothing."""
    wait_s: Seconds = DEFAULT_WAIT_S

    @field_validator("action_id")
    @classmethod
    def _no_secret(cls, action_id: str) -> str:
        if scrub(action_id) != action_id:
            raise ValueError("it is logged, so it cannot hold a secret")
        return action_id


class Set(_Write):
    """Set a property. Succeeds once the instrument reads the value back."""

    name: Label
    value: Any
    """In the property's unit, or text with a unit, such as "98.6 degF"."""


class Invoke(_Write):
    """Run an action. Succeeds once physically finished. If running or awaiting_approval, call wait.
    Never retry an unknown outcome."""

    action: Label
    args: SkipValidation[Json | None] = None
    """By parameter name. Numbers are in the declared unit, or text with a unit, such as "0.2 mL"."""


class Wait(Request):
    """Wait up to wait_s (at most 50) for one of: an action to end, events after a cursor, or a condition."""

    action_id: Label | None = None
    cursor: Count | None = None
    """From discover or the last wait. With device: only its events."""
    device: Label | None = None
    until: str | None = Field(default=None, max_length=2000)
    """CEL over the device's properties, such as "temperature_c > 36.5". The answer says if it was met."""
    stable_s: Seconds = 0
    wait_s: Seconds = DEFAULT_WAIT_S

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {
            name for name in ("action_id", "cursor", "device", "until") if getattr(self, name) is not None
        }
        forms = (
            {"action_id"},
            {"action_id", "device"},
            {"cursor"},
            {"cursor", "device"},
            {"device", "until"},
        )
        if given not in forms or (self.stable_s and self.until is None):
            raise ValueError("give action_id, or cursor, or device with until (and stable_s)")
        return self


class Cancel(Request):
    """Halt your own action, or withdraw it before it is approved. Nothing latches."""

    action_id: Label


class Stop(Request):
    """Emergency stop of one device or, with none, the whole lab. It latches until an operator resets it."""

    device: Label | None = None
    reason: str | None = None


def read_args(given: object) -> tuple[Json, Refused | None]:
    """A refusal goes through the pipeline, so that it is a record in the device's log."""
    try:
        return _ARGS.validate_python(given, strict=True) or {}, None
    except ValidationError:
        message = (
            f"args cannot be {quoted(given)}: it is not a JSON object that names each parameter once, "
            f"in valid text and at most {MAX_DEPTH} deep."
        )
        return {}, Refused("invalid_argument", message, hint='Write it as {"volume_ul": "0.2 mL"}.')


async def _advised(kernel: Kernel, lessons: Experience, caller: Caller, record: Json) -> Json:
    """With the lessons that explain a dry run, a refusal or a failure."""
    if record["status"] in ("accepted", "refused", "failed", "unknown"):
        with contextlib.suppress(Refused):
            if entries := await lessons.explaining(kernel.visible(caller, record["device"]), record):
                return record | {"experience": entries, "experience_notice": NOTICE}
    return record


def operations(kernel: Kernel, lessons: Experience) -> list[Operation]:
    advised = partial(_advised, kernel, lessons)

    async def submit(caller: Caller, request: _Write, name: str, given: object, is_set: bool) -> Json:
        args, unreadable = read_args(given)
        command = Command(
            request.device,
            name,
            args,
            request.action_id,
            is_set,
            request.reason,
            request.dry_run,
            unreadable=unreadable,
        )
        record = await kernel.pipeline.submit(caller, command, patience(caller, request.wait_s))
        return await advised(caller, record)

    async def set_(caller: Caller, request: Set) -> Json:
        return await submit(caller, request, request.name, {"value": request.value}, True)

    async def invoke(caller: Caller, request: Invoke) -> Json:
        return await submit(caller, request, request.action, request.args, False)

    async def wait(caller: Caller, request: Wait) -> Json:
        wait_s = patience(caller, request.wait_s)
        if request.action_id is not None:
            return await advised(caller, await kernel.records.wait(request.action_id, wait_s))
        device = None if request.device is None else kernel.device(caller, request.device)
        if device and request.until is not None:
            return await kernel.reading.until(caller, device, request.until, request.stable_s, wait_s)
        return await events_after(
            kernel, caller, request.cursor or 0, device.name if device else None, wait_s
        )

    async def cancel(caller: Caller, request: Cancel) -> Json:
        return await kernel.stopping.cancel(caller, request.action_id)

    async def stop(caller: Caller, request: Stop) -> Json:
        return await kernel.stopping.stop(caller, request.device, plain(request.reason, room=100))

    acts = Tool(destructive=True)
    return [
        Operation("set", Set, set_, "agent", acts, checks_role=True),
        Operation("invoke", Invoke, invoke, "agent", acts, checks_role=True),
        Operation("wait", Wait, wait, "viewer", Tool(read_only=True)),
        Operation("cancel", Cancel, cancel, "agent", acts),
        Operation("stop", Stop, stop, "agent", acts),
    ]


def may_see(caller: Caller, kind: str) -> bool:
    return caller.is_at_least("operator") or not kind.startswith(FOR_OPERATORS)


async def events_after(
    kernel: Kernel, caller: Caller, cursor: int, device: str | None, wait_s: float
) -> Json:
    def shown(event: Event) -> bool:
        private = (event.device or "").endswith(TWIN_SUFFIX) and event.agent != caller.name
        return not private and may_see(caller, event.kind)

    news = asyncio.Event()
    unsubscribe = kernel.journal.subscribe(lambda event: news.set())
    deadline = asyncio.get_running_loop().time() + wait_s
    try:
        await kernel.journal.settled()
        while True:
            news.clear()
            page = await kernel.journal.events_after(cursor, device=device, limit=EVENTS_PAGE)
            cursor = page[-1].seq if page else cursor
            events = [event.to_json() for event in page if shown(event)]
            left_s = deadline - asyncio.get_running_loop().time()
            if events or (left_s <= 0 and not page):
                return {"events": events, "cursor": cursor}
            await (asyncio.sleep(0) if page else until_set(news, left_s))
    finally:
        unsubscribe()
