"""The journal's events as callers follow them."""

import asyncio

from hardware_mcp.journal.events import Event
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.kernel.tasks import until_set
from hardware_mcp.model.access import Caller
from hardware_mcp.model.events import EventKind, JournalEvent
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.record import Result

EVENTS_PAGE = 50
FOR_OPERATORS = ("token_", "experience_prop")
"""How the kinds of event start that nobody else is shown."""


class EventPage(Result):
    events: list[JournalEvent]
    cursor: int
    """Give it to the next `wait`."""


def may_see(caller: Caller, kind: str) -> bool:
    return caller.is_at_least("operator") or not kind.startswith(FOR_OPERATORS)


async def events_after(
    kernel: Kernel, caller: Caller, cursor: int, device: str | None, wait_s: float
) -> EventPage:
    def shown(event: Event) -> bool:
        private = (event.device or "").endswith(TWIN_SUFFIX) and event.agent != caller.name
        return not private and may_see(caller, event.kind)

    news = asyncio.Event()
    unsubscribe = kernel.journal.subscribe(lambda event: news.set())
    deadline = asyncio.get_running_loop().time() + wait_s
    try:
        await kernel.journal.settled()
        while True:
            news.clear()
            page = await kernel.journal.events_after(cursor, device=device, limit=EVENTS_PAGE)
            cursor = page[-1].seq if page else cursor
            events = [event.shown() for event in page if shown(event)]
            left_s = deadline - asyncio.get_running_loop().time()
            if events or (left_s <= 0 and not page):
                return EventPage(events=events, cursor=cursor)
            await (asyncio.sleep(0) if page else until_set(news, left_s))
    finally:
        unsubscribe()


def last_news(kernel: Kernel) -> int:
    """The number of the last event that is more than a reading."""
    query = f"SELECT seq FROM events WHERE kind != '{EventKind.READ}' ORDER BY seq DESC LIMIT 1"
    return int((kernel.journal.read.db.execute(query).fetchone() or [0])[0])
