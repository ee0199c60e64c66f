"""`driver: ros2`: topics as properties, and services and actions as actions.

The types of messages are checked on connection, and not here.
"""

from collections.abc import Mapping

from hardware_mcp.bridges.mapping.check import Keys, Problems, arguments, bridge_info, unsendable, writes
from hardware_mcp.bridges.mapping.values import parameter, parameters_in
from hardware_mcp.bridges.ros2.driver import Ros2Driver
from hardware_mcp.bridges.ros2.options import KINDS, Action, Call, Ros2Connection, Ros2Options
from hardware_mcp.model.capabilities import ValueSpec
from hardware_mcp.model.protocol import TypeFiles


def check_topics(options: Ros2Options, files: TypeFiles) -> Problems:
    for name, topic in options.get.items():
        if "/msg/" not in topic.type:
            yield ("get", name, "type"), "A topic's type is written package/msg/Name."


def check_writes(options: Ros2Options, files: TypeFiles) -> Problems:
    read = {each.topic for each in options.get.values()}
    for keys, name, call, declared in writes(options, files, feed=True):
        if keys != ("halt",) or call.targets or call.type or call.fields:
            yield from _call(keys, call, declared)
        if call.topic in read:
            message = "A property reads this topic, so a command would pass for the device's answer."
            yield (*keys, "topic"), message
        if call.action and name is None:
            yield (*keys, "action"), "This takes a topic or a service."
        if isinstance(call, Action) and call.progress:
            end = call.progress_end
            if not call.action:
                yield (*keys, "progress"), "Only a ROS action gives feedback."
            if isinstance(end, str) and not ((spec := declared.get(parameter(end) or "")) and spec.numeric):
                yield (*keys, "progress_end"), "It is a number, or `args.` and a numeric parameter."


def _call(keys: Keys, call: Call, declared: Mapping[str, ValueSpec]) -> Problems:
    if len(call.targets) != 1:
        yield keys, "It needs exactly one of `topic`, `service` and `action`."
    elif f"/{(folder := KINDS[next(iter(call.targets))])}/" not in (call.type or ""):
        yield (*keys, "type"), f"It needs a `type`, written package/{folder}/Name."
    if call.topic and (call.success or getattr(call, "result", None)):
        yield keys, "A topic gives no reply, so there is no `success` or `result`."
    yield from arguments((*keys, "fields"), parameters_in(call.fields), declared)
    yield from unsendable(keys, declared)


def check_halt(options: Ros2Options, files: TypeFiles) -> Problems:
    has_goals = any(each.action for each in (*options.set.values(), *options.actions.values()))
    if options.halt is None and has_goals and files.safety.e_stop.remote:
        yield (), "Add `halt: {}`, so that a stop cancels the goals, or set `e_stop.remote` to false."
    if options.halt and not options.halt.targets and not has_goals:
        yield ("halt",), "There is no goal to cancel, so it needs a `topic` or a `service`."


INFO = bridge_info(Ros2Options, Ros2Connection, Ros2Driver, check_topics, check_writes, check_halt)
