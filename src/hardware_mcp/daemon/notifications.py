"""Tells people, through Apprise, what waits for them."""

import asyncio
import contextlib
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from hardware_mcp.api.operations.inbox import item_id
from hardware_mcp.api.service import Service
from hardware_mcp.journal.events import Event
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import TWIN_SUFFIX
from hardware_mcp.model.secrets import Secret, scrub

log = logging.getLogger(__name__)

QUIET_S = 0.25
"""A burst is over, and becomes one message, when nothing has happened for this long."""
_LONGEST_BURST_S = 2.0
# A lease grows long with no event.
_LOOK_EVERY_S = 5.0
_MAX_LINES = 20
_MAX_LINE_CHARS = 500
_MAX_BACKLOG = 20
_LAST_MESSAGE_S = 5.0

_WAKING = frozenset(
    {"approval_requested", "stop", "stop_report", "reset", "alarm", "interlock_tripped", "device_lost"}
    | {"halt_report", "policy_applied", "run_paused", "run_stalled", "instruction_given"}
)
# These are announced even if they are over before the message goes out.
_PASSING = {
    "stop": ("stop", "was stopped"),
    "alarm": ("alarm", "raised an alarm"),
    "interlock_tripped": ("interlock", "tripped an interlock"),
    "device_lost": ("device_lost", "was lost while in use"),
}


class _Line(NamedTuple):
    kind: str
    text: str
    page: str
    """Of the console."""


@contextlib.asynccontextmanager
async def announcing(service: Service, url: asyncio.Future[str] | None = None) -> AsyncIterator[None]:
    """`url` is the daemon's, once it listens. With it, each line links to its item in the console."""
    announcer = _Announcer(service)
    unsubscribe = service.subscribe(announcer.note)
    task = asyncio.create_task(announcer.run(url))
    try:
        yield
    finally:
        unsubscribe()
        task.cancel()
        if service.closing.is_set():
            await announcer.finish()


class _Announcer:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._url: str | None = None
        self._woken = asyncio.Event()
        self._channels: dict[str, _Channel] = {}
        self._announced: dict[object, float] = {}
        """When each thing that still waits was last announced."""
        self._passing: dict[tuple[str, str], str] = {}
        self._passed: dict[str, float] = {}
        """When each line about something that passed was sent, so that a flapping sensor is no flood."""

    def note(self, event: Event) -> None:
        if event.kind not in _WAKING and event.data.get("status") != "unknown":
            return
        if _is_twin(event.device) or not self._service.policy.settings.notifications.urls:
            return
        if event.kind in _PASSING and event.device and event.data.get("in_use", True):
            kind, words = _PASSING[event.kind]
            detail = event.data.get("message") or event.data.get("reason")
            self._passing[kind, event.device] = f"{event.device} {words}" + (f": {detail}" if detail else ".")
        self._woken.set()

    async def run(self, url: asyncio.Future[str] | None) -> None:
        self._url = await asyncio.shield(url) if url else None
        while True:
            try:
                self._announce()
            except Exception:
                log.exception("What waits for a person could not be announced.")
            repeat_s = self._service.policy.settings.notifications.repeat_s
            if await self._woken_within(min(_LOOK_EVERY_S, repeat_s)):
                ends = time.monotonic() + _LONGEST_BURST_S
                while await self._woken_within(QUIET_S) and time.monotonic() < ends:
                    pass

    async def finish(self) -> None:
        """Nobody could be told later what a shutdown leaves on."""
        if self._announce():
            ends = time.monotonic() + _LAST_MESSAGE_S
            while any(each.sending for each in self._channels.values()) and time.monotonic() < ends:
                await asyncio.sleep(0.02)

    async def _woken_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        woken = self._woken.is_set()
        self._woken.clear()
        return woken

    def _announce(self) -> bool:
        """Whether there was anything to send."""
        policy = self._service.policy
        settings = policy.settings.notifications
        urls = {repr(url): (place, url) for place, url in enumerate(settings.urls, 1)}
        if urls.keys() - self._channels.keys():
            # Whoever is behind a new channel has not heard what waits.
            self._announced.clear()
        self._channels = {key: self._channels.get(key) or _Channel(policy.root, *urls[key]) for key in urls}
        due = self._due(settings.repeat_s) if urls else []
        if due:
            message = _message(policy.name, due, self._console())
            for channel in self._channels.values():
                channel.send(message)
        return bool(due)

    def _console(self) -> str | None:
        """Under the lab's first public name, if it has one: a phone cannot follow a link to loopback."""
        http = self._service.policy.settings.http
        if not (self._url and http.allowed_hosts):
            return self._url
        name, own = http.allowed_hosts[0].rstrip("/"), urlsplit(self._url)
        if "://" in name:
            return name
        if http.behind_tls_proxy:
            return f"https://{name}"
        return f"{own.scheme}://{name}" + ("" if ":" in name else f":{own.port}")

    def _due(self, repeat_s: float) -> list[_Line]:
        """All that is new, or has waited for `repeat_s` since it was announced."""
        now = time.monotonic()
        passing, self._passing = self._passing, {}
        before, self._announced = self._announced, {}
        due = []
        for each in self._service.alerts():
            if _is_twin(each.device):
                continue
            passing.pop((each.kind, each.device or ""), None)
            last = before.get(each.key)
            if last is None or (each.repeats and now - last >= repeat_s):
                text = each.message if last is None else f"Still waiting: {each.message}"
                due.append(_Line(each.kind, text, f"inbox/{item_id(each)}"))
                last = now
            self._announced[each.key] = last
        self._passed = {line: at for line, at in self._passed.items() if now - at < repeat_s}
        for (kind, device), line in passing.items():
            if line not in self._passed:
                self._passed[line] = now
                due.append(_Line(kind, line, f"device/{quote(device, safe='')}"))
        return due


