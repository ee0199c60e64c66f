"""The operations of the experience loop."""

from itertools import chain

from pydantic import Field

from hardware_mcp.api.arguments import Count, Label, Labels, Moment, Reason
from hardware_mcp.api.operation import READS, Request, Tool, operation
from hardware_mcp.api.routing import ListedItem, MergedList, Route
from hardware_mcp.api.service import Service
from hardware_mcp.experience.entries import Entry
from hardware_mcp.experience.results import (
    LessonPromoted,
    LogAnalysis,
    PromotionOfferList,
    ProposalConfirmed,
    ProposalList,
    ProposalReceipt,
    ProposalRejected,
    SearchResults,
)
from hardware_mcp.model.access import Caller


class ProposeRequest(Request):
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


class SearchRequest(Request):
    """Search experience, notes and manuals in plain English or Chinese. Gives passages with file and page."""

    query: Reason
    device: Label | None = None
    limit: Count = Field(default=5, ge=1, le=20)


class AnalyzeRequest(Request):
    """Find recurring errors, their fixes, gaps to target, drift and slowing in the logs.

    Each finding's `proposal` is a draft for propose_experience."""

    device: Label | None = None
    since: Moment | None = None
    """ISO date or time."""


class ProposalsRequest(Request):
    """The proposals that wait for an operator. Anyone else sees only their own."""

    device: Label | None = None


class ConfirmLessonRequest(Request):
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


class RejectLessonRequest(Request):
    """Turn a proposal down."""

    id: Label
    reason: Reason | None = None


class OffersRequest(Request):
    """The lessons that several units of a type share, and that the type does not have."""


class PromoteRequest(Request):
    """Give a lesson that is on offer to the type, and raise the type's version."""

    id: Label


@operation("agent", Route.DEVICE, tool=Tool())
async def propose_experience(service: Service, caller: Caller, request: ProposeRequest) -> ProposalReceipt:
    texts = request.model_dump(exclude={"device", "action_ids"})
    texts["concerns"] = ", ".join(request.concerns)
    device = service.kernel.visible(caller, request.device)
    return await service.experience.proposals.propose(caller, device, Entry(**texts), request.action_ids)


@operation("viewer", Route.COMBINED, tool=READS)
async def search(service: Service, caller: Caller, request: SearchRequest) -> SearchResults:
    await service.results.remember()
    more = () if request.device else chain(service.procedures.sources(), service.results.sources())
    return await service.experience.search(caller, request.query, request.device, request.limit, more)


@operation("viewer", Route.COMBINED, tool=READS)
async def analyze(service: Service, caller: Caller, request: AnalyzeRequest) -> LogAnalysis:
    return await service.experience.analyze(caller, request.device, request.since or "")


@operation("viewer", MergedList("proposals"))
async def experience_list(service: Service, caller: Caller, request: ProposalsRequest) -> ProposalList:
    return ProposalList(proposals=service.experience.pending(caller, request.device))


@operation("operator", ListedItem("experience_list"))
async def experience_confirm(
    service: Service, caller: Caller, request: ConfirmLessonRequest
) -> ProposalConfirmed:
    edits = request.model_dump(exclude={"id"}, exclude_none=True)
    return await service.experience.proposals.confirm(caller, service.policy, request.id, edits)


@operation("operator", ListedItem("experience_list"))
async def experience_reject(
    service: Service, caller: Caller, request: RejectLessonRequest
) -> ProposalRejected:
    return await service.experience.proposals.reject(caller, request.id, request.reason)


@operation("viewer", MergedList("offers"))
async def experience_offers(service: Service, caller: Caller, request: OffersRequest) -> PromotionOfferList:
    return PromotionOfferList(offers=[offer.shown() for offer in await service.experience.offers(caller)])


@operation("operator", ListedItem("experience_offers"))
async def experience_promote(service: Service, caller: Caller, request: PromoteRequest) -> LessonPromoted:
    return await service.experience.promote(caller, request.id)
