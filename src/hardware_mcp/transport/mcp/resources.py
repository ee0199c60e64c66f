"""The `mhs://` resources. They are read through the service, so they show a caller what the tools would."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

import mcp_types as types
from mcp.shared.exceptions import MCPError

from hardware_mcp.api.messages import encode
from hardware_mcp.api.service import Service
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.lab import HERE

DEVICES = "mhs://devices"
_JSON = "application/json"
_PARTS = {
    "capabilities": "Know-how, properties, actions and limits.",
    "state": "State, readings and alarms, read now.",
    "experience": "Confirmed lessons from earlier use.",
}
_URI = re.compile(rf"mhs://([^/?#]+)/({'|'.join(_PARTS)})")
_FRAME = re.compile("mhs://([^/?#]+)/frames/([^/?#]+)")
# What `describe` gives beside the capabilities. It changes without an apply.
_LIVE = ("state", "available_actions", "alarms", "obstacle", "holder")


class Address(NamedTuple):
    device: str | None
    """Case-folded. None for the list of devices."""
    part: str


def address(uri: str) -> Address:
    """A device's name may be percent-encoded or not."""
    if uri in (DEVICES, DEVICES + "/"):
        return Address(None, "devices")
    if found := _URI.fullmatch(uri):
        return Address(unquote(found[1]).casefold(), found[2])
    hint = f"Valid: {DEVICES} and mhs://DEVICE/{'|'.join(_PARTS)}."
    raise _error(Refused("not_found", f"There is no resource {quoted(uri)}.", hint=hint).answer(), uri)


def _error(refusal: Json, uri: str) -> MCPError:
    error = refusal["error"]
    code = types.INTERNAL_ERROR if error["origin"] == "software" else types.INVALID_PARAMS
    return MCPError(code, f"{error['message']} {error['hint']}", {"uri": uri, **refusal})


def templates() -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(
        resource_templates=[
            types.ResourceTemplate(
                uri_template=f"mhs://{{device}}/{part}", name=part, description=text, mime_type=_JSON
            )
            for part, text in _PARTS.items()
        ]
        + [
            types.ResourceTemplate(
                uri_template="mhs://{device}/frames/{frame_id}",
                name="frame",
                description="A small preview of an image that the device took.",
                mime_type="image/jpeg",
            )
        ]
    )


class Resources:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def page(self, caller: Caller, cursor: str | None) -> types.ListResourcesResult:
        """One page for each page of `discover`."""
        if cursor and not re.fullmatch("[0-9]{1,6}", cursor):
            raise MCPError(types.INVALID_PARAMS, f"{quoted(cursor)} is not a cursor of this list.")
        found = await self._ask(caller, DEVICES, "discover", {"page": int(cursor)} if cursor else {})
        entries = [] if cursor else [(DEVICES, "devices", "Every device, with its type and state.")]
        entries += [
            (f"mhs://{quote(device['name'], safe='')}/{part}", f"{device['name']} {part}", text)
            for device in found["devices"]
            for part, text in _PARTS.items()
        ]
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=uri, name=name, description=text, mime_type=_JSON)
                for uri, name, text in entries
            ],
            next_cursor=None if found["next_page"] is None else str(found["next_page"]),
        )

    async def read(self, caller: Caller, uri: str) -> types.ReadResourceResult:
        if found := _FRAME.fullmatch(uri):
            return types.ReadResourceResult(contents=[await self._frame(caller, uri, *found.groups())])
        text = encode(await self._content(caller, uri)).decode()
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=uri, mime_type=_JSON, text=text)]
        )

    async def check(self, caller: Caller, uri: str) -> Address:
        """Raises unless the resource exists and the caller may read it. The instrument is not asked."""
        where = address(uri)
        if where.device is not None:
            answer = await self._service.call(caller, "history", {"device": where.device, "limit": 1})
            # A bench that is away has its devices still, and their return is worth subscribing to.
            if answer.get("status") == "refused" and answer["error"]["code"] != "device_offline":
                raise _error(answer, uri)
        return where

    async def _content(self, caller: Caller, uri: str) -> Json:
        device, part = address(uri)
        if device is None:
            return await self._devices(caller)
        if part == "state":
            return await self._state(caller, uri, device)
        described = await self._ask(caller, uri, "describe", {"device": device})
        lessons = {key: value for key, value in described.items() if key.startswith("experience")}
        if part == "experience":
            return {"device": described["device"], **lessons}
        return {key: value for key, value in described.items() if key not in (*_LIVE, *lessons)}

    async def _frame(
        self, caller: Caller, uri: str, device: str, frame_id: str
    ) -> types.BlobResourceContents:
        await self._ask(caller, uri, "history", {"device": unquote(device), "limit": 1})
        shown = await self._ask(caller, uri, "view", {"id": frame_id})
        name = unquote(device).casefold().removeprefix(f"{shown.get('bench', HERE)}/".casefold())
        if "image" not in shown or name not in map(str.casefold, shown["devices"]):
            message = f"That artifact is no image from {quoted(unquote(device))}."
            raise _error(
                Refused("not_found", message, hint="The tool `view` shows any artifact.").answer(), uri
            )
        image = shown["image"]
        return types.BlobResourceContents(uri=uri, mime_type=image["media_type"], blob=image["data"])

    async def _devices(self, caller: Caller) -> Json:
        found = await self._ask(caller, DEVICES, "discover", {})
        devices = list(found["devices"])
        while found["next_page"] is not None:
            found = await self._ask(caller, DEVICES, "discover", {"page": found["next_page"]})
            devices += found["devices"]
        return {"devices": devices}

    async def _state(self, caller: Caller, uri: str, device: str) -> Json:
        answer = await self._service.call(caller, "get", {"device": device})
        if answer.get("status") != "refused":
            return answer
        if answer["error"]["origin"] not in ("link", "device"):
            raise _error(answer, uri)
        # A device that gives no readings still has a state, and that is when it matters most.
        described = await self._ask(caller, uri, "describe", {"device": device})
        return {
            "device": described["device"],
            "state": described["state"],
            "readings": {},
            "alarms": described["alarms"],
            "error": answer["error"],
        }

    async def _ask(self, caller: Caller, uri: str, operation: str, params: Json) -> Json:
        answer = await self._service.call(caller, operation, params)
        if answer.get("status") == "refused":
            raise _error(answer, uri)
        return answer
