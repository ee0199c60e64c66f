"""Compares a request with the plan that a model made of it. No model takes part."""

import math
import unicodedata
from collections import Counter, defaultdict

from hardware_mcp.assistant import cues
from hardware_mcp.assistant.plan_facts import PlanFacts, Value, facts_of
from hardware_mcp.assistant.prompt import Briefing
from hardware_mcp.assistant.quantities import Quantity, quantities
from hardware_mcp.assistant.records import PlanComparison
from hardware_mcp.assistant.substances import stands_in, substances, without_names
from hardware_mcp.plans.report import PlanCheck
from hardware_mcp.safety.chemistry import plain_name


def compare(request: str, plan: object, check: PlanCheck, briefing: Briefing) -> PlanComparison:
    """`plan` is valid, and `check` is its report."""
    facts, found = facts_of(plan, briefing.units), PlanComparison()
    names = {*briefing.substances, *facts.substances}
    text = without_names(unicodedata.normalize("NFKC", request), names)
    unrequested = [each for each in facts.values if not (each.default or _is_named(each, request))]
    requested = quantities(text)
    for quantity in requested:
        matched = _match(text, quantity, facts, found)
        unrequested = [each for each in unrequested if each not in matched]
    for words, unit, question in cues.vague(text):
        if filled := [each for each in unrequested if each.unit == unit]:
            found.assumptions.append(f"“{words}” is taken as {_listed(filled)}.")
            unrequested = [each for each in unrequested if each not in filled]
        elif not any(each.measures(unit) for each in requested):
            found.questions.append(question)
    places = defaultdict(list)
    for each in unrequested:
        places[each.step, each.key].append(each)
    found.differences += [f"The model chose {_listed(each)}; you did not say so." for each in places.values()]
    found.differences += _substances(request, facts, check, names) + _operations(request, facts)
    calibrated = any(each.key == "standards_mg_ml" for each in facts.values)
    if "inject" in facts.operations and not calibrated and cues.CONCENTRATION.search(request):
        found.questions.append("Which standards, in mg/mL? Without any, the run gives no concentration.")
    return found


def _is_named(value: Value, request: str) -> bool:
    return isinstance(value.value, str) and stands_in(value.value, request)


def _listed(values: list[Value]) -> str:
    first = values[0]
    if all((each.step, each.key) == (first.step, first.key) for each in values):
        amounts = ", ".join(each.amount for each in values)
        return f"{first.key} {amounts} in step {first.step} ({first.operation})"
    return " and ".join(map(str, values))


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-9)


def _match(text: str, quantity: Quantity, facts: PlanFacts, found: PlanComparison) -> list[Value]:
    """The plan's values that this quantity accounts for. What becomes of it is noted in `found`."""
    words = text[quantity.start : quantity.end]
    numbers = [(each, each.value) for each in facts.values if not isinstance(each.value, str)]
    points = {unit: quantity.within(unit) for unit in {each.unit for each, _ in numbers}}
    alike = [(each, value) for each, value in numbers if points[each.unit]]
    alike = [pair for pair in alike if cues.may_mean(text, quantity, pair[0].operation, pair[0].key)]
    wanted = range(len(quantity.within(None)))
    hits = [[v for v, number in alike if _same(number, points[v.unit][n])] for n in wanted]
    matched = [each for hit in hits for each in hit]
    if quantity.up_to is not None and not quantity.step:
        inside = [v for v, n in alike if min(points[v.unit]) <= n <= max(points[v.unit])]
        # Temperatures are swept from end to end; of any other range, one value is chosen.
        if all(hits) or (inside and not quantity.measures("degC")):
            found.assumptions.append(f"“{words}” is taken as {_listed(inside)}.")
            return inside
    if not all(hits):
        instead = [each for each, _ in alike if quantity.unit and not (each.default and each.value == 0)]
        has = f"the plan has {_listed(instead)}" if instead else "the plan has no such value"
        found.differences.append(f"You asked for “{words}”, but {has}.")
    elif hedged := cues.hedged(text, quantity):
        found.assumptions.append(f"“{hedged}” is taken as exactly {_listed(matched)}.")
    return matched


def _substances(request: str, facts: PlanFacts, check: PlanCheck, names: set[str]) -> list[str]:
    consumed = [*(check.consumption.liquids_ul or ()), *(check.consumption.solids_mg or ())]
    used = {plain_name(each) for each in facts.substances}
    drawn = used | {plain_name(each) for each in consumed}
    named = {each.name: each for each in substances(request, names)}
    lines = [
        f"You {'ruled out' if each.excluded else 'named'} “{each.text}”, "
        f"but the plan {'uses it' if each.excluded else 'does not use it'}."
        for name, each in named.items()
        if (name in drawn) == each.excluded
    ]
    return lines + [f"The plan uses {name}, which you did not name." for name in sorted(used - set(named))]


def _operations(request: str, facts: PlanFacts) -> list[str]:
    lines = []
    plain = "set" in facts.operations or "invoke" in facts.operations
    for name, cue in cues.OPERATIONS.items():
        words, count = cue.search(request), facts.operations.count(name)
        stirred = name == "shake" and any(each.key == "speed_rpm" for each in facts.values)
        if words and not (count or plain or stirred):
            lines.append(f"You said “{words[0]}”, but the plan has no step {name}.")
        elif count and not words and name not in cues.IMPLIED:
            lines.append(f"The plan has a step {name}, which you did not ask for.")
    steps = {number: [name] for number, name in enumerate(facts.operations, 1)}
    for each in facts.values:
        steps[each.step].append(f"{each.key} {each.amount}")
    alike = Counter(map(tuple, steps.values()))
    lines += [f"The plan has the same {step[0]} {count} times." for step, count in alike.items() if count > 1]
    if (words := cues.SEALED.search(request)) and "prepare_vials" in facts.operations and not facts.sealed:
        lines.append(f"You said “{words[0]}”, but the plan does not ask for sealed vials.")
    elif facts.sealed and not words:
        lines.append("The model chose sealed vials; you did not say so.")
    return lines
