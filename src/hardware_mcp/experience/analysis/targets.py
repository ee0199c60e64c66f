"""Ties targets to their measurements, and keeps only the measurements that were taken at steady state."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import StatisticsError, linear_regression, median, pstdev

from hardware_mcp.experience.analysis.finding import LogPosition
from hardware_mcp.experience.analysis.stats import Sample, is_number
from hardware_mcp.experience.tokenizer import stems
from hardware_mcp.model.actions import ActionRecord
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.policy import HardwareType

_STRETCH_S = 1800.0
"""A long hold is judged in stretches of this length."""
_Reading = tuple[float, float, str]
"""Seconds, value and stamp."""


@dataclass(frozen=True)
class Point:
    position: LogPosition
    target: float
    gap: float
    allowed: float
    settings: Mapping[str, object]
    """The channel, and whatever else was chosen from a few values."""
    readings: int = 1

    @property
    def excess(self) -> float:
        return self.gap / self.allowed


@dataclass
class TargetPair:
    action: str
    parameter: str
    measured: str
    spec: ValueSpec
    points: Sample[Point] = field(default_factory=lambda: Sample(2000))

    @property
    def name(self) -> str:
        return self.action if self.parameter == "value" else f"{self.action}.{self.parameter}"

    def allowed(self, target: float) -> float:
        """The gap that is not worth a word."""
        if tolerance := getattr(self.spec, "tolerance", None):
            return float(tolerance)
        return max(self.spec.resolution or 0, 0.01 * abs(target))

    def add(
        self,
        position: LogPosition,
        target: float,
        actual: float,
        settings: Mapping[str, object],
        readings: int = 1,
    ) -> None:
        if allowed := self.allowed(target):
            self.points.add(Point(position, target, actual - target, allowed, settings, readings))

    def actual(self, record: ActionRecord) -> object:
        if self.measured.startswith("result."):
            return record.result.get(self.measured.removeprefix("result."))
        return record.readings[self.measured].value if self.measured in record.readings else None

    def add_outcome(
        self, record: ActionRecord, position: LogPosition, settings: Mapping[str, object]
    ) -> None:
        """For an action that has reached its target by the time that it ends."""
        target = record.args.get(self.parameter)
        actual = self.actual(record)
        if is_number(target) and is_number(actual):
            self.add(position, target, actual, settings)


def pairs(type_: HardwareType) -> Iterator[TargetPair]:
    for action in type_.actions.values():
        for name, parameter in action.parameters.items():
            spec = type_.properties[action.name] if action.is_set else parameter
            measured = spec.measured_by or (_only_measurement(type_, spec) if action.is_set else None)
            if spec.numeric and measured:
                yield TargetPair(action.name, name, measured, spec)


def _only_measurement(type_: HardwareType, target: ValueSpec) -> str | None:
    alike = {
        name: each for name, each in type_.properties.items() if each.numeric and each.unit == target.unit
    }
    if not target.unit or sorted(each.access for each in alike.values()) != ["get", "get_set"]:
        return None
    return next(name for name, each in alike.items() if each.access == "get")


def _switches(type_: HardwareType, pair: TargetPair) -> dict[str, object]:
    """The properties that turn a target's controller off, each with the value that does."""
    found: dict[str, object] = {
        name: False
        for name, each in type_.properties.items()
        if each.type == "boolean" and each.access == "get_set"
    }
    safe = type_.files.safety.e_stop.safe_state
    found |= {name: value for name, value in safe.items() if isinstance(value, bool | str)}
    channel = _numbers(pair.action)
    if channel and channel in map(_numbers, found):
        found = {name: off for name, off in found.items() if _numbers(name) in (channel, [])}
    about = {word[:4] for word in stems(f"{pair.action} {pair.measured} {pair.spec.description}")}
    own = {name: off for name, off in found.items() if about & {word[:4] for word in stems(name)}}
    return own or {name: off for name, off in found.items() if name in safe} or found


def _numbers(name: str) -> list[str]:
    return re.findall(r"\d+", name)


def _middle(seen: list[_Reading]) -> tuple[float, float]:
    return median(each[0] for each in seen), median(each[1] for each in seen)


