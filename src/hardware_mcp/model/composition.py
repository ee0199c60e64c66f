"""What follows from the shares of a well: its role, concentrations, dilution and further columns."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from hardware_mcp.model.concentration import Concentration, scale_of
from hardware_mcp.model.inventory import Content, Mixture, Role, Share, Well, WellLabel

SHOWN_CONTENTS = 10


def label(well: Well) -> WellLabel:
    return WellLabel(
        sample=well.sample,
        samples=well.samples,
        role=role(well),
        concentrations=concentrations(well),
        dilution=dilution(well),
        columns=columns(well) or None,
    )


def described(well: Well) -> Mixture:
    about = label(well)
    shares = (c for c in well.contents if not c.is_label)
    largest = sorted(shares, key=lambda share: -rounded(share.volume_ul + share.mass_mg))
    contents = [
        Share(
            substance=share.substance,
            lot=share.lot,
            volume_ul=rounded(share.volume_ul),
            mass_mg=rounded(share.mass_mg),
            sample=None if about.sample else share.sample,
        )
        for share in largest[:SHOWN_CONTENTS]
    ]
    more = len(largest[SHOWN_CONTENTS:]) or None
    return Mixture(**dict(about), volume_ul=float(well.volume_ul), contents=contents, more_contents=more)


def role(well: Well) -> Role | None:
    """The one on which its shares agree, if they have one. A sample in a blank is no blank."""
    roles = {c.role for c in without_blanks(well) if c.role}
    return roles.pop() if len(roles) == 1 else None


def without_blanks(well: Well) -> tuple[Content, ...]:
    """Beside a sample or another role, a blank is only a diluent, even if it has a name."""
    others = tuple(c for c in well.contents if c.role != "blank")
    return others if any(c.sample or c.role for c in others) else well.contents


def solute(share: Content) -> str:
    """Whose concentration the share has."""
    return share.substance or share.sample or "unnamed"


@dataclass
class _Total:
    name: str
    unit: str
    factor: float
    value: float = 0


def concentrations(well: Well) -> dict[str, Concentration]:
    """A substance that is there in units which do not convert has an entry for each, named with its unit."""
    totals: dict[tuple[str, str], _Total] = {}
    unmeasured = set()
    volume_ul = float(well.volume_ul)
    for share in well.contents:
        name = solute(share)
        if share.unit and (scale := scale_of(share.unit)):
            total = totals.setdefault((name.casefold(), scale.kind), _Total(name, share.unit, scale.factor))
            value = share.amount / volume_ul if volume_ul else share.stated or 0
            total.value += value * scale.factor / total.factor
            # Liquid has been added to a volume that nobody knows.
            if volume_ul and share.stated is not None:
                unmeasured.add(name.casefold())
        elif (share.substance or share.sample) and (share.volume_ul or share.mass_mg):
            unmeasured.add(name.casefold())
    kinds = Counter(name for name, _ in totals)
    return {
        total.name if kinds[name] == 1 else f"{total.name} ({total.unit})": Concentration(
            value=None if name in unmeasured else rounded(total.value),
            unit=total.unit,
        )
        for (name, _), total in totals.items()
    }


def dilution(well: Well) -> float | None:
    """How many times its one sample has been diluted. Without a sample, what was loaded with a dilution."""
    diluted = without_blanks(well)
    shares = [c for c in diluted if c.sample] or [c for c in diluted if c.dilution]
    if len({(c.sample or solute(c)).casefold() for c in shares}) != 1:
        return None
    if not well.volume_ul:
        return None if any(c.mass_mg for c in shares) else shares[0].dilution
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
