"""Labware, samples and stock: look at the inventory, load it and correct it."""

import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command
from hardware_mcp.client.result_types import (
    AnyInventoryResult,
    HistoryEntry,
    InventoryEdited,
    Mixture,
    SampleRegistered,
    Share,
)
from hardware_mcp.model.errors import Refused, quoted

_LABWARE = ("barcode", "kind", "slot", "lid", "seal", "tips_left", "uncertain")
_BARCODE = argument("barcode", metavar="BARCODE")
_SUBJECT = (
    argument("labware", metavar="BARCODE|SLOT", nargs="?"),
    argument("well", metavar="WELL", nargs="?"),
    argument("--sample", metavar="NAME"),
)
_SEAL = argument("--seal", metavar="TYPE", help="the seal's type, or none")
_VOLUME = argument("--volume", metavar="AMOUNT", help='in uL, or with a unit: "2 mL"')
_LABELS = ("substance", "solvent", "lot", "role", "concentration")
_LIQUID = (
    _VOLUME,
    argument("--mass", metavar="AMOUNT", help="of a solid, in mg or with a unit"),
    *(argument(f"--{name}", metavar="NAME") for name in ("substance", "solvent", "lot")),
    argument("--role", help="sample, standard, blank, positive_control, negative_control or none"),
    argument("--concentration", metavar="AMOUNT", help='with its unit: "10 uM", "2 mg/mL", 10x'),
    argument("--dilution", metavar="FACTOR", help="10 or 1:10"),
)
_CONTENT = (
    argument("--well", metavar="WELL", action="append", help="repeatable; labware with one well needs none"),
    argument("--sample", metavar="NAME"),
    *_LIQUID,
)
_SHOWN_SAMPLES = 6


def _every_page(call: Call, **params: object) -> AnyInventoryResult:
    answer = call.link.call("inventory", params)
    while page := answer.pop("next_page", None):
        more = call.link.call("inventory", {**params, "page": page})
        answer |= {key: answer[key] + each if isinstance(each, list) else each for key, each in more.items()}
    return cast(AnyInventoryResult, answer)


@command("inventory list")
def list_(call: Call) -> Output:
    """List labware, free slots, stock and what is uncertain."""
    return Output(_every_page(call), _show_list)


def _show_list(data: AnyInventoryResult) -> None:
    rows = (
        [None if each.get(key) is False else each.get(key) for key in _LABWARE] for each in data["labware"]
    )
    empty = "No labware yet. See `hwmcp inventory add` and `hwmcp inventory load`."
    display.table([key.replace("_", " ") for key in _LABWARE], rows, empty=empty)
    stock = {
        each["name"]: "not counted" if each["count"] is None else each["count"] for each in data["stock"]
    }
    tips = {each["name"]: f"{each['kind']} holding {each['volume_ul']:g} uL" for each in data["tips"]}
    display.fields({"free slots": data["free_slots"], **stock, **tips})
    uncertain = ([each["name"], each["what"], each["action_id"]] for each in data["uncertain"])
    display.table(("name", "what", "since"), uncertain, title="Uncertain")


@command("inventory show", *_SUBJECT)
def show(call: Call) -> Output:
    """Show what labware holds, or where a sample is."""
    return Output(_every_page(call, **_subject(call)), _show_wells)


def _subject(call: Call) -> dict[str, object]:
    args = call.args
    if not (args.labware or args.sample):
        raise UsageError("Name a barcode or a slot, or give --sample.", hint="See `hwmcp inventory list`.")
    return {"labware": args.labware, "well": args.well, "sample": args.sample}


