"""One pass over a device's log, which feeds every kind of analysis."""

import heapq
import json
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime

from hardware_mcp.experience.analysis import gaps
from hardware_mcp.experience.analysis.failures import Failures
from hardware_mcp.experience.analysis.finding import Finding, LogPosition, in_words
from hardware_mcp.experience.analysis.slowdown import Slowdowns
from hardware_mcp.experience.analysis.stats import is_number
from hardware_mcp.experience.analysis.targets import HeldTarget, pairs
from hardware_mcp.experience.results import LogFinding
from hardware_mcp.experience.timeline import events_since
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.actions import ActionStatus
from hardware_mcp.model.devices import DeviceState, Reading
from hardware_mcp.model.events import EventKind, StateChanged
from hardware_mcp.model.policy import DevicePolicy, HardwareType
from hardware_mcp.model.record import Record
from hardware_mcp.model.schema import Scalar

_SAMPLE = "sample"
_BREAKS = (EventKind.INTERLOCK_TRIPPED, EventKind.DEVICE_LOST, EventKind.ALARM)
_IDLE_STATES = (DeviceState.STOPPED, DeviceState.OFFLINE, DeviceState.FAILED, DeviceState.PAUSED)


class _WithReadings(Record):
    readings: dict[str, Reading] = {}


def analyse(
    reader: Reader,
    device: DevicePolicy,
    *,
    since: str = "",
    speed: float = 1.0,
    checkpoint: Callable[[], None] = lambda: None,
) -> tuple[int, list[LogFinding]]:
    """The number of actions read, and the findings. A twin has another name, so its log is never read."""
    scan = _Scan(device.type, speed)
    series = [_samples(reader, device.name, name, since) for name in sorted(scan.followers)]
    events = events_since(reader, device.name, since, reads=True)
    for event in heapq.merge(events, *series, key=lambda event: event.at):
        checkpoint()
        scan.add(event)
    return scan.actions, [finding.shown(device.name) for finding in scan.findings()]


def _samples(reader: Reader, device: str, name: str, since: str) -> Iterator[Event]:
    query = "SELECT at, value FROM series WHERE device = ? AND property = ? AND at >= ? ORDER BY id"
    with closing(reader.db.execute(query, (device, name, since))) as rows:
        for at, value in rows:
            yield Event(at, _SAMPLE, data={"readings": {name: {"value": json.loads(value), "at": at}}})


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


class _Scan:
    def __init__(self, type_: HardwareType, speed: float) -> None:
        self.actions = 0
        self._type = type_
        self._failures = Failures()
        self._slowdowns = Slowdowns(speed)
        self._pairs = list(pairs(type_))
        self.holds = [
            HeldTarget(type_, pair, speed)
            for pair in self._pairs
            if type_.actions[pair.action].is_set and pair.measured in type_.properties
        ]
        self.followers: dict[str, list[HeldTarget]] = {}
        """By property, the holds that it bears on."""
        for hold in self.holds:
            for name in {*hold.inputs, hold.pair.measured}:
                self.followers.setdefault(name, []).append(hold)
        self._held = {hold.pair.action: hold for hold in self.holds}
        self._selectors = {
            name
            for name, each in type_.properties.items()
            if each.access == "get_set"
            and (each.enum or (each.type in ("integer", "string") and not each.unit))
        } - self._held.keys()
        self._settings: dict[str, object] = {}
        self._before: dict[int | None, dict[str, Scalar]] = {}

    def add(self, event: Event) -> None:
        at_s = _seconds(event.at)
        if event.kind == EventKind.ACTION_FINISHED:
            self._finished(event, at_s)
        elif event.kind in (EventKind.READ, _SAMPLE, EventKind.ACTION_DISPATCHED):
            values = self._observe(event.payload(_WithReadings).readings, at_s)
            if event.number is not None and event.kind != EventKind.READ:
                self._before[event.number] = values
        elif event.kind == EventKind.RESET:
            self._failures.step("an operator's reset")
        elif self._interrupts(event):
            for hold in self.holds:
                hold.interrupt(at_s)

    def findings(self) -> Iterator[Finding]:
        yield from self._failures.findings()
        for hold in self.holds:
            hold.finish()
        for pair in self._pairs:
            yield from gaps.findings(pair)
        yield from self._slowdowns.findings()

    def _interrupts(self, event: Event) -> bool:
        if event.kind == EventKind.LEASE_ENDED:
            return bool(self._type.files.safety.lease_end.set)
        return event.kind in _BREAKS or (
            event.kind == EventKind.STATE_CHANGED and event.payload(StateChanged).to in _IDLE_STATES
        )

    def _observe(self, readings: dict[str, Reading], at_s: float) -> dict[str, Scalar]:
        values = {name: reading.value for name, reading in readings.items() if reading.value is not None}
        for hold in {hold for name in values for hold in self.followers.get(name, ())}:
            for name in hold.inputs & values.keys():
                hold.learn(name, values[name], at_s, None)
            if is_number(value := values.get(hold.pair.measured)):
                at = readings[hold.pair.measured].at
                hold.measure(value, _seconds(at), at)
        return values

    def _finished(self, event: Event, at_s: float) -> None:
        record, before = event.record(), self._before.pop(event.number, None)
        action = self._type.actions.get(record.action)
        if action is None:
            return
        if "settled_by" in record.result:
            return  # It was counted when it ended as unknown.
        self.actions += 1
        position = LogPosition(event.at, event.action_id)
        args = {name: value for name, value in record.args.items() if name in action.parameters}
        done = record.status is ActionStatus.SUCCEEDED
        if done and action.is_set:
            self._set(action.name, args.get("value"), at_s, position)
        after = self._observe(record.readings, at_s)
        # A refusal sends nothing, so its own readings are those that came before it.
        before = after if record.status is ActionStatus.REFUSED else before or {}
        self._failures.add(record, position, at_s, {**self._settings, **before, **args})
        if not done:
            return
        value = args.get("value") if action.is_set else None
        choice = f" = {in_words(value)}" if isinstance(value, bool | str) else ""
        self._failures.step(f"set {action.name}{choice}" if action.is_set else action.name, action.name)
        self._slowdowns.add(action.name, position, record.duration_s, args)
        if hold := self._held.get(action.name):
            hold.add_outcome(record, position)
            return
        for pair in self._pairs:
            if pair.action == action.name:
                chosen = {name: arg for name, arg in args.items() if not isinstance(arg, float)}
                chosen.pop(pair.parameter, None)
                pair.add_outcome(record, position, self._settings | chosen)

    def _set(self, name: str, value: object, at_s: float, position: LogPosition) -> None:
        if name in self._selectors and self._settings.get(name) != value:
            self._settings = self._settings | {name: value}
            for hold in self.holds:
                hold.choose(self._settings, at_s)
        for hold in self.holds:
            if name in hold.inputs:
                hold.learn(name, value, at_s, position.action_id)
