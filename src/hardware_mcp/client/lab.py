"""The SDK: a lab, its devices and leases. Thread-safe."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from hardware_mcp.client import artifacts, long_poll
from hardware_mcp.client.folder import Where
from hardware_mcp.client.lease import Holding
from hardware_mcp.client.link import Link, link_to
from hardware_mcp.client.record import Record, error_of, refusal
from hardware_mcp.model.errors import LabError, Refused


class Lab:
    """Made by `Lab.connect`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._holdings: list[Holding] = []

    @classmethod
    def connect(cls, lab: Where = None, *, agent: str | None = None, token: str | None = None) -> Self:
        """Connects to a folder, starting its daemon if none runs, or to a URL.

        The defaults are HWMCP_LAB (else the nearest lab), HWMCP_AGENT (else the OS user) and HWMCP_TOKEN.
        """
        link = link_to(lab, agent, token, via="sdk")
        try:
            link.call("ping", {})
        except BaseException:
            link.close()
            raise
        return cls(link)

    def close(self) -> None:
        """Ends this object's leases and connections. The daemon and running actions go on."""
        for holding in self._held():
            holding.release()
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def device(self, name: str) -> Device:
        return Device(name, lambda: self._link_for(name))

    def discover(self, query: str | None = None) -> Record:
        """`devices`, from all pages."""
        found = self.call("discover", query=query)
        while found.get("next_page"):
            more = self.call("discover", query=query, page=found["next_page"])
            found["devices"] += more["devices"]
            found["next_page"] = more["next_page"]
        return found

    def describe(self, device: str | None = None) -> Record:
        """What a device can do and what is known about it; with none, the lab."""
        return self.call("describe", device=device)

    def history(self, /, device: str | None = None, **filters: object) -> Record:
        """A page of `actions`, newest first, or with `property=` of its `series`."""
        return self.call("history", device=device, **filters)

    def wait(
        self,
        action_id: str | None = None,
        *,
        cursor: int | None = None,
        device: str | None = None,
        until: str | None = None,
        stable_s: float | None = None,
        wait_s: float | None = None,
    ) -> Record:
        """Waits for an action to end, for events after a cursor, or until a device meets a condition."""
        params = {"cursor": cursor, "device": device, "until": until, "stable_s": stable_s}
        if action_id is None:
            return long_poll.for_news(self._link_for(device), params, wait_s)
        return _checked(long_poll.for_action(self._link, "wait", {**params, "action_id": action_id}, wait_s))

    def events(self, device: str | None = None, *, cursor: int | None = None) -> Iterator[Record]:
        """Every event from now, or after `cursor`, without end."""
        start = self._cursor() if cursor is None else cursor

        def follow(cursor: int) -> Iterator[Record]:
            while True:
                news = self._events_after(cursor, device)
                yield from news["events"]
                cursor = news["cursor"]

        return follow(start)

    def cancel(self, action_id: str) -> Record:
        """Halts an action of one's own, and gives its record."""
        for holding in reversed(self._held()):
            try:
                return holding.link.call("cancel", {"action_id": action_id})
            except Refused as error:
                if error.code != "not_permitted":
                    raise
        return self._link.call("cancel", {"action_id": action_id})

    def stop(self, device: str | None = None, *, reason: str | None = None) -> Record:
        """The emergency stop, of the whole lab if no device is named. See `confirmed` in the answer."""
        return self.call("stop", device=device, reason=reason)

    def acquire(
        self,
        *devices: str | Iterable[str],
        match: Mapping[str, str] | None = None,
        wait_s: float | None = None,
        reason: str | None = None,
        ttl_s: float | None = None,
        take_over: bool = False,
    ) -> Lease:
        """Leases all the devices, or one that matches. `ttl_s` is how long that outlasts this process."""
        names = [name for each in devices for name in ([each] if isinstance(each, str) else each)]
        request = {"devices": names or None, "match": match, "wait_s": wait_s, "reason": reason}
        holding = Holding(self._link, {**request, "take_over": take_over or None}, ttl_s)
        self._holdings.append(holding)
        return Lease(holding, self._holdings.remove)

    def put_artifact(
        self, file: str | os.PathLike[str], *, name: str | None = None, media_type: str | None = None
    ) -> Record:
        """Stores a file. The `id` in the answer is what an action's file argument takes."""
        return artifacts.put(self._link, Path(file), name, media_type)

    def get_artifact(
        self, artifact_id: str, to: str | os.PathLike[str] = ".", *, overwrite: bool = False
    ) -> Record:
        """Saves an artifact as the file `to`, or under its name in that folder. The answer has its `path`."""
        return artifacts.get(self._link, artifact_id, Path(to), overwrite)

    def call(self, operation: str, /, **params: Any) -> Record:
        """Any operation of the daemon, once. Parameters that are None are left out; a refusal is raised."""
        return self._link_for(params.get("device")).call(operation, params)

    def _held(self) -> list[Holding]:
        return list(self._holdings)

    def _link_for(self, device: object) -> Link:
        """The name of the lease that holds the device, else of the latest lease, else the lab's own."""
        held = self._held()
        for holding in held:
            if str(device).casefold() in map(str.casefold, holding.names):
                return holding.link
        return held[-1].link if held else self._link

    def _cursor(self) -> int:
        return int(self.call("discover")["cursor"])

    def _events_after(self, cursor: int, device: str | None) -> Record:
        return long_poll.for_events(self._link, cursor, device)


