"""Who is told of which events. An event costs nothing for those who did not ask for its kind."""

import logging
from collections.abc import Callable

from hardware_mcp.journal.events import Event

Callback = Callable[[Event], None]
KindFilter = Callable[[str], bool]
"""Whether a kind of event matters. It must always give the same answer."""
_log = logging.getLogger(__name__)


def every_kind(kind: str) -> bool:
    return True


class Subscribers:
    def __init__(self) -> None:
        self._all: list[tuple[Callback, KindFilter]] = []
        self._by_kind: dict[str, list[Callback]] = {}

    def add(self, callback: Callback, wanted: KindFilter) -> Callable[[], None]:
        def remove() -> None:
            self._all.remove((callback, wanted))
            self._by_kind.clear()

        self._all.append((callback, wanted))
        self._by_kind.clear()
        return remove

    def notify(self, event: Event) -> None:
        kind = event.kind
        if kind not in self._by_kind:
            self._by_kind[kind] = [callback for callback, wanted in self._all if wanted(kind)]
        for callback in self._by_kind[kind]:
            try:
                callback(event)
            except Exception:
                _log.exception("A subscriber failed on %s", kind)