def _show_wells(data: AnyInventoryResult) -> None:
    if data.get("barcode", "") is None:
        display.say(data["slot"], "is empty.")
    display.fields({key: data.get(key) for key in _LABWARE})
    wells = data.get("wells", [])
    rows = (
        (
            *(each.get(key) for key in ("labware", "slot", "well")),
            each["samples"] if len(wells) == 1 else _some(each["samples"]),
            f"{each['volume_ul']:.12g}",
            each["role"],
            _concentrations(each),
            _dilution(each),
            _some([_content(content) for content in each["contents"]], each.get("more_contents", 0)),
            each.get("columns"),
            each.get("uncertain"),
        )
        for each in wells
    )
    empty = "It is in no well now. `hwmcp inventory history` has its past." if "sample" in data else ""
    columns = ("labware", "slot", "well", "sample", "uL", "role", "concentration", "dilution", "contents")
    display.table((*columns, "more", "uncertain since"), rows, empty=empty)


def _some(names: list[str], more: int = 0) -> list[str]:
    more += len(names[_SHOWN_SAMPLES:])
    return names[:_SHOWN_SAMPLES] + [f"and {more} more"] * bool(more)


def _concentrations(well: Mixture) -> list[str]:
    return _some(
        [
            f"{name} " + ("not known" if each["value"] is None else f"{each['value']:.6g} {each['unit']}")
            for name, each in well["concentrations"].items()
        ]
    )


def _dilution(well: Mixture) -> str:
    return "" if well.get("dilution", 1) == 1 else f"1:{well['dilution']:.6g}"


def _mixture(well: Mixture) -> str:
    parts = [*_some(well["samples"]), well["role"], *_concentrations(well), _dilution(well)]
    return ", ".join(filter(None, (*parts, *map(_content, well["contents"])))) or "empty"


def _detail(entry: HistoryEntry) -> str | None:
    if "before" in entry:
        return f"was: {_mixture(entry['before'])}; now: {_mixture(entry['after'])}"
    return _content(entry) or entry.get("seal_type")


def _content(content: Share | HistoryEntry) -> str:
    quantities = (content.get("volume_ul"), "uL"), (content.get("mass_mg"), "mg")
    amounts = [f"{value:g} {unit}" for value, unit in quantities if value]
    lot = content.get("lot") and f"(lot {content['lot']})"
    whose = f"of {content.get('sample')}" if content.get("sample") else None
    return " ".join(filter(None, (*amounts, content.get("substance"), lot, whose)))


@command("inventory history", *_SUBJECT, argument("--page", type=int, help="50 entries each"))
def history(call: Call) -> Output:
    """Show the past of labware, a well or a sample, newest first, back to its sources."""
    return Output(call.ask("inventory", **_subject(call), history=True, page=call.args.page), _show_history)


def _show_history(data: AnyInventoryResult) -> None:
    rows = (
        (
            display.local_time(each["at"]),
            each["action"] if each["do"] == "need" else each["do"],
            ":".join(each[key] for key in ("labware", "well") if key in each),
            _detail(each),
            each.get("sources") or (each.get("slot") if each["do"] == "move" else each.get("from")),
            each.get("to") or (each.get("slot") if each["do"] in ("register", "hand_in") else None),
            _some(each.get("samples", [])),
            *(each.get(key) for key in ("device", "agent", "status")),
        )
        for each in data.get("history", ())
    )
    columns = ("time", "what", "where", "detail", "from", "to", "sample", "device", "by", "status")
    display.table(columns, rows, empty="Nothing has happened to it.")
    if data.get("next_page"):
        display.say(f"There is more: --page {data['next_page']}")


def _amount(name: str, unit: str, text: str | None) -> float | None:
    from hardware_mcp.model.capabilities import ValueSpec
    from hardware_mcp.model.values import convert

    return None if text is None else float(convert(name, ValueSpec(type="number", unit=unit), text))


def _liquid(call: Call) -> dict[str, object]:
    from hardware_mcp.model.concentration import parse_dilution

    args = call.args
    content = {name: getattr(args, name) for name in _LABELS} | {
        "volume_ul": _amount("--volume", "uL", args.volume),
        "mass_mg": _amount("--mass", "mg", args.mass),
        "dilution": args.dilution and parse_dilution(args.dilution),
    }
    return {name: value for name, value in content.items() if value is not None}


