"""A Modbus register table, as CSV or xlsx."""

import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hardware_mcp.bridges.modbus.options import ModbusOptions, Point
from hardware_mcp.bridges.modbus.values import count, encode
from hardware_mcp.catalog.tables import Row, Table, heading, read_table
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.text import with_exponents
from hardware_mcp.onboarding.generator import register_columns as spelling
from hardware_mcp.onboarding.generator.draft import (
    MAX_CAPABILITIES,
    Action,
    Draft,
    Edit,
    Origin,
    Property,
    Value,
)
from hardware_mcp.onboarding.generator.names import snake, unit_of
from hardware_mcp.onboarding.generator.quotations import is_unit, same_unit

_ADDRESSES, _NAMES = ("register", "hex", "address"), ("symbol", "name", "description")
_NUMBER = r"[-+]?(?:0x[0-9A-Fa-f]+|\d[\d.,]*)"
_RANGE = re.compile(rf"\[?({_NUMBER}?)([^\d]*?)(?:\.{{2,3}}|[~〜–—至到]|to|bis|-)\s*({_NUMBER})([^\d\]]*)\]?")
_UNUSED = ("reserved", "reserve", "reserviert", "spare", "unused", "保留", "预留", "备用")
_EMPTY = ("", "-", "--", "–", "—", "/", "n/a", "na", "无")
_ASSUMPTIONS = {
    "hex": "All addresses were taken for hexadecimal, because of {}. Is that right? "
    "A PLC's own name for a register, such as D100, is no Modbus address.",
    "overlap": "These share a register, and a write to one changes the other: {}. Is that meant?",
    "table": "The table does not say so, but these were taken for holding registers: {}.",
    "type": "The table leaves the data type open. Were these taken rightly: {}?",
    "access": "The table does not say whether these can be written, so they are only read: {}.",
    "scale": "Is the register multiplied by its scale, as in the draft, or divided, for {}?",
    "ranges": "Are the ranges of {} in their unit, as in the draft, or in counts of the register?",
}


class _Unclear(Exception):
    """Why a row is left out."""


@dataclass(frozen=True)
class _Written:
    """An address as the table has it, and where protocol.yaml holds it."""

    digits: str
    address: int
    paths: list[list[str | int]]
    origin: Origin


def read(path: Path, sheet: str | None, encoding: str | None) -> Draft:
    wanted = "a column of addresses and one of names or descriptions"
    table = read_table(path, _is_header, wanted, sheet=sheet, encoding=encoding)
    return _Reader(table, Draft("modbus", path.name, transport={"port": 502})).read()


def _is_header(cells: list[str]) -> bool:
    found = {known[0] for cell in cells if (known := heading(cell, spelling.SPELLINGS))}
    return len(found & {*_ADDRESSES, *_NAMES}) > 1 and bool(found & {*_ADDRESSES})


