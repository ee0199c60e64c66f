"""Commands about kinds of labware: labware list and labware add."""

import os
from contextlib import suppress
from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Json, Refused


@command(
    "labware list", argument("words", metavar="WORDS", nargs="*", help="to find in a name or description")
)
def list_(call: Call) -> Output:
    """List the lab's kinds of labware, and those that PyLabRobot's library could add."""
    from hardware_mcp.api.federation_port import is_gateway
    from hardware_mcp.catalog import policy_store
    from hardware_mcp.catalog.labware import lab_file, pylabrobot_library
    from hardware_mcp.model.shipped_labware import summaries

    root = None if call.url else call.root_if_any
    has_benches = root and layout.journal_file(root).exists() and is_gateway(policy_store.load_applied(root))
    answer: Json = dict(call.ask("labware_kinds")) if call.url or has_benches else {"kinds": []}
    in_force = {each["name"] for each in answer["kinds"]}
    written = summaries(lab_file.own_kinds(root) if root else {})
    kinds = answer["kinds"] + [k.to_json() for k in written if not call.url and k.name not in in_force]
    library: list[Json] = []
    with suppress(Refused):  # Without PyLabRobot.
        library = [{"name": name, "form": form} for name, form in pylabrobot_library.addable().items()]
    words = " ".join(call.args.words).casefold().split()

    def matches(kind: Json) -> bool:
        text = f"{kind['name']} {kind['form']} {kind.get('description', '')}".casefold()
        return all(word in text for word in words)

    found = answer | {"kinds": list(filter(matches, kinds)), "library": list(filter(matches, library))}
    return Output(found, lambda data: _show_list(data, with_library=bool(words)))


def _show_list(data: Json, *, with_library: bool) -> None:
    rows = [
        [
            *(each[key] for key in ("name", "form")),
            f"{each['rows']} x {each['columns']}",
            *(each.get(key) for key in ("capacity_ul", "source", "bench")),
        ]
        for each in data["kinds"]
    ]
    display.table(["Kind", "Form", "Wells", "uL", "From", "Bench"], rows, empty="The lab has no such kind.")
    if with_library:
        title = "In PyLabRobot's library, for `hwmcp labware add NAME`"
        display.table(["Name", "Form"], (list(each.values()) for each in data["library"]), title=title)
    elif data["library"]:
        display.say(
            f"`hwmcp labware list WORDS` also searches the {len(data['library'])} in PyLabRobot's library."
        )


@command(
    "labware add",
    argument("what", metavar="NAME|FILE", help="a name in PyLabRobot's library, or an Opentrons definition"),
    argument("--as", dest="name", metavar="KIND", help="the name to give it (its own)"),
    argument("--capacity", metavar="AMOUNT", help="of one well, such as 200uL (as the definition says)"),
)
def add(call: Call) -> Output:
    """Write a kind of labware into lab.yaml, for `apply` to activate."""
    from hardware_mcp.catalog.labware import lab_file, opentrons, pylabrobot_library
    from hardware_mcp.model.capabilities import ValueSpec
    from hardware_mcp.model.values import convert

    root, what, capacity_ul = call.root, call.args.what.strip(), None
    if call.args.capacity is not None:
        capacity_ul = float(convert("--capacity", ValueSpec(type="number", unit="uL"), call.args.capacity))
    if what.lower().endswith(".json") or "/" in what or "\\" in what or os.path.isfile(what):  # noqa: PTH113
        imported = opentrons.read_definition(Path(what), capacity_ul)
    else:
        imported = pylabrobot_library.read_product(what, capacity_ul)
    name = lab_file.spelt_as_shipped(call.args.name or imported.name)
    added = lab_file.add_kind(root, name, imported.kind)
    kind = imported.kind.model_dump(exclude_none=True)
    return Output({"name": name, "added": added, **kind, "notes": imported.notes}, _show_added)


def _show_added(data: Json) -> None:
    wells = f"{data['rows']} x {data['columns']} of {data['capacity_ul']:.10g} uL"
    where = "is now" if data["added"] else "was already"
    display.say(f"The kind {data['name']} ({data['form']}, {wells}) {where} in lab.yaml.")
    for note in data["notes"]:
        display.say(note)
    display.say("It takes effect with `hwmcp apply`.")