def stop(
    device: str | None = None,
    *,
    reason: str | None = None,
    lab: Where = None,
    agent: str | None = None,
    token: str | None = None,
) -> Record:
    """The emergency stop without `Lab.connect`, which needs a working daemon and a valid token."""
    with contextlib.closing(link_to(lab, agent, token, via="sdk", for_stop=True)) as link:
        return link.call("stop", {"device": device, "reason": reason})


class Device:
    """Made by `Lab.device`."""

    def __init__(self, name: str, link: Callable[[], Link]) -> None:
        self.name = name
        self._link = link

    def __repr__(self) -> str:
        return f"Device({self.name!r})"

    def describe(self) -> Record:
        return self._link().call("describe", {"device": self.name})

    def get(self, name: str, *, max_age_ms: int | None = None) -> Record:
        """One reading: `value`, `unit` and `at`."""
        (reading,) = self.read(name, max_age_ms=max_age_ms)["readings"].values()
        return Record(reading)

    def read(self, *names: str, max_age_ms: int | None = None) -> Record:
        """The `state`, the `alarms` and these `readings`, or all."""
        return self._link().call(
            "get", {"device": self.name, "names": names or None, "max_age_ms": max_age_ms}
        )

    def set(
        self,
        name: str,
        value: object,
        *,
        action_id: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        wait_s: float | None = None,
    ) -> Record:
        """Sets a property, and waits until the read-back agrees."""
        params = {"name": name, "value": value, "reason": reason, "dry_run": dry_run}
        return self._act("set", params, action_id, wait_s)

    def invoke(
        self,
        action: str,
        /,
        *,
        action_id: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        wait_s: float | None = None,
        **args: object,
    ) -> Record:
        """Carries an action out, and waits until it has physically ended."""
        params = {"action": action, "args": args, "reason": reason, "dry_run": dry_run}
        return self._act("invoke", params, action_id, wait_s)

    def wait(self, until: str, *, stable_s: float | None = None, wait_s: float | None = None) -> Record:
        """Waits until a condition holds. If `wait_s` runs out first, `met` is false."""
        params = {"device": self.name, "until": until, "stable_s": stable_s}
        return long_poll.for_news(self._link(), params, wait_s)

    def history(self, /, **filters: object) -> Record:
        return self._link().call("history", {**filters, "device": self.name})

    def stop(self, *, reason: str | None = None) -> Record:
        return self._link().call("stop", {"device": self.name, "reason": reason})

    def _act(
        self, operation: str, params: Mapping[str, object], action_id: str | None, wait_s: float | None
    ) -> Record:
        action_id = long_poll.new_action_id() if action_id is None else action_id
        params = {**params, "device": self.name, "action_id": action_id}
        return _checked(long_poll.for_action(self._link(), operation, params, wait_s))


class Lease:
    """Made by `Lab.acquire`."""

    def __init__(self, holding: Holding, forget: Callable[[Holding], None]) -> None:
        self._holding = holding
        self._forget = forget
        self.agent: str = holding.record["agent"]
        self.devices = [Device(name, lambda: holding.link) for name in holding.names]

    @property
    def device(self) -> Device:
        """The device, where the lease has only one."""
        if len(self.devices) != 1:
            raise refusal("invalid_argument", "The lease has several devices.", hint="Use `devices`.")
        return self.devices[0]

    @property
    def lost(self) -> LabError | None:
        """Why the lease could not be renewed, as after a takeover. None while it holds."""
        return self._holding.lost

    def release(self) -> None:
        with contextlib.suppress(ValueError):
            self._forget(self._holding)
        self._holding.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def _checked(record: Record) -> Record:
    if error := error_of(record):
        raise error
    return record
