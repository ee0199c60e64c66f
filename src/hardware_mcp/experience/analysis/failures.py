"""Errors that recur, what came before them, and the step that put them right."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, field

from hardware_mcp.experience.analysis.finding import Finding, LogPosition, in_words
from hardware_mcp.experience.analysis.stats import Sample, chance_of_count, chance_of_overlap, is_number
from hardware_mcp.experience.results import FindingKind
from hardware_mcp.model.actions import ActionRecord, ActionStatus

# The other refusals are about who asked and when, and say nothing about the instrument.
_DEVICE_REFUSALS = (
    "invalid_argument",
    "limit_exceeded",
    "device_offline",
    "precondition_failed",
    "interlock_open",
)
_SENT = (ActionStatus.SUCCEEDED, ActionStatus.FAILED, ActionStatus.UNKNOWN)
_BACKGROUND_RATE = 0.02
_CHANCE = 0.001
_MAX_ERRORS = 32
_IDLE_S = 3600

Error = tuple[str, ...]
"""The error's code, then the instrument's own."""


@dataclass(frozen=True)
class Attempt:
    position: LogPosition
    error: Error
    steps: frozenset[str]
    """What else was done since this action was last tried."""
    previous: str | None
    idle: bool
    values: Mapping[str, object]
    """Its arguments, and the readings taken just before."""


@dataclass
class _Failure:
    action: str
    error: Error
    message: str = ""
    hint: str = ""
    count: int = 0
    onsets: Sample[Attempt] = field(default_factory=lambda: Sample(300))
    """The first failure of each unbroken series: an agent's retries are no further evidence."""
    retries: Sample[Attempt] = field(default_factory=lambda: Sample(300))
    recoveries: Sample[Attempt] = field(default_factory=lambda: Sample(300))


@dataclass
class _Action:
    count: int = 0
    steps: set[str] = field(default_factory=set)
    recent: deque[Error] = field(default_factory=lambda: deque(maxlen=50))
    ordinary: Sample[Attempt] = field(default_factory=lambda: Sample(1000))
    failures: dict[Error, _Failure] = field(default_factory=dict)


@dataclass(frozen=True)
class _Association:
    """Something that marks `hits` of the cases, and `other_hits` of the rest."""

    chance: float
    what: str
    hits: int
    cases: int
    other_hits: int
    others: int


class Failures:
    def __init__(self) -> None:
        self._actions: dict[str, _Action] = {}
        self._previous: str | None = None
        self._last_s = float("inf")

    def step(self, name: str, action: str = "") -> None:
        self._previous = name
        for other, history in self._actions.items():
            if other != action and len(history.steps) < 100:
                history.steps.add(name)

    def add(
        self, record: ActionRecord, position: LogPosition, at_s: float, values: Mapping[str, object]
    ) -> None:
        name, status = record.action, record.status
        code = record.error.code if record.error else str(status)
        if not (status in _SENT or (status is ActionStatus.REFUSED and code in _DEVICE_REFUSALS)):
            return
        own = record.result.get("device_codes", ())
        error = () if status is ActionStatus.SUCCEEDED else (code, *(str(each)[:40] for each in own[:3]))
        history = self._actions.get(name) or self._actions.setdefault(name, _Action())
        idle, self._last_s = at_s - self._last_s > _IDLE_S, at_s
        attempt = Attempt(position, error, frozenset(history.steps), self._previous, idle, values)
        before = history.recent[-1] if history.recent else ()
        history.count += 1
        history.recent.append(error)
        history.steps.clear()
        if not error:
            ended = history.failures.get(before)
            (ended.recoveries if ended else history.ordinary).add(attempt)
        elif error in history.failures or len(history.failures) < _MAX_ERRORS:
            failure = history.failures.get(error) or history.failures.setdefault(error, _Failure(name, error))
            failure.count += 1
            if record.error:
                failure.message, failure.hint = record.error.message[:300], record.error.hint[:300]
            (failure.retries if before == error else failure.onsets).add(attempt)

    def findings(self) -> Iterator[Finding]:
        for history in self._actions.values():
            for failure in history.failures.values():
                if failure.count >= 3:
                    yield from _findings(failure, history)


def _findings(failure: _Failure, history: _Action) -> Iterator[Finding]:
    overall = chance_of_count(failure.count, history.count, _BACKGROUND_RATE)
    lately = chance_of_count(history.recent.count(failure.error), len(history.recent), 2 * _BACKGROUND_RATE)
    frequent = min(overall, lately) < _CHANCE
    # Once an error is known to be no accident, its cause and remedy need less evidence.
    chance = 0.05 if frequent else _CHANCE
    cause = _cause(failure.onsets.items, history.ordinary.items or failure.recoveries.items, chance)
    remedy = _remedy(failure, history, chance, frequent)
    if frequent or cause:
        yield _recurring(failure, history.count, cause, remedy)
    if remedy:
        yield _fix(failure, remedy)