class HeldTarget:
    """Follows one target that a device holds, such as a temperature, from each change to the next."""

    def __init__(self, type_: HardwareType, pair: TargetPair, speed: float) -> None:
        self.pair = pair
        self._speed = speed
        self._off = _switches(type_, pair)
        self._travels = bool(getattr(pair.spec, "settle_ms", None))
        self.inputs = {pair.action, *self._off}
        self._known: dict[str, object] = {}
        self._action_id: str | None = None
        self._settings: Mapping[str, object] = {}
        self._since_s = self._window_s = 0.0
        self._settled = False
        self._stretch_end: tuple[float, float] | None = None
        self._start: float | None = None
        self._last = (float("-inf"), 0.0)
        self._at_once = replace(pair, points=Sample(2000))
        self._arrived_at_once: Counter[bool] = Counter()
        self._last_target = math.nan
        self._seen: Sample[_Reading] = Sample(200)

    def learn(self, name: str, value: object, at_s: float, action_id: str | None) -> None:
        if self._known.get(name) != value:
            self._restart(at_s)
            self._known[name] = value
        if action_id and name == self.pair.action:
            self._action_id = action_id

    def choose(self, settings: Mapping[str, object], at_s: float) -> None:
        self._restart(at_s)
        self._settings = settings

    def interrupt(self, at_s: float) -> None:
        """The device may have been made safe, or switched off, without a word in the log."""
        self._restart(at_s)
        self._start, self._action_id = None, None
        self._known = dict(self._off)

    def measure(self, value: float, at_s: float, at: str) -> None:
        if at_s <= self._last[0]:
            return
        self._last = at_s, value
        if (at_s - self._window_s) * self._speed > _STRETCH_S:
            # Each stretch of a long hold is a point of its own, so that drift shows.
            self._close()
            self._window_s = at_s
        self._seen.add((at_s, value, at))

    def add_outcome(self, record: ActionRecord, position: LogPosition) -> None:
        target = record.args.get("value")
        after = self.pair.actual(record)
        if not (is_number(target) and is_number(after)) or self._target() is None:
            return
        self._at_once.add(position, target, after, self._settings)
        step, self._last_target = abs(target - self._last_target), target
        if step > 10 * self.pair.allowed(target):
            self._arrived_at_once[abs(after - target) < step / 3] += 1

    def finish(self) -> None:
        """A laser or a stage is at its target as the `set` ends. A heater has then hardly moved."""
        self._close()
        arrived, not_yet = self._arrived_at_once[True], self._arrived_at_once[False]
        if self._at_once.points.count and (self._travels or arrived >= 3 + 3 * not_yet):
            self.pair.points = self._at_once.points

    def _close(self) -> float | None:
        """Judge what has been seen since the last change. Gives the steady value, if there was one."""
        target, seen = self._target(), self._seen.items
        self._seen = Sample(200)
        if target is None or not seen:
            return None
        if self._window_s > self._since_s:
            steady = seen if self._settled or self._has_stopped(seen, target) else []
        else:
            steady = self._plateau(seen, target)
        self._settled, self._stretch_end = bool(steady), _middle(seen[-max(1, len(seen) // 4) :])
        if not steady:
            return None
        level = median(value for _, value, _ in steady)
        # With a switch that was never read, only an approach shows that the controller runs.
        if self._off.keys() <= self._known.keys() or self._approached(seen[0][1], level, target):
            self.pair.add(
                LogPosition(steady[-1][2], self._action_id), target, level, self._settings, len(steady)
            )
            return level
        return None

    def _restart(self, at_s: float) -> None:
        self._start = self._close()
        if (at_s - self._last[0]) * self._speed < 2:
            self._start = self._last[1]
        self._since_s = self._window_s = at_s
        self._settled, self._stretch_end = False, None

    def _has_stopped(self, seen: list[_Reading], target: float) -> bool:
        if self._stretch_end is None:
            return False
        (then_s, before), (now_s, level) = self._stretch_end, _middle(seen)
        moving = abs(level - before) / (now_s - then_s) * (now_s - self._since_s)
        return moving <= max(abs(level - target) / 2, self.pair.allowed(target))

    def _target(self) -> float | None:
        target = self._known.get(self.pair.action)
        off = any(self._known.get(name) == value for name, value in self._off.items())
        return target if is_number(target) and not off else None

    def _approached(self, first: float, level: float, target: float) -> bool:
        start = first if self._start is None else self._start
        return abs(level - target) <= max(abs(start - target) / 2, self.pair.allowed(target))

    def _plateau(self, seen: list[_Reading], target: float) -> list[_Reading]:
        """The readings of the hold's second half, if the value had arrived and stopped moving."""
        elapsed_s = seen[-1][0] - self._since_s
        tail = [each for each in seen if each[0] >= self._since_s + elapsed_s / 2]
        if len(tail) < 3 or tail[-1][0] - tail[0][0] < elapsed_s / 5:
            return []
        times, values = [each[0] - self._since_s for each in tail], [each[1] for each in tail]
        level = median(values)
        approached = self._approached(seen[0][1], level, target)
        if not approached and elapsed_s * self._speed < _STRETCH_S / 3:
            return []
        try:
            slope, base = linear_regression(times, values)
        except StatisticsError:
            return []
        noise = pstdev([value - base - slope * time for time, value in zip(times, values, strict=True)])
        moving = abs(slope) * elapsed_s
        # Far from the target, the start of a slow approach looks flat too, so it must be flatter there.
        still = abs(level - target) / (2 if approached else 20)
        return tail if moving <= max(still, self.pair.allowed(target), 4 * noise) else []