def _wells(call: Call) -> list[dict[str, object]]:
    args = call.args
    given = _liquid(call) | ({} if args.sample is None else {"sample": args.sample})
    if args.well and not given:
        raise UsageError("Nothing is said about the well.", hint="An empty well has --volume 0.")
    return [{"well": well, **given} for well in args.well or [None]] if given else []


def _edited(call: Call, what: str, verb: str, /, **params: object) -> Output:
    def show(data: InventoryEdited) -> None:
        display.say(verb, data["labware"], f"(wells: {data['wells']})" if data["wells"] else "")
        if data["still_uncertain"]:
            display.say(f"Still uncertain: {data['still_uncertain']}. See `hwmcp inventory list`.")
        display.fields({"Kept with the wells": data.get("kept_columns"), "Note": data.get("note")})
        for warning in data.get("warnings", ()):
            display.say("Warning:", warning, style="yellow")

    return Output(call.ask_as_operator(f"inventory_{what}", **params), show)


@command(
    "inventory add",
    _BARCODE,
    argument("kind", metavar="KIND", help="such as plate_96 or tips_300"),
    argument("slot", metavar="SLOT", nargs="?", help="such as hotel/1"),
    argument("--lid", action="store_true", help="it has a lid on"),
    _SEAL,
    *_CONTENT,
)
def add(call: Call) -> Output:
    """Add labware to the inventory (operator)."""
    params = {name: getattr(call.args, name) for name in ("barcode", "kind", "slot", "lid", "seal")}
    return _edited(call, "add", "Added", **params, wells=_wells(call))


@command(
    "inventory load",
    argument("file", metavar="FILE", type=Path, help="CSV or xlsx: a list of wells, grids, or a rack scan"),
    *(argument(f"--{name}", help="if the file does not say") for name in ("barcode", "kind", "slot")),
    _SEAL,
    argument("--volume", metavar="AMOUNT", help="of each used well for which the file has none"),
    argument("--sheet", metavar="NAME"),
    argument("--encoding", metavar="NAME", help="of a CSV file that is not UTF-8, such as gbk"),
    argument("--replace", action="store_true", help="replace the contents of labware that has some"),
    argument("--pools", action="store_true", help="a well may stand on several lines, with several samples"),
)
def load(call: Call) -> Output:
    """Load a plate map, whole or not at all (operator)."""
    from hardware_mcp.catalog.plate_maps import read_plate_map

    args = call.args
    given = {name: getattr(args, name) for name in ("barcode", "kind", "slot", "seal")}
    given["volume_ul"] = _amount("--volume", "uL", args.volume)
    given = {name: value for name, value in given.items() if value is not None}
    read = read_plate_map(args.file, given, sheet=args.sheet, encoding=args.encoding, pools=args.pools)
    outcome = _edited(call, "load", "Loaded", rows=read.rows, replace=args.replace)
    data = {**(outcome.data or {}), "kept_columns": read.kept}
    warnings = [*read.warnings, *cast("list[str]", data.get("warnings", []))]
    return Output(data | {"warnings": warnings}, outcome.show)


@command(
    "inventory scan",
    argument("--into", metavar="BARCODE", help="book each as a sample in this rack's next well (operator)"),
    argument("--along", choices=("columns", "rows"), default="columns", help="A1, B1… or A1, A2…"),
    *_LIQUID,
)
def scan(call: Call) -> Output:
    """Find or register what a barcode scanner types, one barcode a line."""
    rack, liquid, code = call.args.into, _liquid(call), 0
    if liquid and not rack:
        raise UsageError("Only samples that are registered have contents.", hint="Give --into BARCODE.")
    if rack:
        call.need_token()
        call.ask("inventory", labware=rack)
    if call.at_terminal:
        display.say("Scan a barcode. To end, press Enter twice.", stderr=True)
    for barcode in _scanned(call):
        try:
            if rack:
                params = {"barcode": rack, "sample": barcode, "along": call.args.along, **liquid}
                call.emit(call.ask("inventory_register", **params), _show_registered)
            else:
                call.emit(_find(call, barcode), _show_found)
        except Refused as refusal:
            if refusal.code not in ("not_found", "invalid_argument"):
                raise
            # The person looks at the tubes and not at the screen.
            print("\a" * call.at_terminal, end="", file=sys.stderr)
            call.emit(refusal.answer() | {"scanned": barcode}, display.problem)
            code = 3
    return Output(None, code=code)