def _marks(attempt: Attempt, cuts: Mapping[str, Sequence[float]]) -> Iterator[str]:
    yield from (f"some time after {step}" for step in attempt.steps)
    if attempt.previous:
        yield f"straight after {attempt.previous}"
    if attempt.idle:
        yield "after more than an hour's rest"
    for name, value in attempt.values.items():
        if is_number(value):
            for cut in cuts.get(name, ()):
                yield f"with {name} {'at least' if value >= cut else 'below'} {in_words(cut)}"
        if isinstance(value, bool | int | str):
            yield f"with {name} = {in_words(value)}"


def _numbers(attempts: Sequence[Attempt], name: str) -> Iterator[float]:
    return filter(is_number, (each.values.get(name) for each in attempts))


def _cause(cases: Sequence[Attempt], others: Sequence[Attempt], chance: float) -> _Association | None:
    cuts: dict[str, list[float]] = {}
    for name in {name for attempt in cases for name in attempt.values}:
        seen = sorted(_numbers(cases, name))
        above = [value for value in _numbers(others, name) if seen and value > seen[-1]]
        cuts[name] = sorted({*seen[:: max(1, len(seen) // 6)], *sorted(above)[:1]})
    marks = [[set(_marks(each, cuts)) for each in group] for group in (cases, others)]
    return _strongest(marks[0], marks[1], chance, share=0.5)


def _remedy(failure: _Failure, history: _Action, chance: float, frequent: bool) -> _Association | None:
    recoveries = [each.steps for each in failure.recoveries.items]
    in_vain = [each.steps for each in failure.retries.items]
    usual = [each.steps for each in (*history.ordinary.items, *failure.onsets.items)]
    if association := _strongest(recoveries, in_vain + usual, chance, share=0.7):
        return association
    # Too few cases to count on, yet one step alone stands before every recovery and no failed retry.
    only = frozenset.intersection(*recoveries).difference(*in_vain) if frequent and recoveries else ()
    if len(only) == 1 and len(recoveries) + len(in_vain) >= 3:
        return _strongest([frozenset(only)] * len(recoveries), in_vain + usual, 1.0, share=0.7)
    return None


def _strongest(
    cases: Sequence[Set[str]], others: Sequence[Set[str]], chance: float, share: float
) -> _Association | None:
    """The mark that best tells the cases from the others, allowing for how many marks were tried."""
    hits, other_hits = (Counter(mark for marks in group for mark in marks) for group in (cases, others))
    associations = [
        _Association(chance_of_overlap(*counts), mark, *counts)
        for mark, count in hits.items()
        if count >= share * len(cases) and count * len(others) >= 2 * other_hits[mark] * len(cases)
        for counts in [(count, len(cases), other_hits[mark], len(others))]
    ]
    best = min(
        associations,
        key=lambda association: (association.chance, association.what.startswith("some"), association.what),
        default=None,
    )
    return best if best and best.chance * len(hits) <= chance else None


def _named(error: Error) -> str:
    return error[0] + (f" ({', '.join(error[1:])})" if error[1:] else "")


def _recurring(
    failure: _Failure, attempts: int, cause: _Association | None, remedy: _Association | None
) -> Finding:
    name, error = failure.action, failure.error
    compared = "No earlier action, argument or reading set the failures apart from the successes."
    if cause:
        compared = (
            f"{cause.hits} of {cause.cases} series of failures began {cause.what}, "
            f"against {cause.other_hits} of {cause.others} successes."
        )
    advice = f"Do {remedy.what}, then try {name} again." if remedy else failure.hint
    return Finding(
        FindingKind.RECURRING_ERROR,
        name,
        {"code": error[0], "device_codes": list(error[1:]), "count": failure.count, "attempts": attempts}
        | {"before": cause and {name: value for name, value in asdict(cause).items() if name != "chance"}},
        [each.position for each in (*failure.onsets.items, *failure.retries.items)],
        title=f"{name} keeps ending in {_named(error)}",
        phenomenon=f"{name} ended in {_named(error)} {failure.count} times in {attempts}. {failure.message}",
        investigation=compared,
        conclusion=f"It tends to happen {cause.what}." if cause else "It recurs; the log does not show why.",
        recommendation=advice or f"Have the instrument checked before you rely on {name}.",
        codes=error,
    )


def _fix(failure: _Failure, remedy: _Association) -> Finding:
    name, error = failure.action, failure.error
    in_vain = sum(remedy.what not in each.steps for each in failure.retries.items)
    return Finding(
        FindingKind.FIX,
        name,
        {"code": error[0], "device_codes": list(error[1:]), "count": failure.count, "step": remedy.what}
        | {
            "recoveries": remedy.cases,
            "recoveries_after_step": remedy.hits,
            "failed_retries_without": in_vain,
        },
        [each.position for each in failure.recoveries.items if remedy.what in each.steps],
        title=f"{remedy.what} clears {_named(error)} in {name}",
        phenomenon=f"{name} ended in {_named(error)} {failure.count} times. {failure.message}",
        investigation=(
            f"{remedy.what} came before {remedy.hits} of {remedy.cases} recoveries, and before "
            f"{remedy.other_hits} of {remedy.others} other attempts. {in_vain} retries without it failed."
        ),
        conclusion=f"{remedy.what} is the step that puts it right.",
        recommendation=f"When {name} ends in {_named(error)}, do {remedy.what} before you try again.",
        codes=error,
    )
