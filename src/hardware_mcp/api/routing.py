"""Where an operation goes on a gateway. A lab with no benches answers every operation itself."""

from dataclasses import dataclass
from enum import Enum, auto


class Route(Enum):
    LOCAL = auto()
    """The gateway answers, and no bench is asked."""
    DEVICE = auto()
    """To the bench that has the request's `device`. A request that names none goes as `LOCAL` does."""
    WRITE = auto()
    """The same, once the request's `action_id` has been bound to that bench, so that it acts only once."""
    ACTION = auto()
    """To the bench that has the request's `action_id`. A request with a `run_id` goes as `RUN` does."""
    RUN = auto()
    """To the gateway's own run of that `run_id`, or else to the bench that has it."""
    ARTIFACT = auto()
    """To the nearest copy of the artifact `id`."""
    LABWARE = auto()
    """To the bench that has the request's `barcode`."""
    COMBINED = auto()
    """Several benches have a part in it, and a function in `federation/routes` combines them."""


@dataclass(frozen=True)
class MergedList:
    """To every bench, or to that of the request's `device`. The result holds only their lists, as one."""

    key: str
    sort_by: str | None = None


@dataclass(frozen=True)
class ListedItem:
    """To the bench whose answer to the operation `listing` has an item with the request's `id`."""

    listing: str


Routing = Route | MergedList | ListedItem


class Cluster(Enum):
    """What an operation needs where several gateways share a database. Their leader executes the runs."""

    NOTHING = auto()
    READS_RUNS = auto()
    """The leader answers for runs that are under way. The request may be repeated."""
    CHANGES_RUNS = auto()
    """The leader carries it out, if it is about a run."""
    READS_DATABASE = auto()
    """The gateway first catches up with the database."""
    CHANGES_TOKENS = auto()
    """The other gateways are told before it is answered."""
