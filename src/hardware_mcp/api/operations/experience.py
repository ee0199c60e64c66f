"""The operations of the experience loop."""

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Labels, Moment, Reason
from hardware_mcp.api.operation import Operation, Request, Tool
from hardware_mcp.experience import Experience
from hardware_mcp.experience.entries import Entry
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json


class ProposeExperience(Request):
    """Propose a lesson about a device. Other agents get it once an operator confirms it."""

    device: Label
    title: str
    phenomenon: str
    investigation: str
    conclusion: str
    recommendation: str
    source: str
    action_ids: Labels = []
    concerns: Labels = []
    """Actions and error codes it explains."""
    replaces: str = ""
    """Title of an entry it updates."""
    retires: str = ""
    """Title of an entry that no longer holds."""


class Search(Request):
    """Search experience, notes and manuals in plain English or Chinese. Gives passages with file and page."""

    query: Reason
    device: Label | None = None
    limit: Count = Field(default=5, ge=1, le=20)


class Analyze(Request):
    """Find recurring errors, their fixes, gaps to target, drift and slowing in the logs.

    Each finding's `proposal` is a draft for propose_experience."""

    device: Label | None = None
    since: Moment | None = None
    """ISO date or time."""


class ListProposals(Request):
    """The proposals that wait for an operator. Anyone else sees only their own."""

    device: Label | None = None


class Confirm(Request):
    """Make a proposal an entry. A part that is given replaces the proposed one."""

    id: Label
    title: str | None = None
    phenomenon: str | None = None
    investigation: str | None = None
    conclusion: str | None = None
    recommendation: str | None = None
    source: str | None = None
    concerns: str | None = None
    """Separated by commas."""


class Reject(Request):
    """Turn a proposal down."""

    id: Label
    reason: Reason | None = None


class ListOffers(Request):
    """The lessons that several units of a type share, and that the type does not have."""


class Promote(Request):
    """Give a lesson that is on offer to the type, and raise the type's version."""

    id: Label


def operations(experience: Experience) -> list[Operation]:
    async def propose(caller: Caller, asked: ProposeExperience) -> Json:
        texts = asked.model_dump(exclude={"device", "action_ids"})
        texts["concerns"] = ", ".join(asked.concerns)
        return await experience.propose(caller, asked.device, Entry(**texts), asked.action_ids)

    async def search(caller: Caller, asked: Search) -> Json:
        return await experience.search(caller, asked.query, asked.device, asked.limit)

    async def analyze(caller: Caller, asked: Analyze) -> Json:
        return await experience.analyze(caller, asked.device, asked.since or "")

    async def pending(caller: Caller, asked: ListProposals) -> Json:
        return experience.pending(caller, asked.device)

    async def confirm(caller: Caller, asked: Confirm) -> Json:
        return await experience.confirm(caller, asked.id, asked.model_dump(exclude={"id"}, exclude_none=True))

    async def reject(caller: Caller, asked: Reject) -> Json:
        return await experience.reject(caller, asked.id, asked.reason)

    async def offers(caller: Caller, _: ListOffers) -> Json:
        return {"offers": [offer.to_json() for offer in await experience.offers(caller)]}

    async def promote(caller: Caller, asked: Promote) -> Json:
        return await experience.promote(caller, asked.id)

    return [
        Operation("propose_experience", ProposeExperience, propose, "agent", Tool()),
        Operation("search", Search, search, "viewer", Tool(read_only=True)),
        Operation("analyze", Analyze, analyze, "viewer", Tool(read_only=True)),
        Operation("experience_list", ListProposals, pending, "viewer"),
        Operation("experience_confirm", Confirm, confirm, "operator"),
        Operation("experience_reject", Reject, reject, "operator"),
        Operation("experience_offers", ListOffers, offers, "viewer"),
        Operation("experience_promote", Promote, promote, "operator"),
    ]