class _Reader:
    def __init__(self, table: Table, draft: Draft) -> None:
        self._table, self._draft = table, draft
        self._columns = table.columns(spelling.SPELLINGS)
        self._points: dict[str, Point] = {}
        self._plain: list[_Written] = []
        self._numbered: list[_Written] = []
        self._assumed: dict[str, list[str]] = defaultdict(list)
        self._edits: dict[str, list[Edit]] = defaultdict(list)
        self._column = max(
            (each for each in _ADDRESSES if each in self._columns),
            key=lambda each: sum(1 + 2 * bool(self._is_reference(found)) for found in self._addresses(each)),
        )
        addresses = self._addresses(self._column)
        title = spelling.folded(table.header.cell(self._columns[self._column].index))
        lettered = [each.digits for each in addresses if not each.marked_hex and not each.digits.isdecimal()]
        titled_hex = bool(re.search("hex|十六|16进制", title))
        self._hex = titled_hex or bool(lettered)
        self._assumed["hex"] += [] if titled_hex else [each.upper() for each in lettered[:3]]
        # Where all end in .0, as from a program that took them for floats, that names no bit.
        self._floats = all(each.bit == 0 for each in addresses)
        self._decimal = bool(re.search("dec|十进制", title))
        self._references = not self._hex and any(map(self._is_reference, addresses))
        # Where 40000 exists, 40001 is not the first register.
        self._from_one = not any((each.reference(None) or ("", 1))[1] == 0 for each in addresses)

    def read(self) -> Draft:
        draft = self._draft
        draft.notes += [Origin(where=f"line {r.line}", quote=" ".join(r.cells)) for r in self._table.title]
        for row in self._table.rows:
            origin = Origin(where=f"line {row.line}", quote=self._quote(row))
            labels = [text for each in (*_NAMES, "register") if (text := self._cell(row, each))]
            if row.cells == self._table.header.cells or any(spelling.folded(t) in _UNUSED for t in labels):
                continue
            if sum(map(bool, row.cells)) == 1 and not self._address(row, self._column):
                draft.notes.append(Origin(where=origin.where, quote=" ".join(row.cells)))
                continue
            try:
                self._add(row, origin)
            except _Unclear as why:
                draft.ask("row", f"Line {row.line} was left out: {why}. Is it needed?", origin)
            if len(draft.questions) > MAX_CAPABILITIES:
                message = f"More than {MAX_CAPABILITIES} rows of {draft.source} are not understood."
                raise Refused("limit_exceeded", message, hint=draft.questions["row"].text)
        self._ask_about_addresses()
        self._ask_about_references()
        self._ask_about_the_rest()
        return draft

    def _quote(self, row: Row) -> str:
        pairs = zip(self._table.header.cells, row.cells, strict=False)
        return "; ".join(f"{title}: {cell}" for title, cell in pairs if cell)

    def _cell(self, row: Row, column: str) -> str:
        text = row.cell(self._columns[column].index) if column in self._columns else ""
        return "" if text.casefold() in _EMPTY else text

    def _address(self, row: Row, column: str) -> spelling.Address | None:
        found = spelling.address(self._cell(row, column))
        # A lone word such as "Feed" is a heading, not a hexadecimal number.
        return None if found and found.digits.isalpha() and sum(map(bool, row.cells)) == 1 else found

    def _addresses(self, column: str) -> list[spelling.Address]:
        return [found for row in self._table.rows if (found := self._address(row, column))]

    @staticmethod
    def _is_reference(address: spelling.Address) -> bool:
        return address.reference(None) is not None and address.digits[0] in "34"

    def _add(self, row: Row, origin: Origin) -> None:
        draft, written = self._draft, self._address(row, self._column)
        if written is None:
            raise _Unclear(f"{quoted(self._cell(row, self._column))} is no address")
        labels = [self._cell(row, each) for each in _NAMES]
        if self._column != "register" and not self._address(row, "register"):
            labels.insert(1, self._cell(row, "register"))
        latin = [each for each in labels if snake(each) and not re.search("[\u3400-\u9fff]", each)]
        name = draft.free_name(*latin[:1], f"{latin[0] if latin else 'register'} {written.digits}")
        point, sure = self._point(row, written, name)
        access = self._access(row, point, name)
        point, value = self._value(row, point)
        entry = point.model_dump(exclude_unset=True)
        value.description = "; ".join(dict.fromkeys(filter(None, [*labels, self._cell(row, "remark")])))
        paths: list[list[str | int]] = [[each, name] for each in ("get", "set")[: len(access)]]
        specs: list[str | int] = ["capabilities", "properties", name]
        if access == "w":
            paths, specs = (
                [["actions", name, "writes", 0]],
                ["capabilities", "actions", name, "parameters", "value"],
            )
        paths = [["protocol", "modbus", *each] for each in paths]
        if "w" in access:
            self._limit(row, point, value, f"{name}.value" if access == "w" else name)
        if access == "w":
            wire = {"writes": [entry | {"readable": False, "value": "args.value"}]}
            draft.actions[name] = Action(wire, origin, value.description, {"value": value})
        else:
            draft.properties[name] = Property(value, origin, entry, entry if access == "rw" else None)
        self._points[name] = point
        (self._numbered if sure else self._plain).append(
            _Written(written.digits, point.address, paths, origin)
        )
        if (scale := point.scale) > 1:
            self._assumed["scale"].append(name)
            places = [*([*each, "scale"] for each in paths), [*specs, "resolution"]]
            self._edits["scale"] += [Edit(path=each, was=scale, value=1 / scale) for each in places]

    def _point(self, row: Row, written: spelling.Address, name: str) -> tuple[Point, bool]:
        """The register, and whether its address is written as 40001 is."""
        table = (
            spelling.table(self._cell(row, "table"))
            or spelling.table(self._cell(row, "kind"))
            or spelling.functions(self._cell(row, "function"))[0]
        )
        in_hex = self._hex or written.marked_hex
        address, sure = int(written.digits, 16 if in_hex else 10), False
        if not in_hex and (table or self._references) and (reference := written.reference(table)):
            table, address, sure = reference[0], reference[1] - self._from_one, self._from_one
        elif table is None and self._references:
            raise _Unclear("its address does not say which table it is in, as the others do")
        if not 0 <= address <= 0xFFFF:
            raise _Unclear(f"{written.digits} is past the last address")
        point = Point.model_validate({"table": table or "holding", "address": address})
        if not point.is_bit:
            point = point.model_copy(update=self._layout(row, written, name))
        if table is None:
            self._assumed["table"].append(name)
        return point, sure

    def _layout(self, row: Row, written: spelling.Address, name: str) -> dict[str, str | float]:
        text, length = self._cell(row, "type") or self._cell(row, "kind"), self._cell(row, "length")
        kind = spelling.data_type(text)
        bit = None if self._floats and kind != "bit" else written.bit
        if bit is not None and bit < 16:
            return {"bit": bit}
        if bit is not None or (kind is None and text and not spelling.table(text)):
            raise _Unclear(f"{quoted(bit or text)} is no data type or bit that is known here")
        if kind == "text":
            in_bytes = re.search("byte|字节", self._quote(row), re.IGNORECASE)
            if in_bytes or not (length.isdecimal() and 0 < int(length) <= 123):
                raise _Unclear("a text needs its length in registers")
            return {"type": kind, "length": int(length)}
        if kind is None and length not in ("", "1"):
            raise _Unclear(f"it has the length {length}, and no data type")
        if kind is None or spelling.folded(text) in ("int", "integer", "整型", "整数"):
            self._assumed["type"].append(f"{name} as {kind or 'uint16'}")
        if kind == "bit":
            return {}
        scale = self._scale(row)
        return {"type": kind or "uint16", **({} if scale == 1 else {"scale": scale})}

    def _scale(self, row: Row) -> float:
        if decimals := self._cell(row, "decimals"):
            if not re.fullmatch("[0-9]", decimals):
                raise _Unclear(f"{quoted(decimals)} is no number of decimals")
            return float(f"1e-{decimals}")
        divisor = self._cell(row, "divisor")
        text = unicodedata.normalize("NFKC", with_exponents(divisor or self._cell(row, "scale") or "1"))
        if (
            match := re.fullmatch(
                r"(?:[x×*]|(1? ?[/÷]))? ?(\d[\d.,]*(?:e[-+]?\d+)?)(\D*)", text, re.IGNORECASE
            )
        ) is None:
            raise _Unclear(f"{quoted(text)} is no scale")
        # A step of 10 ms is no scale of seconds, nor is an accuracy of 0.5 % one of a flow.
        step = unit_of(re.sub(r"(?i)/ ?(?:bit|lsb|digit|count)$|^[x×倍]$", "", match[3].strip()))
        unit = unit_of(self._cell(row, "unit"))
        if step and not (same_unit(step, unit) if unit else is_unit(step)):
            raise _Unclear(f"its scale {quoted(text)} is not in its unit")
        if (number := self._number(row, match[2], None)) == 0:
            raise _Unclear("its scale is 0")
        return 1 / number if divisor or match[1] else number

    def _number(self, row: Row, text: str, unit: str | None) -> float:
        if re.fullmatch("0x[0-9A-Fa-f]{1,8}", text):
            return int(text, 16)
        try:
            return self._table.number(row, text, "a number", unit)
        except Refused as refusal:
            raise _Unclear(refusal.message.partition(": ")[2].rstrip(".")) from None

    def _access(self, row: Row, point: Point, name: str) -> str:
        if point.table in ("input", "discrete") or point.bit is not None:
            return "r"
        if access := spelling.access(self._cell(row, "access")):
            return access
        table, writes = spelling.functions(self._cell(row, "function"))
        if table is None:
            self._assumed["access"].append(name)
        return "rw" if writes else "r"

    def _value(self, row: Row, point: Point) -> tuple[Point, Value]:
        """With the point again, since a unit such as 0.1 °C carries the scale."""
        unit = unit_of(self._cell(row, "unit"))
        if "type" not in point.model_fields_set:
            return point, Value("boolean")
        if point.length:
            return point, Value("string", max_length=2 * point.length)
        scale = None if point.scale == 1 else point.scale
        if unit and (match := re.fullmatch(r"(\d+[.,]\d+|10+) ?(\D*)", unit)):
            in_unit = self._number(row, match[1], None)
            if scale not in (None, in_unit) or in_unit == 0:
                raise _Unclear("its unit and its scale disagree")
            scale, unit = scale or in_unit, unit_of(match[2])
            point = point.model_copy(update={"scale": scale})
        if "float" in point.type:
            return point, Value("number", unit)
        return point, Value("number" if scale else "integer", unit, resolution=scale)

    def _limit(self, row: Row, point: Point, value: Value, key: str) -> None:
        texts = {end: self._cell(row, end) for end in ("min", "max")}
        span = unicodedata.normalize("NFKC", with_exponents(self._cell(row, "range")[:300]))
        if not value.numeric:
            return
        if value.type == "integer" and (codes := spelling.codes(span)):
            value.allowed = [*codes]
            value.description += f"; {span}"
            return
        if not any(texts.values()) and (match := _RANGE.fullmatch(span)):
            low, high = unit_of(match[2]) or "", unit_of(match[4]) or ""
            texts = {"min": match[1] + (low or high), "max": match[3] + high}
            # In 0~5k and 0~2×span, what follows the number is no unit.
            if low in ("", high) and high != "k" and high and is_unit(high):
                value.unit = value.unit or high
        ends = {}
        for end, text in texts.items():
            with suppress(_Unclear):  # It is empty, or names another parameter.
                ends[end] = self._number(row, text, value.unit)
        scale = point.scale
        counts = scale != 1 and all(re.fullmatch(r"[-+]?\d+|0x\w+", texts[end]) for end in ends)
        if (counts and scale > 1) or any(encode(point, n, ModbusOptions()) is None for n in ends.values()):
            return  # The limit stays open, and the review shows the row.
        value.min, value.max = ends.get("min"), ends.get("max")
        if counts and any(ends.values()):
            self._assumed["ranges"].append(key)
            self._edits["ranges"] += [
                Edit(path=["safety", "hard_limits", key, end], was=number, value=round(number * scale, 12))
                for end, number in ends.items()
            ]

    def _ask_about_addresses(self) -> None:
        plain = self._plain
        padded = not (self._hex or self._decimal or self._references) and any(
            re.fullmatch(r"0\d{3}", each.digits) and each.address == int(each.digits) > 9 for each in plain
        )
        from_zero = any(each.address == 0 for each in plain)
        if not plain or (from_zero and not padded and not self._references):
            return
        choices = {}
        for radix in ("", "hex-")[: 1 + padded]:
            for base in (0, 1)[: 2 - from_zero]:
                choices[f"{radix}{base}"] = [
                    Edit(path=[*path, "address"], was=each.address, value=meant)
                    for each in plain
                    if (meant := (int(each.digits, 16) if radix else each.address) - base) != each.address
                    for path in each.paths
                ]
        if self._references and not self._from_one:
            choices["whole"] = _sent_whole(plain)
        text = (
            f"Do the table's addresses count from 0, as on the wire, or from 1? The draft sends "
            f"{plain[0].digits} as {plain[0].address}. Read a register whose value you know to find out."
        )
        text += " Answer hex-0 or hex-1 if they are hexadecimal." * padded
        text += " Answer whole if 40000 is sent as 40000." * ("whole" in choices)
        self._draft.ask("address_base", text, plain[0].origin, choices)

    def _ask_about_references(self) -> None:
        """Some vendors' 40125 is sent as 40125. A table that has a 40001 or a 30001 is taken at its word."""
        numbered = self._numbered
        if not numbered or any(each.address == 0 or int(each.digits) > 0xFFFF for each in numbered):
            return
        choices = {"reference": [], "whole": _sent_whole(numbered)}
        text = (
            f"Is {numbered[0].digits} a reference that is sent as {numbered[0].address}, as in the draft, "
            "or is it sent whole? If whole, check each `table` in protocol.yaml too. "
            "Read a register whose value you know to find out."
        )
        self._draft.ask("address_base", text, numbered[0].origin, choices)

    def _ask_about_the_rest(self) -> None:
        draft = self._draft
        # The properties come first, as they do in protocol.yaml.
        points = {name: self._points[name] for name in (*draft.properties, *draft.actions)}
        self._assumed["overlap"] = _overlaps(points)
        choices = {
            "scale": {"multiplied": [], "divided": self._edits["scale"]},
            "ranges": {"unit": [], "counts": self._edits["ranges"]},
        }
        for key, text in _ASSUMPTIONS.items():
            if names := self._assumed[key]:
                draft.ask(key, text.format(", ".join(names)), None, choices.get(key))
        if any(each.type.endswith(("32", "64")) for each in points.values()):
            low_first = [Edit(path=["protocol", "modbus", "word_order"], value="little")]
            text = "Of a value in several registers, is the high word first, as in the draft, or the low one?"
            draft.ask("word_order", text, None, {"high": [], "low": low_first})


def _sent_whole(addresses: list[_Written]) -> list[Edit]:
    return [
        Edit(path=[*path, "address"], was=each.address, value=int(each.digits))
        for each in addresses
        for path in each.paths
    ]


def _overlaps(points: dict[str, Point]) -> list[str]:
    """A bit is only read, and may be part of any register."""
    owners: dict[tuple[str, int], str] = {}
    pairs = []
    for name, point in points.items():
        size = 0 if point.bit is not None else count(point)
        others = {owners.setdefault((point.table, point.address + n), name) for n in range(size)}
        pairs += [f"{other} and {name}" for other in sorted(others - {name})]
    return pairs
