"""Lessons: list, analyze, confirm, reject, promote and search."""

from collections.abc import Mapping

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command
from hardware_mcp.client.result_types import LessonPromoted, PromotionOffer, ProposalList, SearchResults
from hardware_mcp.model.errors import Json

_PARTS = ("phenomenon", "investigation", "conclusion", "recommendation", "source", "concerns")
_EDITABLE = ("title", *_PARTS)
_DEVICE = argument("device", metavar="DEV", nargs="?", help="none: the whole lab")
_ID = argument("id", metavar="ID", help="from `hwmcp experience list`")


def _show_lesson(heading: str, lesson: Mapping[str, object], *more: str) -> None:
    display.say(heading, display.one_line(lesson["title"]), style="bold")
    display.fields({f"  {name.replace('_', ' ')}": lesson.get(name) for name in (*_PARTS, *more)})


@command("experience list", _DEVICE)
def list_(call: Call) -> Output:
    """List the proposals that wait for an operator. Anyone else sees only their own."""
    if call.token is None and call.at_terminal and not call.json:
        call.need_token()
    return Output(call.ask("experience_list", device=call.args.device), _show_proposals)


def _show_proposals(data: ProposalList) -> None:
    if not data["proposals"]:
        display.say("No proposal is waiting. Only an operator's token shows those of others.")
    for each in data["proposals"]:
        more = ("replaces", "retires", "action_ids", "proposed_by", "similar")
        _show_lesson(f"{each['id']} {each['device']}:", each, *more)


@command(
    "experience analyze",
    _DEVICE,
    argument("--since", metavar="DATE", help="leave out what is older"),
    argument("--propose", action="store_true", help="hand in the drafts that are not yet entries"),
)
def analyze(call: Call) -> Output:
    """Look in the logs for recurring errors, their fixes, gaps, drift and slowing."""
    answer = call.link.call("analyze", {"device": call.args.device, "since": call.args.since})
    for each in answer["findings"]:
        if call.args.propose and not each["known"]:
            each["proposal_id"] = call.ask("propose_experience", **each["proposal"])["proposal_id"]
    return Output(answer, _show_findings)


def _show_findings(data: Json) -> None:
    for each in data["findings"]:
        known = " (already an entry)" if each["known"] else ""
        lesson = each["proposal"] | {"proposed_as": each.get("proposal_id")}
        _show_lesson(f"{each['device']}{known}:", lesson, "action_ids", "proposed_as")
    display.say(f"Actions read: {data['actions']}. Findings: {data['total']}.")
    if any("proposal_id" in each for each in data["findings"]):
        display.say("An operator makes one an entry with `hwmcp experience confirm ID`.")
    elif not all(each["known"] for each in data["findings"]):
        display.say("Add --propose to hand these drafts to an operator.")


@command(
    "experience confirm",
    _ID,
    *(argument(f"--{part}", metavar="TEXT", help="instead of what was proposed") for part in _EDITABLE),
)
def confirm(call: Call) -> Output:
    """Make a proposal an entry, with your edits (operator)."""
    edits = {part: getattr(call.args, part) for part in _EDITABLE}
    answer = call.ask_as_operator("experience_confirm", id=call.args.id, **edits)
    return Output(answer, lambda data: display.say("Added to", f"{data['file']}:", data["title"]))


@command("experience reject", _ID, argument("--reason", help="for the log"))
def reject(call: Call) -> Output:
    """Turn a proposal down (operator)."""
    answer = call.ask_as_operator("experience_reject", id=call.args.id, reason=call.args.reason)
    return Output(answer, lambda _: display.say("Rejected", call.args.id))


@command(
    "experience promote",
    argument("id", metavar="ID", nargs="?", help="promote this one; none: show what is on offer"),
    argument("--yes", action="store_true", help="promote all that is on offer"),
)
def promote(call: Call) -> Output:
    """Give a type the lessons that several of its units share (operator)."""
    if call.args.id:
        promoted = [call.ask_as_operator("experience_promote", id=call.args.id)]
        return _promotion(promoted, call.ask("experience_offers")["offers"])
    asking = call.at_terminal and not call.json and not call.args.yes
    if asking or call.args.yes:
        call.need_token()
    promoted, left = [], []
    for offer in call.ask("experience_offers")["offers"]:
        if asking:
            _show_offer(offer)
        question = f"Promote it to every {display.one_line(offer['type'])}?"
        if call.args.yes or (asking and call.confirm(question)):
            promoted.append(call.ask("experience_promote", id=offer["id"]))
        else:
            left.append(offer)
    return _promotion(promoted, left)


def _show_offer(offer: PromotionOffer) -> None:
    _show_lesson(f"{offer['id']} {offer['type']}:", offer, "titles")


def _promotion(promoted: list[LessonPromoted], offers: list[PromotionOffer]) -> Output:
    def show(_: object) -> None:
        for each in promoted:
            display.say(f"{each['type']} is now version {each['version']}, with:", each["title"])
        for offer in offers:
            _show_offer(offer)
        if offers:
            display.say("An operator promotes one with `hwmcp experience promote ID`.")
        elif not promoted:
            display.say("No two units share a lesson that their type lacks.")

    return Output({"promoted": promoted, "offers": offers}, show)


@command(
    "search",
    argument("words", metavar="WORD", nargs="+"),
    argument("--device", metavar="DEV", help="only this unit and its type"),
    argument("--limit", type=int, help="up to 20 (default 5)"),
)
def search(call: Call) -> Output:
    """Search experience, notes and manuals."""
    args = call.args
    answer = call.ask("search", query=" ".join(args.words), device=args.device, limit=args.limit)
    return Output(answer, _show_hits)


def _show_hits(data: SearchResults) -> None:
    for hit in data["results"]:
        line = f":{hit['line']}" if hit["line"] else ""
        place = f", page {hit['page']}" if hit["page"] else line
        display.say(hit["file"] + place, hit["title"], style="bold")
        display.say("  " + hit["text"].replace("\n", "\n  "))
    if data["more"] or not data["results"]:
        display.say("There is more: add words, or --limit." if data["more"] else "Nothing was found.")
    for each in data.get("skipped", ()):
        display.say(f"Not searched: {each['file']}.", each["reason"], stderr=True)
