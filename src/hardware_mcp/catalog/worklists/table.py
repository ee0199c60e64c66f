"""Worklists that are tables, with a line for each transfer: those of Hamilton, Biomek, Opentrons and Echo."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from hardware_mcp.catalog.tables import Column, Row, Table, heading, parse_table
from hardware_mcp.catalog.worklists.entries import Caution, End, Entry, Worklist, is_well, liquids_named
from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.labware import position
from hardware_mcp.model.text import folded

_SIDES = {
    "source": "source src from asp aspirate aspiration 源 来源 起始 吸液",
    "destination": "destination dest dst target tgt to disp dispense 目标 目的 靶 排液 分液",
}
_PARTS = {
    "barcode": "barcode platebarcode labwarebarcode rackbarcode bc 条码 条形码 板条码 板条形码",
    "labware": "- plate platename plateid labware labwarename labwareid labid rack racklabel rackid "
    "板 板名 板名称 板号 孔板 耗材",
    "slot": "slot deckslot deckposition location 板位",
    "well": "well wells wellid wellname wellposition 孔 孔位 孔号",
    "position": "position pos positionid posid 位置",
    "row": "row 行",
    "column": "column col 列",
    "type": "platetype labwaretype racktype type 板类型 板型",
}
_SPELLINGS = {
    f"{side} {part}": {start + end.strip("-") for start in starts.split() for end in ends.split()}
    for side, starts in _SIDES.items()
    for part, ends in _PARTS.items()
} | {
    name: set(spellings.split())
    for name, spellings in {
        "volume": "volume* vol* transfervolume* transfervol* xfervol* amount* "
        "体积* 移液体积* 转移体积* 移液量* 加样量*",
        "unit": "unit units volumeunit volumeunits 单位 体积单位",
        "liquid class": "liquidclass liquidtype lc 液体类型 液体类别",
        "comment": "comment comments samplecomment note notes remark remarks no # index line 备注 序号",
    }.items()
}
# With no side, it can only be the destination's: a source of several wells would then have none named.
_SPELLINGS["destination well"] |= set(_PARTS["well"].split())
_INSTRUCTION = re.compile(
    r"offset|height|\b(mix|delay|wait|pause|tip|air ?gap|blow|speed|flow|rate\b|skip|vol|repeat|replicates)"
    r"|偏移|高度|混匀|混合|延时|等待|吸头|枪头|速度|跳过|体积|重复"
)
"""Headings of columns that would change how the liquid is moved."""
_VOLUME_UNIT = r"([unmμ] ?l(?![a-z])|(micro|milli|nano) ?lit|[微毫纳]升)"
_IN_VOLUME = re.compile(rf"(?<![a-z]){_VOLUME_UNIT}|[(\[]l[)\]]")
_PER_VOLUME = re.compile(
    rf"((?<![a-z])([pnumμ]?(g|mol) |([pnumμ]?(g|mol)|i?u|units|cells|cfu|copies) ?(/|per))|[(\[][^/)\]]+/)"
    rf" ?{_VOLUME_UNIT}"
)
"""The unit of a concentration: `ng/uL` and `ng_ul`, but not `Buffer/uL`."""
_REPORTED = r"(actual|current|remaining|survey(ed)?|measured|available|dead|实际|当前|剩余|死)"
_REPORT = re.compile(
    rf"(?<![a-z]){_REPORTED} ?(\w+ )?(vol|height|体积|\(?{_VOLUME_UNIT})|^(vol(ume)?|体积)\W*{_REPORTED}"
)
"""Headings of columns that tell how much there is or was, and ask for nothing."""
_NOTHING = re.compile(rf"([-+]?0+([.,]0+)?( ?{_VOLUME_UNIT})?|no?|false|none|否|无|-)?")
_USUAL_HEIGHT = re.compile(r"(0?[.,]\d+|1([.,]0+)?)( ?mm)?")
_WANTED = "headings such as Source, Source Well, Destination, Destination Well and Volume (uL)"


@lru_cache(maxsize=1024)
def _named(text: str) -> str:
    found = heading(text, _SPELLINGS)
    return found[0] if found and not _REPORT.search(_words(text)) else ""


def _is_header(cells: list[str]) -> bool:
    names = {_named(each[:100]) for each in cells} - {"", "comment", "unit"}
    return len(names) > 1 or (len(cells) == 1 and names < {"source well", "destination well"} and bool(names))


def _parsed(content: bytes) -> Table:
    return parse_table(content, "The worklist", _is_header, _WANTED, has_options=False)


def rows_with_wells(content: bytes) -> dict[int, bool]:
    """By line, whether it goes from a well to a well, or between a well and a trough or tube."""
    table = _parsed(content)
    names = [_named(each[:100]) for each in table.header.cells]

    def has_wells(row: Row) -> bool:
        cells = defaultdict(str, zip(names, row.cells, strict=False))
        wells, named = [], []
        for side in _SIDES:
            barcode, name, slot, well, place, letter, number, _ = (cells[f"{side} {p}"] for p in _PARTS)
            wells.append(is_well(well or letter + number or place) or bool(position(name)))
            named.append(barcode or name or slot)
        return all(wells) or (any(wells) and all(named) and bool(cells["volume"]))

    return {row.line: has_wells(row) for row in table.rows}


def read_list(content: bytes) -> Worklist:
    table, worklist = _parsed(content), Worklist()
    with worklist.at(table.header.line):
        _Reader(table, worklist).read()
    return worklist


class _Reader:
    def __init__(self, table: Table, worklist: Worklist) -> None:
        self._table, self._worklist = table, worklist
        known = ["" if _named(each[:100]) in ("", "comment") else each for each in table.header.cells]
        found = Table([], Row(table.header.line, known), []).columns(_SPELLINGS)
        filled = {index for row in table.rows for index, cell in enumerate(row.cells) if cell}
        self._columns: Mapping[str, Column] = {name: c for name, c in found.items() if c.index in filled}
        self._indexes = {name: each.index for name, each in self._columns.items()}
        others = {
            i: text for i, text in enumerate(table.header.cells) if i in filled and not _named(text[:100])
        }
        self._instructions = {i: text for i, text in others.items() if _is_instruction(table, i)}
        if unused := [quoted(text, 40) for i, text in others.items() if i not in self._instructions]:
            message = f"These columns of the worklist are not used: {', '.join(unused[:20])}."
            worklist.cautions.append(
                Caution(message, f"If one of them should be, rename it. It has {_WANTED}.")
            )
        self._unit = self._volume_unit()
        self._volumes: dict[tuple[str, str | None], float] = {}

    def read(self) -> None:
        for row in self._table.rows:
            if self._worklist.is_hopeless:
                return
            with self._worklist.at(row.line):
                self._table.require_headings(row)
                self._require_no_instruction(row)
                source, destination = self._end(row, "source"), self._end(row, "destination")
                self._worklist.add(Entry(source, destination, self._volume_ul(row), self._liquid(row)))

    def _cell(self, row: Row, name: str) -> str:
        return row.cell(self._indexes.get(name, -1))

    def _volume_unit(self) -> str | None:
        """That of the heading. Where none is written, an Echo means nanolitres and others microlitres."""
        if (column := self._columns.get("volume")) is None:
            return None
        written = self._table.header.cells[column.index]
        if column.unit:
            return column.unit.removeprefix("in ")
        cells = [row.cell(column.index) for row in self._table.rows]
        if "unit" in self._columns or any(each[:1].isdigit() and each[-1].isalpha() for each in cells):
            return None
        headings = {_words(each) for each in self._table.header.cells}
        is_echo = {"source plate name", "source plate barcode", "source plate type"} & headings
        if _words(written) != "transfer volume":
            hint = f"Write the unit into the heading, as in `{written} (uL)` or `{written} (nL)`."
            raise invalid(f"The column {quoted(written)} has no unit.", hint)
        if not is_echo:
            message = "The worklist's Transfer Volume is taken to be in nL, as in an Echo pick list."
            self._worklist.cautions.append(Caution(message, "Write the unit into the heading."))
        return "nL"

    def _volume_ul(self, row: Row) -> float | None:
        if "volume" not in self._columns:
            return None
        text, unit = self._cell(row, "volume"), self._cell(row, "unit") or self._unit
        if not text:
            raise invalid("It has no volume.", "Give one, or remove the line.")
        if (text, unit) not in self._volumes:
            if not unit and not text[-1].isalpha():
                raise invalid(f"The volume {quoted(text)} has no unit.", "Write one, such as uL or nL.")
            self._volumes[text, unit] = self._table.number(row, text, "The volume", "uL", unit)
        return self._volumes[text, unit]

    def _liquid(self, row: Row) -> str:
        """An Echo's plate type, such as 384PP_DMSO2, also says what the plate holds."""
        plate_type = self._cell(row, "source type")
        is_echo = "_" in plate_type and plate_type[0].isdigit() and len(liquids_named(plate_type)) == 1
        return self._cell(row, "liquid class") or (plate_type if is_echo else "")

    def _end(self, row: Row, side: str) -> End:
        barcode, name, slot, well, place, letter, number, made = (
            self._cell(row, f"{side} {p}") for p in _PARTS
        )
        if f"{side} well" in self._columns:  # A Biomek's positions are on its deck.
            return End(row.line, barcode, name, slot or place, well, rack_type=made)
        if letter[:1].isdigit():
            message = (
                f"The {side} row is a number, and programs differ in whether rows count from 0 or from 1."
            )
            raise invalid(message, "Name the well, as in B3.")
        return End(row.line, barcode, name, slot, letter + number or place, rack_type=made)

    def _require_no_instruction(self, row: Row) -> None:
        for index, name in self._instructions.items():
            text = folded(row.cell(index))
            at_the_bottom = "bottom" in name.casefold() and _USUAL_HEIGHT.fullmatch(text)
            if not (_NOTHING.fullmatch(text) or at_the_bottom):
                message = (
                    f"{quoted(name)} is {quoted(row.cell(index))}, which a worklist cannot ask for here."
                )
                hint = (
                    f"Remove that column. Tips and mixing are keys of the step, and a worklist has {_WANTED}."
                )
                raise invalid(message, hint)


def _is_instruction(table: Table, index: int) -> bool:
    """Of a column that is not used. Any volume could be one that should be added."""
    words = _words(table.header.cells[index])
    if _REPORT.search(words):
        return False
    if _INSTRUCTION.search(words) or _IN_VOLUME.search(_PER_VOLUME.sub(" ", words)):
        return True
    cells = {row.cell(index)[:100] for row in table.rows}
    return any(re.fullmatch(rf"[\d.,]+ ?{_VOLUME_UNIT}", folded(each)) for each in cells)


def _words(text: str) -> str:
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text[:100]))
