"""What a person says that a well holds, as the shares of a well: a new mixture, or a corrected one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from hardware_mcp.model.composition import without_blanks
from hardware_mcp.model.errors import invalid, quoted, suggest
from hardware_mcp.model.inventory import Content, Role, Well
from hardware_mcp.safety.liquids import SLACK_UL, exact, poured, scaled

Shares = list[Content]


@dataclass(frozen=True)
class Filling:
    """One thing that a well holds. Several for one well make a mixture. None is what was not said."""

    well: str | None = None
    volume_ul: float | None = None
    mass_mg: float | None = None
    substance: str | None = None
    solvent: str | None = None
    lot: str | None = None
    """An empty lot or role clears the one that is booked."""
    sample: str | None = None
    role: Role | Literal[""] | None = None
    concentration: tuple[float, str] | None = None
    """In its own volume or, if it has none, in the whole well."""
    dilution: float | None = None
    columns: tuple[tuple[str, str], ...] = ()
    origin: str = ""
    """Where it was written, for messages."""

    @property
    def says_nothing(self) -> bool:
        """Apart from amounts of zero."""
        rest = replace(self, well=None, origin="", volume_ul=None, mass_mg=None)
        return rest == Filling() and not (self.volume_ul or self.mass_mg)


def mixture(fillings: Sequence[Filling]) -> Well:
    fillings = [replace(each, lot=each.lot or None, role=each.role or None) for each in fillings]
    fillings = _with_shared_labels([each for each in fillings if not each.says_nothing])
    volume_ul = sum((exact(each.volume_ul or 0) for each in fillings), exact(0))
    shares = tuple(share for each in fillings for share in _shares(each, float(volume_ul)))
    return poured(Well(), Well(volume_ul, shares))


def _with_shared_labels(fillings: list[Filling]) -> list[Filling]:
    """In a well of one sample, its name, role and dilution need stand on only one line."""
    named = [each for each in fillings if each.sample]
    if len(fillings) < 2 or len({each.sample.casefold() for each in named if each.sample}) > 1:
        return fillings
    if named and all(each.volume_ul is None and not each.mass_mg for each in named):
        fillings = [replace(each, sample=named[0].sample) for each in fillings]
    roles = {each.role for each in fillings if each.role}
    if len(roles) > 1:
        raise invalid(f"The well is given several roles: {', '.join(sorted(roles))}.", "Give it one.")
    role = next(iter(roles), None)
    dilution = next((each.dilution for each in fillings if each.sample and each.dilution), None)
    return [
        replace(each, role=role, dilution=each.dilution or (dilution if each.sample else None))
        for each in fillings
    ]


def _shares(filling: Filling, well_ul: float) -> Shares:
    volume_ul = filling.volume_ul or 0
    if filling.volume_ul == 0 and not (filling.mass_mg or filling.sample or filling.concentration):
        return []
    share = Content(
        filling.substance,
        filling.lot,
        volume_ul,
        filling.mass_mg or 0,
        sample=filling.sample,
        role=filling.role or None,
        dilution=filling.dilution or (1.0 if filling.sample else None),
        columns=filling.columns,
    )
    if filling.concentration:
        value, unit = filling.concentration
        # None of a stock, as at the end of a series of doses, is no stock without a volume.
        left_out = filling.volume_ul == 0 and well_ul
        share = _at(share, (0 if left_out else value, unit), volume_ul or well_ul)
    return _dissolved(share, filling.solvent) if filling.solvent else [share]


def _dissolved(share: Content, solvent: str) -> Shares:
    """The solvent takes the volume. What is dissolved has a share without one, by which both are known."""
    liquid = replace(share, substance=solvent)
    if share.substance or share.unit:
        pure = replace(liquid, lot=None, mass_mg=0, amount=0, unit=None, stated=None)
        return [pure, replace(share, volume_ul=0)]
    return [liquid, Content(None, sample=share.sample, role=share.role)] if share.sample else [liquid]


def _liquids(shares: Shares) -> Shares:
    """While no volume is known, it is the first share that is no solid."""
    return [each for each in shares if each.volume_ul] or [each for each in shares if not each.mass_mg][:1]


def _solutes(shares: Shares) -> Shares:
    """All but the solvents, which are the liquids without a concentration, if anything is dissolved."""
    liquids = set(_liquids(shares))
    return shares if liquids >= {*shares} else [each for each in shares if each.unit or each not in liquids]


def _at(share: Content, concentration: tuple[float, str], volume_ul: float) -> Content:
    value, unit = concentration
    return replace(share, amount=value * volume_ul, unit=unit, stated=None if volume_ul else value)


def corrected(well: Well, filling: Filling) -> Well | None:
    """The well with only what the filling says changed. None if the filling takes the place of it all."""
    if not well.contents or filling.says_nothing or _replaces(well, filling):
        return None
    if filling.volume_ul is not None and _differs(well, filling.volume_ul):
        well = _with_volume(well, filling.volume_ul)
    shares = list(well.contents)
    for correct in (_substance, _solvent, _mass, _lot):
        shares = correct(shares, filling)
    for label in (_sample, _concentration, _dilution, _role_and_columns):
        shares = label(Well(well.volume_ul, tuple(shares)), filling)
    return poured(Well(), Well(well.volume_ul, tuple(shares)))


def _differs(well: Well, volume_ul: float) -> bool:
    return abs(exact(volume_ul) - well.volume_ul) > SLACK_UL


def _replaces(well: Well, filling: Filling) -> bool:
    """A substance with a volume does, unless both are as booked and so only point at what is corrected."""
    if filling.volume_ul == 0 and well.volume_ul and not filling.mass_mg:
        return True
    if not (filling.substance and filling.volume_ul):
        return False
    if _differs(well, filling.volume_ul):
        return True
    there = any(_is(each, filling.substance) for each in well.contents)
    more = not replace(filling, substance=None, volume_ul=None).says_nothing
    return not (filling.mass_mg or (there and more))


def _is(share: Content, substance: str | None) -> bool:
    return (share.substance or "").casefold() == (substance or "").casefold()


def _with_volume(well: Well, volume_ul: float) -> Well:
    if not volume_ul:
        solids = [replace(each, volume_ul=0, amount=0, unit=None) for each in well.contents if each.mass_mg]
        return Well(contents=tuple(solids or [Content(None)]))
    if well.volume_ul:
        return scaled(well, exact(volume_ul))
    shares = [
        _at(each, (each.stated, each.unit), volume_ul) if each.unit and each.stated is not None else each
        for each in well.contents
    ]
    # What was booked without any amount is the liquid.
    at = next((at for at, each in enumerate(shares) if not each.mass_mg), len(shares))
    liquid = shares[at] if shares[at:] else Content(None)
    shares[at : at + 1] = [replace(liquid, volume_ul=volume_ul)]
    return Well(exact(volume_ul), tuple(shares))


def _meant(shares: Shares, filling: Filling, what: str, *likely: Shares) -> Shares:
    """Those of the substance that is named, or else the first of `likely` that has any, if it is one."""
    if filling.substance:
        return [each for each in shares if _is(each, filling.substance)]
    found = next(filter(None, likely), shares)
    if not all(_is(each, found[0].substance) for each in found):
        hint = f"Name it as the substance. {suggest('', {each.substance or 'unnamed' for each in found})}"
        raise invalid(f"The well holds several substances, and it is not clear whose {what} this is.", hint)
    return found


def _changed(shares: Shares, which: Shares, change: Callable[[Content], Content]) -> Shares:
    chosen = set(which)
    return [change(each) if each in chosen else each for each in shares]


def _added(shares: Shares, substance: str | None) -> Shares:
    """A further substance, which belongs to the well's sample if it has just one."""
    sample = Well(contents=tuple(shares)).sample
    like = next((each for each in shares if sample and each.sample), Content(None))
    return [*shares, Content(substance, sample=like.sample, role=like.role)]


