"""Which wells the channels of a pipette come down in."""

from hardware_mcp.model.labware import Kind, name_at, position

PITCH_MM = 9.0
COLUMN, HEAD = 8, 96
"""The channels in one column, and in a head of twelve columns."""
_TOLERANCE_MM = 0.1
_TIP_MM = 2.0


def spacing(kind: Kind) -> tuple[int | None, int | None]:
    """How many rows, and how many columns, lie between neighbouring channels.

    It is 0 where all go into one well, as in a trough, and None where they do not fit the wells.
    """
    if kind.form == "waste":
        return 0, 0
    if shape := kind.geometry:
        return (
            _spacing(kind.rows, shape.row_pitch_mm, shape.well_width_mm, COLUMN),
            _spacing(kind.columns, shape.column_pitch_mm, shape.well_length_mm, HEAD // COLUMN),
        )
    # Without a geometry, only what has the wells of a standard plate is taken to have its pitch.
    if kind.form not in ("plate", "reservoir", "tip_rack"):
        return None, None
    trough = 0 if kind.form == "reservoir" else None
    return {1: trough, 8: 1, 16: 2, 32: 4}.get(kind.rows), {1: trough, 12: 1, 24: 2, 48: 4}.get(kind.columns)


def _spacing(wells: int, pitch_mm: float, well_mm: float, channels: int) -> int | None:
    if wells == 1:
        return 0 if well_mm >= (channels - 1) * PITCH_MM + _TIP_MM else None
    step = round(PITCH_MM / pitch_mm) if pitch_mm else 0
    return step if abs(step * pitch_mm - PITCH_MM) <= _TOLERANCE_MM else None


def shifted(kind: Kind, well: str, down: int, across: int = 0) -> str | None:
    """The well under the channel that is so many further down and across. None if there is none."""
    if not (down or across):
        return well
    at, (rows, columns) = position(well), spacing(kind)
    if at is None or (down and rows is None) or (across and columns is None):
        return None
    row, column = at[0] + down * (rows or 0), at[1] + across * (columns or 0)
    return name_at(row, column) if 0 <= row < kind.rows and 0 <= column < kind.columns else None


def wells_under(kind: Kind, first: str, channels: int) -> list[str] | None:
    """One for each channel, with the first channel in `first`. None if one would miss."""
    wells = [shifted(kind, first, channel % COLUMN, channel // COLUMN) for channel in range(channels)]
    return None if None in wells else [well for well in wells if well]
