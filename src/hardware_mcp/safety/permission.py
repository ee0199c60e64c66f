"""Whether a caller may do something to a device."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from hardware_mcp.model.access import DAEMON, GROUP, Caller, Grant
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import Action, DevicePolicy


def require_binding(caller: Caller, device: DevicePolicy) -> None:
    bindings = device.type.files.protocol.bindings
    if caller.via not in bindings and caller is not DAEMON:
        raise Refused(
            "not_permitted",
            f"{device.name} cannot be used through {caller.via}.",
            hint=f"Its type allows: {', '.join(bindings) or 'nothing'}.",
        )


def require_operating_role(caller: Caller) -> None:
    if not caller.is_at_least("agent"):
        raise Refused(
            "not_permitted", f"{caller.name} may only read.", hint="Connect as an agent to operate."
        )


def require_permission(caller: Caller, device: DevicePolicy, category: str | None, now: datetime) -> None:
    """Refuse unless the caller may use `category` on the device now. None asks for any category."""
    require_binding(caller, device)
    require_operating_role(caller)
    if caller is DAEMON:
        return
    what = f"the category {category}" if category else "any category"
    wanted = {category} if category else {each for grant in caller.grants for each in grant.categories}
    if caller.allow is not None and not (wanted := wanted & caller.allow):
        raise Refused(
            "not_permitted",
            f"This connection's --allow leaves out {what}.",
            hint="Ask the person who set up this connection.",
        )
    spans = []
    for grant in caller.grants:
        if not wanted.isdisjoint(grant.categories) and _covers(grant, device):
            if grant.hours is None:
                return
            spans.append(grant.hours)
    if not spans:
        raise Refused(
            "not_permitted",
            f"{caller.name} has not been granted {what} on {device.name}.",
            hint="An operator can grant it with `hwmcp token create` or `hwmcp token grant`.",
        )
    time = now.astimezone().strftime("%H:%M")
    if not any(_within(span, time) for span in spans):
        raise Refused(
            "not_permitted",
            f"It is {time}, and {caller.name} may operate {device.name} only at {', '.join(spans)}.",
            hint="Wait for those hours. A stop is accepted at any time.",
        )


def require_action(caller: Caller, device: DevicePolicy, action: Action, now: datetime) -> None:
    require_permission(caller, device, action.spec.category, now)
    require_group(caller, action.name, action.spec.group)


def require_group(caller: Caller, what: str, *groups: str | None) -> None:
    """A caller that has narrowed itself to groups needs one of these."""
    own = {each.removeprefix(GROUP) for each in caller.allow or () if each.startswith(GROUP)}
    if own and own.isdisjoint(groups):
        raise Refused(
            "not_permitted",
            f"This connection's LABGRID_MCP_ALLOW leaves out {what}.",
            hint=f"It needs {groups[0]} there." if groups[0] else "That variable allows only work on boards.",
        )


def require_image_source(
    caller: Caller, device: DevicePolicy, is_from: Callable[[str], bool], now: datetime
) -> None:
    """One and the same grant must admit the image, the device and the hour."""
    fitting = [each for each in caller.grants if each.images is None or any(map(is_from, each.images))]
    try:
        require_permission(replace(caller, grants=tuple(fitting)), device, "flash", now)
    except Refused:
        granted = {source for each in caller.grants for source in each.images or ()}
        raise Refused(
            "not_permitted",
            f"{caller.name} may not flash {device.name} with an image from there.",
            hint=f"Its grants name these sources: {', '.join(sorted(granted))}.",
        ) from None


def may_stop(caller: Caller, device: DevicePolicy) -> bool:
    """Whoever may ever operate a device may stop it, whatever the interface or the hour."""
    return caller.is_at_least("agent") and any(_covers(grant, device) for grant in caller.grants)


def has_tags(device: DevicePolicy, tags: dict[str, str]) -> bool:
    return tags.items() <= device.card.tags.items()


def _covers(grant: Grant, device: DevicePolicy) -> bool:
    named = grant.devices is None or device.name.casefold() in map(str.casefold, grant.devices)
    return named and has_tags(device, grant.tags)


def _within(hours: str, time: str) -> bool:
    start, end = hours.split("-")
    return start <= time < end if start <= end else time >= start or time < end