def _substance(shares: Shares, filling: Filling) -> Shares:
    """A name that the well does not have is that of its solid, of a further solute, or of all of it."""
    if not filling.substance or any(_is(each, filling.substance) for each in shares):
        return shares
    solids = [each for each in shares if each.mass_mg]
    if (filling.mass_mg and not solids) or (filling.concentration and not filling.mass_mg):
        return _added(shares, filling.substance)
    solutes = _solutes(shares)
    misnamed = solids if filling.mass_mg else shares if any(each.substance for each in solutes) else solutes
    if not all(_is(each, misnamed[0].substance) for each in misnamed):
        hint = "Name one that it holds, or give a substance with its volume to replace them all."
        raise invalid(f"The well holds several substances, and none is {quoted(filling.substance)}.", hint)
    return _changed(shares, misnamed, lambda each: replace(each, substance=filling.substance))


def _solvent(shares: Shares, filling: Filling) -> Shares:
    """It takes the place of the one that is booked or, with none, the volume of what is dissolved."""
    solvent, solutes = filling.solvent, set(_solutes(shares))
    if not solvent:
        return shares
    old = [
        each
        for each in shares
        if each not in solutes and not (filling.substance and _is(each, filling.substance))
    ]
    liquids = old or _liquids(shares)
    if not liquids:
        return _added(shares, solvent)
    if not all(_is(each, liquids[0].substance) for each in liquids):
        hint = "Load the well anew, with a line for each."
        raise invalid("The well holds several liquids, and it is not clear which is the solvent.", hint)
    first = liquids[0]
    if old or _is(first, solvent):
        return _changed(shares, liquids, lambda each: replace(each, substance=solvent))
    if first.substance and not (first.sample or first.unit or filling.substance or filling.concentration):
        hint = f"If it is dissolved, name it as the substance too. If not, give {solvent} as the substance."
        raise invalid(
            f"It is not clear whether {quoted(first.substance)} is a solvent or is dissolved.", hint
        )
    chosen = set(liquids)
    return [new for each in shares for new in (_dissolved(each, solvent) if each in chosen else [each])]