def _is_twin(device: str | None) -> bool:
    return device is not None and device.endswith(TWIN_SUFFIX)


def _message(lab: str, due: list[_Line], console: str | None) -> tuple[str, str]:
    counts = Counter(each.kind for each in due)
    summary = ", ".join(kind.replace("_", " ") + (f" ({n})" if n > 1 else "") for kind, n in counts.items())
    # The rarer kinds go first, so that a hundred stops do not push out the one unknown outcome.
    lines = [
        _one_line(each.text) + (f" {console}/#/{each.page}" if console else "")
        for each in sorted(due, key=lambda each: counts[each.kind])[:_MAX_LINES]
    ]
    if len(due) > _MAX_LINES:
        lines.append(f"And {len(due) - _MAX_LINES} more. `hwmcp discover` shows every device's state.")
    return _one_line(f"{lab} needs a person: {summary}"), "\n".join(lines)


def _one_line(text: str) -> str:
    """An agent's words cannot pass for a line of their own."""
    line = " ".join("".join(each if each.isprintable() else " " for each in scrub(text)).split())
    return line if len(line) <= _MAX_LINE_CHARS else line[: _MAX_LINE_CHARS - 1] + "…"


class _Channel:
    """One Apprise URL. It sends from a thread of its own, so that one that hangs holds nothing up."""

    def __init__(self, lab: Path, place: int, url: Secret | str) -> None:
        self._lab = lab
        self._place = place
        self._url = url
        self._backlog: deque[tuple[str, str] | None] = deque(maxlen=_MAX_BACKLOG)
        self._lock = threading.Lock()
        self.sending = False
        # Apprise takes seconds to load, and a wrong URL is better found now than at the first alarm.
        self.send(None)

    def send(self, message: tuple[str, str] | None) -> None:
        """A title and a body. None only checks the URL."""
        with self._lock:
            self._backlog.append(message)
            if not self.sending:
                threading.Thread(target=self._work, name="hwmcp-notify", daemon=True).start()
                self.sending = True

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._backlog:
                    self.sending = False
                    return
                message = self._backlog.popleft()
            try:
                problem = self._deliver(message)
            except Refused as refusal:
                problem = refusal.message
            except Exception as error:
                problem = f"It raised {type(error).__name__}."
            if problem:
                log.warning("Notification URL number %d in lab.yaml failed. %s", self._place, problem)

    def _deliver(self, message: tuple[str, str] | None) -> str | None:
        import apprise

        # Their lines quote parts of the URL, which `scrub` would not know for a secret.
        for name in ("apprise", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        sender = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, interpret_emojis=False))
        if not sender.add(self._url.reveal(self._lab) if isinstance(self._url, Secret) else self._url):
            return "Apprise does not understand it."
        if message is None:
            return None
        for each in sender:
            # Apprise would send it whole, and a service turns away all of a message that is too long.
            if each.overflow_mode == apprise.OverflowMode.UPSTREAM:
                each.overflow_mode = apprise.OverflowMode.TRUNCATE
        sent = sender.notify(
            title=message[0],
            body=message[1],
            notify_type=apprise.NotifyType.WARNING,
            body_format=apprise.NotifyFormat.TEXT,
            interpret_escapes=False,
        )
        return None if sent else "The service did not take the message."