def _scanned(call: Call) -> Iterator[str]:
    """A scanner may put an AIM identifier such as `]C1` first, and a tab or control characters around it."""
    after_barcode = False
    for line in sys.stdin:
        fields = re.split(r"[\t\r\n]", unicodedata.normalize("NFKC", line))
        plain = (re.sub(r"[\x00-\x1f\ufeff]", "", each).strip() for each in fields)
        barcodes = list(filter(None, (re.sub(r"^\][A-Za-z]\w", "", each) for each in plain)))
        yield from barcodes
        # A terminal makes two line ends of a scanner's CR LF, so the first empty line may be the scanner's.
        if call.at_terminal and not (barcodes or after_barcode):
            return
        after_barcode = bool(barcodes)


def _find(call: Call, barcode: str) -> AnyInventoryResult:
    for subject in ("labware", "sample") if "/" not in barcode else ("sample",):
        try:
            return _every_page(call, **{subject: barcode})
        except Refused as refusal:
            if refusal.code != "not_found":
                raise
    hint = "Register it with `hwmcp inventory add`, or with `hwmcp inventory scan --into RACK`."
    raise Refused("not_found", f"The lab has no labware, tube or sample {quoted(barcode)}.", hint=hint)


def _show_found(data: AnyInventoryResult) -> None:
    display.fields({"sample": data.get("sample")})
    _show_wells(data)


def _show_registered(data: SampleRegistered) -> None:
    display.say(data["sample"], "goes into", f"{data['labware'][0]}:{data['well']}")
    for warning in data.get("warnings", ()):
        display.say("Warning:", warning, style="yellow")


@command(
    "inventory move", _BARCODE, argument("slot", metavar="SLOT", nargs="?", help="none: out of all slots")
)
def move(call: Call) -> Output:
    """Say where labware is. Nothing is moved (operator)."""
    return _edited(call, "move", "Booked the place of", barcode=call.args.barcode, slot=call.args.slot)


@command("inventory remove", _BARCODE)
def remove(call: Call) -> Output:
    """Remove labware from the inventory. Its history stays (operator)."""
    return _edited(call, "remove", "Removed", barcode=call.args.barcode)


@command(
    "inventory set",
    _BARCODE,
    argument("--lid", choices=("on", "off")),
    _SEAL,
    argument("--tips-left", type=int, metavar="N", help="the last N, counted column by column"),
    *_CONTENT,
)
def set_(call: Call) -> Output:
    """Correct a lid, a seal, tips or what wells hold (operator)."""
    args = call.args
    params = {"lid": args.lid and args.lid == "on", "seal": args.seal, "tips_left": args.tips_left}
    return _edited(call, "set", "Corrected", barcode=args.barcode, **params, wells=_wells(call))


@command(
    "inventory stock",
    argument("name", metavar="DEV/NAME", help="a consumable, or DEV/tip: 0 is no tip, 1 an empty one"),
    argument("count", metavar="COUNT", help="`none` stops the counting"),
)
def stock(call: Call) -> Output:
    """Say how much of a consumable is left (operator)."""
    count = None if call.args.count.lower() == "none" else call.args.count
    return _edited(call, "stock", f"Booked {call.args.name}", name=call.args.name, count=count)


@command(
    "inventory confirm",
    argument(
        "name", metavar="NAME", nargs="?", help="a barcode, BARCODE:WELL, a slot, a stock or an action's id"
    ),
    argument("--all", action="store_true"),
)
def confirm(call: Call) -> Output:
    """Say that the inventory is right about what is uncertain (operator)."""
    if bool(call.args.name) == call.args.all:
        raise UsageError(
            "Give either a name or --all.", hint="`hwmcp inventory list` shows what is uncertain."
        )
    return _edited(call, "confirm", "Confirmed", name=call.args.name)
