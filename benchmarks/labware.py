"""Imports every Opentrons definition below PATH and PyLabRobot's library, and says why some do not load.

PATH is shared-data/labware/definitions of https://github.com/Opentrons/opentrons. Nothing is downloaded.
"""

import argparse
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from hardware_mcp.catalog.labware import lab_file, opentrons, pylabrobot_library
from hardware_mcp.model.errors import Refused


def outcome(read):
    """As `hwmcp labware add` does it, so that what counts as loaded has been read back from a lab.yaml."""
    try:
        imported = read()
        with tempfile.TemporaryDirectory() as folder:
            lab_file.add_kind(Path(folder), imported.name, imported.kind)
            assert lab_file.own_kinds(Path(folder)) == {imported.name: imported.kind}
    except Refused as refusal:
        return f"refused: {refusal.message}"
    return "loads" if imported.kind.geometry else f"loads. {imported.notes[-1]}"


def report(title, readers, names):
    outcomes = defaultdict(list)
    for name, read in readers.items():
        outcomes[outcome(read)].append(name)
    loaded = sum(len(found) for what, found in outcomes.items() if what.startswith("loads"))
    print(f"{title}: {loaded} of {len(readers)} load")
    for what, found in sorted(outcomes.items()):
        print(f"{len(found):6}  {what}")
        if names and what != "loads":
            print("        " + ", ".join(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--names", action="store_true", help="name those that do not load whole")
    args = parser.parse_args()
    schemas = defaultdict(dict)
    for file in sorted(args.path.rglob("*.json")):
        name = file.relative_to(args.path)
        schemas[name.parts[0] if name.parts[0].isdigit() else "any"][str(name)] = partial(
            opentrons.read_definition, file
        )
    if not schemas:
        parser.error(f"there is no definition below {args.path}")
    for schema, readers in schemas.items():
        report(f"Opentrons, schema {schema}", readers, args.names)
    library = {name: partial(pylabrobot_library.read_product, name) for name in pylabrobot_library.products()}
    report("PyLabRobot", library, args.names)


if __name__ == "__main__":
    main()
