"""What follows from the shares of a well: its role, concentrations, dilution and further columns."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from hardware_mcp.model.concentration import Concentration, scale_of
from hardware_mcp.model.inventory import Content, Role, Well


def role(well: Well) -> Role | None:
    """The one that all its samples have. A blank that is no sample counts as a diluent."""
    roles = {c.role for c in well.contents if c.sample or c.role not in (None, "blank")}
    if not roles and any(c.role for c in well.contents):
        return "blank"
    return roles.pop() if len(roles) == 1 else None


def solute(share: Content) -> str:
    """Whose concentration the share has."""
    return share.substance or share.sample or "unnamed"


@dataclass
class _Total:
    name: str
    unit: str
    factor: float
    amount: float = 0


def concentrations(well: Well) -> dict[str, Concentration]:
    """A substance that is there in units which do not convert has an entry for each, named with its unit."""
    totals: dict[tuple[str, str], _Total] = {}
    unmeasured = set()
    for share in well.contents if well.volume_ul else ():
        name = solute(share)
        if share.unit and (scale := scale_of(share.unit)):
            total = totals.setdefault((name.casefold(), scale.kind), _Total(name, share.unit, scale.factor))
            total.amount += share.amount * scale.factor / total.factor
        elif (share.substance or share.sample) and (share.volume_ul or share.mass_mg):
            unmeasured.add(name.casefold())
    kinds = Counter(name for name, _ in totals)
    return {
        total.name if kinds[name] == 1 else f"{total.name} ({total.unit})": Concentration(
            value=None if name in unmeasured else rounded(total.amount / float(well.volume_ul)),
            unit=total.unit,
        )
        for (name, _), total in totals.items()
    }


def dilution(well: Well) -> float | None:
    """How many times its one sample has been diluted. Without a sample, what was loaded with a dilution."""
    shares = [c for c in well.contents if c.sample] or [c for c in well.contents if c.dilution]
    if len({(c.sample or solute(c)).casefold() for c in shares}) != 1:
        return None
    if any(c.volume_ul and not c.dilution for c in shares):
        return None
    undiluted_ul = sum(c.volume_ul / c.dilution for c in shares if c.dilution)
    return rounded(float(well.volume_ul) / undiluted_ul) if undiluted_ul else None


def columns(well: Well) -> dict[str, str]:
    """Those on which all its samples agree, and those that only its reagents have, if they agree."""
    of_samples, of_reagents = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    carriers = defaultdict[str, set[str]](set)
    for share in well.contents:
        for heading, value in share.columns:
            (of_samples if share.sample else of_reagents)[heading].add(value)
            carriers[heading].update([share.sample.casefold()] if share.sample else ())
    count = len(well.samples) if of_samples else 0
    return {
        heading: next(iter(values))
        for heading, values in (of_reagents | of_samples).items()
        if len(values) == 1 and len(carriers[heading]) in (0, count)
    }


def rounded(amount: float) -> float:
    """Without the last digits, which floating point has made up."""
    return float(f"{amount:.9g}")
