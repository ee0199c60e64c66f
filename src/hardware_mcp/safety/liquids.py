"""The arithmetic of liquids. Volumes are decimal, so 0.3 less three times 0.1 is nothing."""

from decimal import Decimal
from operator import attrgetter

from hardware_mcp.model.inventory import Content, Well

SLACK_UL = Decimal("1e-6")
"""A picolitre: room for an amount that a caller worked out in floating point, such as a third."""
MAX_CONTENTS = 5000
"""The shares in one well: enough for a pool of 1,536 samples, each of three substances."""
MAX_IN_WASTE = 100
"""Past this, the smallest shares in a waste are booked as one without a name."""
_identity = attrgetter("substance", "lot", "unit", "sample", "role", "dilution", "columns", "stated")


def exact(amount: float) -> Decimal:
    return Decimal(str(amount))


def portion(substance: str | None, lot: str | None, volume_ul: float = 0, mass_mg: float = 0) -> Well:
    return Well(
        exact(volume_ul), (Content(substance, lot, volume_ul, mass_mg),) if volume_ul or mass_mg else ()
    )


def split(well: Well, volume_ul: Decimal) -> tuple[Well, Well]:
    """What is drawn and what is left. A well counts as mixed, and its solids as dissolved."""
    if not volume_ul:
        return Well(), well
    if well.volume_ul - volume_ul <= SLACK_UL:
        return well, Well()
    return scaled(well, volume_ul), scaled(well, well.volume_ul - volume_ul)


def poured(well: Well, added: Well) -> Well:
    """Shares that differ only in their amounts become one."""
    contents = list(well.contents)
    # Most shares of a large pool are passed over by their names alone.
    names = {each.sample or each.substance for each in added.contents}
    places = {_identity(c): at for at, c in enumerate(contents) if (c.sample or c.substance) in names}
    for each in added.contents:
        at = places.setdefault(_identity(each), len(contents))
        if at == len(contents):
            contents.append(each)
        else:
            old = contents[at]
            contents[at] = _sized(
                old, old.volume_ul + each.volume_ul, old.mass_mg + each.mass_mg, old.amount + each.amount
            )
    return Well(well.volume_ul + added.volume_ul, tuple(contents))


def discarded(waste: Well, added: Well) -> Well:
    """A waste keeps only what hazards ask about: its substances, and how much there is of each."""
    plain = (Content(c.substance, c.lot, c.volume_ul, c.mass_mg, c.amount, c.unit) for c in added.contents)
    after = poured(waste, Well(added.volume_ul, tuple(plain)))
    if len(after.contents) <= MAX_IN_WASTE:
        return after
    largest = sorted(after.contents, key=lambda each: -(each.volume_ul + each.mass_mg))
    rest = (Content(None, None, each.volume_ul, each.mass_mg) for each in largest[MAX_IN_WASTE - 1 :])
    return poured(Well(after.volume_ul, tuple(largest[: MAX_IN_WASTE - 1])), Well(contents=tuple(rest)))


def scaled(well: Well, volume_ul: Decimal) -> Well:
    """The same mixture in another volume. The well has some liquid."""
    part = float(volume_ul / well.volume_ul)
    contents = [_sized(c, c.volume_ul * part, c.mass_mg * part, c.amount * part) for c in well.contents]
    return Well(volume_ul, tuple(contents))


def _sized(c: Content, volume_ul: float, mass_mg: float, amount: float) -> Content:
    # `dataclasses.replace` takes three times as long, and this runs for every share of every transfer.
    return Content(
        c.substance,
        c.lot,
        volume_ul,
        mass_mg,
        amount,
        c.unit,
        c.sample,
        c.role,
        c.dilution,
        c.columns,
        c.stated,
    )
