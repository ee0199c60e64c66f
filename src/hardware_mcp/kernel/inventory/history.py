"""What has happened to each labware, well and sample. Entries and their index are facts in the journal."""

import heapq
import itertools
from collections.abc import Iterable, Iterator

from hardware_mcp.journal.events import Facts
from hardware_mcp.journal.reader import Reader
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.inventory import EntryStatus, HistoryEntry, InventoryStep

ENTRIES, INDEX = "inventory_entry", "inventory_index"
_NOW = 10**12 - 1
_IndexKey = tuple[str, str]
"""What the index lists entries under: all of a `labware`, those about it as a `whole`, all of a `well`,
what has gone `into` a well, and all that names a `sample`."""


class HistoryWriter:
    def __init__(self, reader: Reader, clock: Clock) -> None:
        self._clock = clock
        last = reader.fact_before(ENTRIES, "", f"{_NOW}")
        self._numbers = itertools.count(int(last[0]) + 1 if last else 1)

    def facts(self, steps: Iterable[InventoryStep], status: EntryStatus, **origin: str | None) -> Facts:
        """`origin` is the entries' `agent` and, for an action, its `device`, `action` and `action_id`."""
        common = {"at": self._clock.stamp(), **origin, "status": status.value}
        numbered = {f"{next(self._numbers):012}": step for step in steps}
        if not numbered:
            return {}
        return {
            ENTRIES: {
                number: {name: value for name, value in step.to_json().items() if value != []} | common
                for number, step in numbered.items()
            },
            INDEX: {
                _prefix(key) + number: {} for number, step in numbered.items() for key in _index_keys(step)
            },
        }


class HistoryReader:
    """Follows the entries back. That may take long, so give it a query's reader."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def of_labware(self, barcode: str) -> Iterator[HistoryEntry]:
        return self._follow([("labware", barcode)])

    def of_well(self, barcode: str, well: str) -> Iterator[HistoryEntry]:
        return self._follow([("well", f"{barcode}:{well}"), ("whole", barcode)])

    def of_sample(self, name: str, wells: Iterable[str]) -> Iterator[HistoryEntry]:
        """`wells` hold it now, as `barcode:well`. The past of what it was pooled with is left out."""
        keys = [("sample", name), *(key for well in wells for key in _upstream(well))]
        return self._follow(keys, {name.casefold()})

    def _follow(self, keys: list[_IndexKey], names: set[str] | None = None) -> Iterator[HistoryEntry]:
        """Newest first. Each transfer adds what had gone into its sources, and where they had been.

        `names` are those that the sample has had. An entry that names only other samples is passed over.
        """
        waiting: list[tuple[int, _IndexKey]] = []
        followed: set[_IndexKey] = set()

        def advance(key: _IndexKey, before: int) -> None:
            prefix = _prefix(key)
            if found := self._reader.fact_before(INDEX, prefix, f"{prefix}{before:012}"):
                heapq.heappush(waiting, (-int(found[0].removeprefix(prefix)), key))

        def start(more: Iterable[_IndexKey], before: int) -> None:
            for key in {(kind, name.casefold()) for kind, name in more} - followed:
                followed.add(key)
                advance(key, before)

        start(keys, _NOW)
        while waiting:
            number, here = -waiting[0][0], []
            while waiting and waiting[0][0] == -number:
                here.append(heapq.heappop(waiting)[1])
            found = self._reader.fact_before(ENTRIES, "", f"{number + 1:012}")
            assert found
            entry = HistoryEntry.model_validate(found[1])
            began = entry.first and entry.status is EntryStatus.SUCCEEDED
            entry.first = None
            for key in here:
                # Before that, the well held something else, or the barcode was another labware's.
                if (key[0] == "into" and began) or (key[0] == "whole" and entry.do == "register"):
                    followed.discard(key)
                else:
                    advance(key, number)
            if names and entry.samples and names.isdisjoint(map(str.casefold, entry.samples)):
                continue
            if names and entry.before and entry.before.sample and not began:
                names.add(entry.before.sample.casefold())
            start(_further_keys(entry, here, began=bool(began)), number)
            yield entry


def _further_keys(entry: HistoryEntry, keys: list[_IndexKey], *, began: bool) -> Iterator[_IndexKey]:
    """What else to follow, having come to this entry by these keys."""
    if not (entry.labware and entry.well):
        return
    well = f"{entry.labware}:{entry.well}"
    of_sample = any(kind == "sample" for kind, _ in keys)
    is_source = entry.do in ("add", "fill") and (began or not entry.before)
    if of_sample and not (entry.sources or is_source):
        yield from _upstream(well)
    if of_sample or any(name in (well.casefold(), entry.labware.casefold()) for _, name in keys):
        for source in entry.sources or ():
            yield from _upstream(source)


def _upstream(well: str) -> list[_IndexKey]:
    return [("into", well), ("whole", well.partition(":")[0])]


def _index_keys(step: InventoryStep) -> Iterator[_IndexKey]:
    yield from (("sample", name) for name in step.samples or ())
    if step.labware:
        yield "labware", step.labware
        if step.well is None:
            yield "whole", step.labware
            return
        yield "well", f"{step.labware}:{step.well}"
        if step.first is not None or step.do in ("need", "confirm"):
            yield "into", f"{step.labware}:{step.well}"
    if step.do == "transfer":
        for source in step.sources or ():
            yield from (("well", source), ("labware", source.partition(":")[0]))


def _prefix(key: _IndexKey) -> str:
    # No name holds a control character, so one prefix never begins with another.
    return f"{key[0]} {key[1].casefold()}\x1f"
