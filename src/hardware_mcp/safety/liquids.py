"""The arithmetic of liquids. Volumes are decimal, so 0.3 less three times 0.1 is nothing."""

from collections.abc import Iterable
from decimal import Decimal

from hardware_mcp.model.inventory import Content, Well

SLACK_UL = Decimal("1e-6")
"""A picolitre: room for an amount that a caller worked out in floating point, such as a third."""
MAX_CONTENTS = 100
"""Past this, as in a waste, the smallest shares of a mixture are booked as one without a name."""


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
    return _share(well, volume_ul), _share(well, well.volume_ul - volume_ul)


def poured(well: Well, added: Well) -> Well:
    """A well that has no sample's name takes that of what comes in."""
    contents = _merged((*well.contents, *added.contents))
    if len(contents) > MAX_CONTENTS:
        contents.sort(key=lambda each: -(each.volume_ul + each.mass_mg))
        rest = (Content(None, None, each.volume_ul, each.mass_mg) for each in contents[MAX_CONTENTS - 1 :])
        contents = _merged((*contents[: MAX_CONTENTS - 1], *rest))
    return Well(well.volume_ul + added.volume_ul, tuple(contents), well.sample or added.sample)


def _share(well: Well, volume_ul: Decimal) -> Well:
    part = float(volume_ul / well.volume_ul)
    contents = (Content(c.substance, c.lot, c.volume_ul * part, c.mass_mg * part) for c in well.contents)
    return Well(volume_ul, tuple(contents), well.sample)


def _merged(contents: Iterable[Content]) -> list[Content]:
    merged: dict[tuple[str | None, str | None], Content] = {}
    for each in contents:
        name = each.substance, each.lot
        old = merged.get(name)
        merged[name] = (
            Content(*name, old.volume_ul + each.volume_ul, old.mass_mg + each.mass_mg) if old else each
        )
    return list(merged.values())
