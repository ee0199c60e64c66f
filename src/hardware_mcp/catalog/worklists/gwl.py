"""Tecan's GWL: one record to a line, with fields between semicolons and volumes in microlitres."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from hardware_mcp.catalog.tables import MAX_ROWS
from hardware_mcp.catalog.worklists.entries import Caution, End, Entry, Worklist, is_well
from hardware_mcp.model.errors import invalid, quoted

_START = re.compile(rb"(\xef\xbb\xbf)?\s*([ADRCBFST]|W[1-4D]?|T[SW]) *;", re.IGNORECASE)
_NO_LIQUID = {"C", "B", "F", "S", "W", "W1", "W2", "W3", "W4", "WD"}
_VOLUME = re.compile(r"[0-9]{1,9}(\.[0-9]{0,20})?|\.[0-9]{1,20}")
_MOST_WELLS = 1536
_ROUNDING_UL = 0.005
"""Of each volume, since programs write two decimals."""


def is_gwl(content: bytes) -> bool:
    return bool(_START.match(content))


def _records(content: bytes) -> Iterator[tuple[int, str, list[str]]]:
    # EVOware writes the code page of Windows. A name that this spoils matches no labware, and is refused.
    for line, text in enumerate(io.StringIO(content.decode("utf-8-sig", "replace"), newline=None), 1):
        fields = [each.strip() for each in text.split(";")]
        if any(fields):
            yield line, fields[0].upper(), fields[1:]


def records_with_wells(content: bytes) -> dict[int, bool]:
    """By line, whether it has its wells. None has, unless the file both draws and dispenses."""
    found, seen = {}, set()
    for line, record, fields in islice((r for r in _records(content) if r[1] not in _NO_LIQUID), MAX_ROWS):
        wells = [(*fields, *[""] * 9)[at] for at in ((3, 8) if record == "R" else (3,))]
        found[line] = record in ("A", "D", "R") and all(map(is_well, wells))
        seen.add(record)
    return found if "R" in seen or {"A", "D"} <= seen else dict.fromkeys(found, False)


def read_gwl(content: bytes) -> Worklist:
    reader = _Reader()
    for line, record, fields in _records(content):
        if reader.worklist.is_hopeless:
            return reader.worklist
        with reader.worklist.at(line):
            reader.read(line, record, fields)
    reader.empty_tips()
    return reader.worklist


@dataclass
class _Load:
    """What an A record has put into a tip."""

    source: End
    liquid_class: str
    drawn_ul: float | None
    """None if its record is wrong."""
    dispensed_ul: float = 0
    dispenses: int = 0

    @property
    def left_ul(self) -> float:
        left_ul = 0 if self.drawn_ul is None else self.drawn_ul - self.dispensed_ul
        return left_ul if not self.dispenses or abs(left_ul) > _ROUNDING_UL * self.dispenses + 1e-9 else 0


class _Reader:
    def __init__(self) -> None:
        self.worklist = Worklist(numbers_wells=True)
        self._tips: dict[str, _Load] = {}
        """By tip mask."""

    def read(self, line: int, record: str, fields: list[str]) -> None:
        if record in ("A", "D"):
            self._pipette(line, record, fields)
        elif record == "R":
            self.empty_tips()
            self._distribute(line, fields)
        elif record not in _NO_LIQUID or (record == "B" and any(fields)):
            what = (
                f"script command {quoted(fields[0], 30)}" if record == "B" else f"record {quoted(record, 30)}"
            )
            hint = "The records are A, D and R, with W, WD, F, B, S and C between them."
            raise invalid(f"The {what} cannot be carried out.", hint)
        elif record != "C":
            self.empty_tips()

    def empty_tips(self) -> None:
        for mask in list(self._tips):
            self._empty_tip(mask)

    def _empty_tip(self, mask: str) -> None:
        load = self._tips.pop(mask, None)
        if load and load.left_ul:
            with self.worklist.at(load.source.line):
                message = (
                    f"It draws {load.drawn_ul:g} uL, and its D records dispense {load.dispensed_ul:g} uL."
                )
                raise invalid(message, "Follow each A record by D records that dispense just what it drew.")

    def _pipette(self, line: int, record: str, fields: list[str]) -> None:
        name, barcode, rack_type, well, tube, volume, liquid, _, mask, forced = (*fields, *[""] * 10)[:10]
        end = End(line, barcode, name, well=well, rack_type=forced or rack_type)
        if mask and mask not in ("1", "2", "4", "8", "16", "32", "64", "128"):
            raise invalid(f"The tip mask {quoted(mask)} is not that of one tip.", "Leave it empty.")
        if tube and not self.worklist.cautions:
            message = "The worklist gives the ids of tubes, and nothing checks them."
            self.worklist.cautions.append(Caution(message, "See that each tube is at its position."))
        if record == "A":
            self._empty_tip(mask)
            self._tips[mask] = _Load(end, liquid, None)
            self._tips[mask].drawn_ul = _volume_ul(volume)
            return
        if (load := self._tips.get(mask)) is None:
            raise invalid("It dispenses from a tip that has drawn nothing.", "Put an A record before it.")
        drawn_ul, load.drawn_ul = load.drawn_ul, None  # If this record is wrong, the A record is not blamed.
        volume_ul = _volume_ul(volume)
        if any(each.left_ul and _is_same(each.source, end) for each in self._tips.values()):
            message = "It dispenses into a well from which another tip has drawn and not yet dispensed."
            raise invalid(message, "Let each D record follow its A record.")
        load.drawn_ul = drawn_ul
        load.dispensed_ul += volume_ul
        load.dispenses += 1
        self.worklist.add(Entry(load.source, end, volume_ul, load.liquid_class or liquid))

    def _distribute(self, line: int, fields: list[str]) -> None:
        padded = (*fields, *[""] * 15)
        source = End(line, padded[1], padded[0], well=padded[3], last_well=padded[4], rack_type=padded[2])
        name, barcode, rack_type, first, last, volume, liquid, _, _, direction = padded[5:15]
        wells, volume_ul = range(_position(first), _position(last) + 1), _volume_ul(volume)
        excluded = {_position(each) for each in fields[15:] if each}
        if not wells or direction not in ("", "0", "1"):
            hint = "Give the lower position first, and a direction of 0 or 1."
            raise invalid("Its range of destinations or its direction is wrong.", hint)
        for well in reversed(wells) if direction == "1" else wells:
            if well not in excluded:
                destination = End(line, barcode, name, well=str(well), rack_type=rack_type)
                self.worklist.add(Entry(source, destination, volume_ul, liquid))


def _is_same(one: End, other: End) -> bool:
    names = {each.casefold() for each in (one.barcode, one.name) if each}
    return one.well == other.well and bool(names & {other.barcode.casefold(), other.name.casefold()})


def _volume_ul(text: str) -> float:
    if not _VOLUME.fullmatch(text):
        hint = (
            "Write microlitres as a plain number with a decimal point, and see that no semicolon is missing."
        )
        raise invalid(f"{quoted(text)} is no volume." if text else "It has no volume.", hint)
    return float(text)


def _position(text: str) -> int:
    if not (re.fullmatch("[0-9]{1,4}", text) and 1 <= int(text) <= _MOST_WELLS):
        raise invalid(f"{quoted(text)} is no position.", "Positions count from 1, column by column.")
    return int(text)
