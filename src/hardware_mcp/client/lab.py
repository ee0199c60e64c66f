"""The SDK's lab. Thread-safe."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self, cast

from hardware_mcp.client import artifacts, long_poll
from hardware_mcp.client.device import Device
from hardware_mcp.client.folder import Where
from hardware_mcp.client.lease import Lease
from hardware_mcp.client.link import Link, link_to
from hardware_mcp.client.record import Record, unless_failed
from hardware_mcp.client.result_types import (
    ActionRecord,
    AnyDescribeResult,
    AnyHistoryResult,
    AnyWaitResult,
    Artifact,
    DeviceList,
    JournalEvent,
    StopReport,
    typed_by_operation,
)
from hardware_mcp.client.worklists import with_uploads
from hardware_mcp.model.errors import Refused


class Lab:
    """Made by `Lab.connect`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._leases: list[Lease] = []

    @classmethod
    def connect(cls, lab: Where = None, *, agent: str | None = None, token: str | None = None) -> Self:
        """Connects to a folder, starting its daemon if none runs, or to a URL.

        The defaults are HWMCP_LAB (else the nearest lab), HWMCP_AGENT (else the OS user) and HWMCP_TOKEN.
        """
        link = link_to(lab, agent, token, via="sdk")
        try:
            link.ask("ping")
        except BaseException:
            link.close()
            raise
        return cls(link)

    def close(self) -> None:
        """Ends this object's leases and connections. The daemon and running actions go on."""
        for lease in list(self._leases):
            lease.release()
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def device(self, name: str) -> Device:
        return Device(name, lambda: self._link_for(name))

    def discover(self, query: str | None = None) -> DeviceList:
        """`devices`, from all pages."""
        found = self.call("discover", query=query)
        while found.get("next_page"):
            more = self.call("discover", query=query, page=found["next_page"])
            found["devices"] += more["devices"]
            found["next_page"] = more["next_page"]
        return found

    def describe(self, device: str | None = None) -> AnyDescribeResult:
        """What a device can do and what is known about it; with none, the lab."""
        return self.call("describe", device=device)

    def history(self, /, device: str | None = None, **filters: object) -> AnyHistoryResult:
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
    ) -> AnyWaitResult:
        """Waits for an action to end, for events after a cursor, or until a device meets a condition."""
        params = {"cursor": cursor, "device": device, "until": until, "stable_s": stable_s}
        if action_id is None:
            return long_poll.for_news(self._link_for(device), params, wait_s)
        record = long_poll.for_action(self._link, "wait", {**params, "action_id": action_id}, wait_s)
        return cast(AnyWaitResult, unless_failed(record))

    def events(self, device: str | None = None, *, cursor: int | None = None) -> Iterator[JournalEvent]:
        """Every event from now, or after `cursor`, without end."""
        start = self.call("discover").cursor if cursor is None else cursor

        def follow(cursor: int) -> Iterator[JournalEvent]:
            while True:
                news = long_poll.for_events(self._link, cursor, device)
                yield from news["events"]
                cursor = news["cursor"]

        return follow(start)

    def cancel(self, action_id: str) -> ActionRecord:
        """Halts an action of one's own, and gives its record."""
        for lease in self._leases[::-1]:
            try:
                return cast(ActionRecord, lease._link.ask("cancel", action_id=action_id))
            except Refused as error:
                if error.code != "not_permitted":
                    raise
        return cast(ActionRecord, self._link.ask("cancel", action_id=action_id))

    def stop(self, device: str | None = None, *, reason: str | None = None) -> StopReport:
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
        request["take_over"] = take_over or None
        lease = Lease(self._link, request, ttl_s, on_release=self._leases.remove)
        self._leases.append(lease)
        return lease

    def put_artifact(
        self, file: str | os.PathLike[str], *, name: str | None = None, media_type: str | None = None
    ) -> Artifact:
        """Stores a file. The `id` in the answer is what an action's file argument takes."""
        return artifacts.put(self._link, Path(file), name, media_type)

    def get_artifact(
        self, artifact_id: str, to: str | os.PathLike[str] = ".", *, overwrite: bool = False
    ) -> Record:
        """Saves an artifact as the file `to`, or under its name in that folder. The answer has its `path`."""
        return artifacts.get(self._link, artifact_id, Path(to), overwrite)

    @typed_by_operation
    def call(self, operation: str, /, **params: object) -> Record:
        """Any operation of the daemon, once. Parameters that are None are left out; a refusal is raised."""
        if "plan" in params:
            params["plan"] = with_uploads(params["plan"], Path(), self.put_artifact)
        return self._link_for(params.get("device")).call(operation, params)

    def _link_for(self, device: object) -> Link:
        """The link of the lease that holds the device, else of the latest lease, else the lab's own."""
        held = list(self._leases)
        for lease in held:
            if any(each.name.casefold() == str(device).casefold() for each in lease.devices):
                return lease._link
        return held[-1]._link if held else self._link


def stop(
    device: str | None = None,
    *,
    reason: str | None = None,
    lab: Where = None,
    agent: str | None = None,
    token: str | None = None,
) -> StopReport:
    """The emergency stop without `Lab.connect`, which needs a working daemon and a valid token."""
    with contextlib.closing(link_to(lab, agent, token, via="sdk", for_stop=True)) as link:
        return link.ask("stop", device=device, reason=reason)