def _mass(shares: Shares, filling: Filling) -> Shares:
    mass_mg = filling.mass_mg
    if mass_mg is None or not (mass_mg or filling.substance):
        return shares
    if not (filling.substance or any(each.mass_mg for each in shares)):
        shares = _added(shares, None)
        return [*shares[:-1], replace(shares[-1], mass_mg=mass_mg)]
    meant = _meant(shares, filling, "mass", [each for each in shares if each.mass_mg])
    total = sum(each.mass_mg for each in meant)
    if not mass_mg:
        solids = {each for each in meant if each.mass_mg and not (each.volume_ul or each.sample)}
        shares = [each for each in shares if each not in solids]
    return _changed(
        shares,
        meant,
        lambda c: replace(c, mass_mg=mass_mg * (c.mass_mg / total if total else 1 / len(meant))),
    )


def _lot(shares: Shares, filling: Filling) -> Shares:
    if filling.lot is None:
        return shares
    solids = [each for each in shares if each.mass_mg and filling.mass_mg]
    named = [each for each in shares if each.substance]
    dissolved = [each for each in _solutes(shares) if each.substance]
    meant = _meant(shares, filling, "lot", solids, [each for each in shares if each.lot], dissolved, named)
    return _changed(shares, meant, lambda each: replace(each, lot=filling.lot or None))


def _of_the_sample(well: Well, what: str) -> Shares:
    if len(well.samples) > 1:
        hint = "Give a substance with its volume to replace all that it holds."
        raise invalid(f"The well is a pool of {len(well.samples)} samples, so it has no one {what}.", hint)
    return [each for each in well.contents if each.sample] or list(well.contents)


def _sample(well: Well, filling: Filling) -> Shares:
    def named(share: Content) -> Content:
        dilution = share.dilution if share.sample else share.dilution or 1.0
        return replace(share, sample=filling.sample, dilution=dilution)

    return _changed(list(well.contents), _of_the_sample(well, "name") if filling.sample else [], named)


def _concentration(well: Well, filling: Filling) -> Shares:
    """That in the whole well."""
    shares, concentration = list(well.contents), filling.concentration
    if concentration is None:
        return shares
    measured, solutes = [each for each in shares if each.unit], _solutes(shares)
    sampled = [each for each in shares if each.sample]
    dissolved = [each for each in solutes if not each.mass_mg and (each.sample or not sampled)]
    meant = _meant(shares, filling, "concentration", measured, dissolved, sampled)
    if not meant[0].substance:
        _of_the_sample(well, "concentration")
    total = sum(each.volume_ul for each in meant)

    def measure(share: Content) -> Content:
        part = share.volume_ul / total if total else 1 / len(meant)
        return _at(share, (concentration[0] * part, concentration[1]), float(well.volume_ul))

    return _changed(shares, meant, measure)


def _dilution(well: Well, filling: Filling) -> Shares:
    """That of the whole well."""
    if filling.dilution is None:
        return list(well.contents)
    meant = _of_the_sample(replace(well, contents=without_blanks(well)), "dilution")
    part = sum(each.volume_ul for each in meant) / float(well.volume_ul) if well.volume_ul else 1
    if not part:
        raise invalid("The well's sample is booked without a volume, so it has no dilution.", "Load it anew.")
    dilution = filling.dilution * part
    return _changed(list(well.contents), meant, lambda each: replace(each, dilution=dilution))


def _role_and_columns(well: Well, filling: Filling) -> Shares:
    def labelled(share: Content) -> Content:
        columns = dict(share.columns) | dict(filling.columns)
        role = share.role if filling.role is None else filling.role or None
        return replace(share, role=role, columns=tuple(columns.items()))

    shares = list(well.contents)
    return _changed(shares, [each for each in shares if each.sample or each.role] or shares, labelled)
