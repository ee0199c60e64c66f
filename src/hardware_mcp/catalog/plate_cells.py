"""The headings of a plate map, and what the cells under them mean."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache

from hardware_mcp.catalog.tables import Row, Table, heading
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.concentration import Scale, parse, parse_dilution, scale_of
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.labware import name_at, position
from hardware_mcp.model.roles import parse_role
from hardware_mcp.model.schema import Scalar
from hardware_mcp.model.text import with_exponents
from hardware_mcp.model.values import convert

_HEADINGS = {
    "well": "well wells wellid wellname wellposition position pos tubeposition locationcell "
    "孔 孔位 孔号 位置",
    "row": "row 行 行号",
    "column": "column col 列 列号",
    "barcode": "barcode plate plateid platename platebarcode labware rack rackid rackbarcode "
    "条码 条形码 板 板号 孔板 管架",
    "tube": "tube tubeid tubecode tubebarcode samplebarcode 2dbarcode 管号 管条码 样品条码 样本条码",
    "kind": "kind platetype labwaretype 板型 孔板类型 耗材类型",
    "slot": "slot 槽位 板位",
    "lid": "lid 盖 盖子",
    "seal": "seal sealtype 封膜",
    "sample": "sample samples sampleid samplename 样品 样本 样品名 样品名称 样本名称 样品编号 样本编号",
    "substance": "substance compound reagent liquid content contents 物质 试剂 化合物 内容物",
    "solvent": "solvent 溶剂",
    "lot": "lot lotnumber lotno batch 批号 批次",
    "role": "role roles 角色",
    "dilution": "dilution dilutionfactor 稀释 稀释度 稀释倍数",
    "unit": "unit units concentrationunit concentrationunits concunit concunits volumeunit "
    "volumeunits volunit massunit 单位 浓度单位 体积单位",
    "concentration": "concentration* concentrations* conc* 浓度*",
    "volume_ul": "volume* volumes* vol* 体积*",
    "mass_mg": "mass* weight* 质量* 重量*",
}
SPELLINGS = {column: set(spellings.split()) for column, spellings in _HEADINGS.items()}
_UNITS = {"volume_ul": "uL", "mass_mg": "mg"}
IN_WELLS = ("sample", "tube", "substance", "solvent", "lot", "role", "concentration", "dilution", *_UNITS)
NOTHING = {"", "-", "–", "—", "/", "empty", "空"}
_NOT_KNOWN = {"n/a", "na", "#n/a", "nan", "?", "unknown", "未知"}
_NO_TUBE = {"notube", "noread", "nodata", "nocode"}
_AMOUNT = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)? ?(.*)")
_SCALED = re.compile(r"^ [xX×*]? ?1(?=[eE][-+]?\d)")
"""What stands before the exponent in a heading's unit, such as `×10⁶ cells/mL`."""
MAX_NOTE = 1000


@dataclass
class Entry:
    """What a map says of one well."""

    row: Row
    values: dict[str, Scalar] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    """By heading, what the inventory only carries along."""
    unread: bool = False
    """A rack scanner could not read a tube here."""

    @property
    def is_used(self) -> bool:
        return not self.values.keys().isdisjoint(IN_WELLS)

    def read(self, table: Table, row: Row, name: str, text: str, unit: str | None) -> None:
        """`unit` is that of the cell's column."""
        folded = text.casefold()
        if name == "tube" and re.sub(r"[ _]", "", folded) in _NO_TUBE:
            self.unread = "read" in folded
        elif folded not in NOTHING and not (name in ("concentration", "dilution") and folded in _NOT_KNOWN):
            self.values[name] = _value(table, row, name, text, unit)

    def keep(self, row: Row, name: str, text: str) -> None:
        if len(text) > MAX_NOTE:
            raise row.refusal(f"{quoted(name)} has more than {MAX_NOTE} characters.", "Shorten it.")
        if text:
            self.kept[name] = text


def known_heading(text: str) -> tuple[str, str | None] | None:
    """The column and its unit. `Concentration method` is a column of the user's own."""
    found = heading(text, SPELLINGS)
    if found and found[0] == "concentration" and found[1]:
        if not (scale_of(found[1]) or _SCALED.match(f" {found[1]}") or re.search(r"[(\[（]", text)):
            return None
        # Reading the heading has made a Greek letter of the micro sign.
        return found[0], found[1].replace("μ", "µ") if "µ" in text else found[1]
    return found


@lru_cache(maxsize=256)
def measure_of(unit: str) -> tuple[str, Scale | None]:
    """The column whose unit it is, and its size. What is no volume or mass counts as a concentration."""
    for name, base in _UNITS.items():
        with suppress(Refused):
            return name, Scale(name, float(convert(name, ValueSpec(type="number", unit=base), f"1 {unit}")))
    return "concentration", scale_of(unit)


def agreed_unit(row: Row, name: str, text: str, units: list[str | None]) -> str | None:
    """`units` are those in the columns of units, and last that of the heading."""
    if units[1:] and (amount := _AMOUNT.fullmatch(with_exponents(text))):
        first, *others = filter(None, (*units, amount[1]))
        for other in others:
            one, two = measure_of(first)[1], measure_of(other)[1]
            same = one and two and one.kind == two.kind and math.isclose(one.factor, two.factor)
            if not (same or with_exponents(first) == other):
                message = (
                    f"Its {name.partition('_')[0]} is given both in {quoted(other)} and in {quoted(first)}."
                )
                raise row.refusal(message, "Give the unit in one place only.")
    return units[0]


def kept_heading(text: str) -> str:
    return " ".join(text.split())[:128]


def well_at(row: Row, text: str) -> str:
    # Some name the rows of 1,536 wells Aa to Hd, where Ab is the second row and not the 28th.
    if (at := position(text)) and not re.match(r"[A-Z][a-z]", text):
        return name_at(*at)
    hint = "Write a row's letter and a column's number, such as A1. After row Z come AA to AF."
    raise row.refusal(f"{quoted(text)} is no well.", hint)


def _value(table: Table, row: Row, name: str, text: str, unit: str | None) -> Scalar:
    if name in _UNITS:
        if (amount := table.number(row, text, name, _UNITS[name], unit)) < 0:
            raise row.refusal(f"{name} cannot be negative.", "Correct it.")
        return amount
    if name == "concentration":
        text = _with_point(table, row, name, text)
    with _on_line(row):
        if name == "concentration":
            if unit and re.fullmatch(r"[\d.]+([eE][-+]?\d+)?", text):
                text += _SCALED.sub("", f" {with_exponents(unit)}")
            value, unit = parse(text)
            return f"{value!r} {unit}"
        if name == "dilution":
            return parse_dilution(text)
        if name == "role":
            return parse_role(text)
        return convert(name, ValueSpec(type="boolean" if name == "lid" else "string", max_length=128), text)


def _with_point(table: Table, row: Row, name: str, text: str) -> str:
    """Its numbers as the rest of the file shows them to be meant."""

    def plain(digits: re.Match[str]) -> str:
        return f"{Decimal(repr(table.number(row, digits[0], name, None))):f}"

    return re.sub(r"\d+[.,][\d.,]*\d", plain, with_exponents(text[:128]))


@contextmanager
def _on_line(row: Row) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise row.refusal(refusal.message, refusal.hint) from None
