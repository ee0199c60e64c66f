"""What has happened to each labware, well and sample. Entries and their index are facts in the journal."""

import heapq
import itertools
from collections.abc import Iterable, Iterator

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.journal import Journal
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.errors import Json

ENTRIES, INDEX = "inventory_entry", "inventory_index"
_NOW = 10**12 - 1
_Trail = tuple[str, str]
"""What the index lists entries under: all of a `labware`, those about it as a `whole`, all of a `well`,
what has gone `into` a well, and all that names a `sample`."""


class History:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        last = journal.read.fact_before(ENTRIES, "", f"{_NOW}")
        self._numbers = itertools.count(int(last[0]) + 1 if last else 1)

    def entries(self, steps: Iterable[Json], about: Json) -> Facts:
        entries: dict[str, Json | None] = {}
        index: dict[str, Json | None] = {}
        at = self._journal.event("").at
        for step in steps:
            number = next(self._numbers)
            told = {name: value for name, value in step.items() if value not in (None, [])}
            entries[f"{number:012}"] = {"at": at, **told, **about}
            index |= {_prefix(trail) + f"{number:012}": {} for trail in _trails_of(step)}
        return {ENTRIES: entries, INDEX: index} if entries else {}


class Past:
    """Follows the entries back. That may take long, so give it a query's reader."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def of_labware(self, barcode: str) -> Iterator[Json]:
        return self._follow([("labware", barcode)])

    def of_well(self, barcode: str, well: str) -> Iterator[Json]:
        return self._follow([("well", f"{barcode}:{well}"), ("whole", barcode)])

    def of_sample(self, name: str, wells: Iterable[str]) -> Iterator[Json]:
        """`wells` hold it now, as `barcode:well`."""
        return self._follow([("sample", name), *(trail for well in wells for trail in _behind(well))])

    def _follow(self, trails: list[_Trail]) -> Iterator[Json]:
        """Newest first. Each transfer adds what had gone into its sources, and where they had been."""
        waiting: list[tuple[int, _Trail]] = []
        open_trails: set[_Trail] = set()

        def advance(trail: _Trail, before: int) -> None:
            prefix = _prefix(trail)
            if found := self._reader.fact_before(INDEX, prefix, f"{prefix}{before:012}"):
                heapq.heappush(waiting, (-int(found[0].removeprefix(prefix)), trail))

        def start(more: Iterable[_Trail], before: int) -> None:
            for trail in {(kind, name.casefold()) for kind, name in more} - open_trails:
                open_trails.add(trail)
                advance(trail, before)

        start(trails, _NOW)
        while waiting:
            number, here = -waiting[0][0], []
            while waiting and waiting[0][0] == -number:
                here.append(heapq.heappop(waiting)[1])
            found = self._reader.fact_before(ENTRIES, "", f"{number + 1:012}")
            assert found
            entry = found[1]
            began = entry.pop("first", False) and entry["status"] == "succeeded"
            for trail in here:
                # Before that, the well held something else, or the barcode was another labware's.
                if (trail[0] == "into" and began) or (trail[0] == "whole" and entry["do"] == "register"):
                    open_trails.discard(trail)
                else:
                    advance(trail, number)
            start(_leads(entry, here), number)
            yield entry


def _leads(entry: Json, trails: list[_Trail]) -> Iterator[_Trail]:
    """The wells whose past belongs to the story that these trails tell."""
    if "well" not in entry:
        return
    well = f"{entry['labware']}:{entry['well']}"
    if any(kind == "sample" for kind, _ in trails) and not (
        "sources" in entry or entry["do"] in ("add", "fill")
    ):
        yield from _behind(well)
    ours = {well.casefold(), entry["labware"].casefold()}
    if any(kind == "sample" or name in ours for kind, name in trails):
        for source in entry.get("sources", ()):
            yield from _behind(source)


def _behind(well: str) -> list[_Trail]:
    return [("into", well), ("whole", well.partition(":")[0])]


def _trails_of(step: Json) -> Iterator[_Trail]:
    yield from (("sample", name) for name in step.get("samples", ()))
    if barcode := step.get("labware"):
        yield "labware", barcode
        if "well" not in step:
            yield "whole", barcode
            return
        yield "well", f"{barcode}:{step['well']}"
        if "first" in step or step["do"] in ("need", "confirm"):
            yield "into", f"{barcode}:{step['well']}"
    if step["do"] == "transfer":
        for source in step["sources"]:
            yield from (("well", source), ("labware", source.partition(":")[0]))


def _prefix(trail: _Trail) -> str:
    # No name holds a control character, so one trail's keys never begin with another's.
    return f"{trail[0]} {trail[1].casefold()}\x1f"
