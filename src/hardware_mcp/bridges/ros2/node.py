"""The worker's side: a ROS 2 node that listens to a device's topics and calls its servers.

It runs under the Python that has rclpy, from 3.8 on, where this package need not be installed.
"""

from __future__ import annotations

import os
import runpy
import sys
import threading
import time
import uuid
from collections import deque
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

import rclpy
from action_msgs.msg import GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from unique_identifier_msgs.msg import UUID

from hardware_mcp.driver import Args, DeviceFault, LinkError, Refused, Result, Value

messages = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("messages.py"))))
TICK_S, FEEDBACK_S, WATCH_S = 0.005, 0.1, 0.2
_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_ANY_PUBLISHER = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_ACTIVE = (GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING, GoalStatus.STATUS_CANCELING)


def uptime_s() -> float:
    """It goes on while the machine sleeps, so that a message from before does not pass for a fresh one."""
    if sys.platform == "win32":
        return time.perf_counter()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def wait(holds: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(TICK_S)
    return True


class Listener:
    """One property's topic. Here and below, `spec` has the keys of its section in options.py."""

    def __init__(self, node: Any, spec: SimpleNamespace) -> None:
        self._node, self._spec, self._kind = node, spec, messages.load(spec.type)
        messages.pick(self._kind(), spec.field)
        self.name = node.resolve_topic_name(spec.topic)
        self.last: tuple[Any, float] | None = None
        node.create_subscription(
            self._kind, self.name, self._take, _LATCHED if spec.latched else _ANY_PUBLISHER
        )

    def _take(self, message: Any) -> None:
        self.last = message, uptime_s()

    def absence(self) -> str | None:
        types = {each.topic_type for each in self._node.get_publishers_info_by_topic(self.name)}
        if self._spec.type in types:
            return None
        return f"{self.name} has the type {min(types)}" if types else f"nothing publishes {self.name}"

    def read(self, written_at: float) -> Any:
        """What was said before the last write says nothing about its outcome."""
        max_age_s = self._spec.max_age_ms / 1000
        while self.last:
            message, at = self.last
            if not self._spec.latched and uptime_s() > at + max_age_s:
                break
            if self._spec.latched or at > written_at:
                return messages.pick(message, self._spec.field)
            time.sleep(TICK_S)
        return None


class Publisher:
    def __init__(self, node: Any, spec: SimpleNamespace) -> None:
        self.spec, self.request = spec, messages.load(spec.type)
        self.name = node.resolve_topic_name(spec.topic)
        self._publisher = node.create_publisher(self.request, self.name, 10)

    def absence(self) -> str | None:
        if self._publisher.get_subscription_count():
            return None
        return f"nothing subscribes to {self.name} as {self.spec.type}"

    def send(self, message: Any, ctx: Any = None, progress_end: float = 1) -> Result:
        self._publisher.publish(message)
        if not self._publisher.wait_for_all_acked(Duration(seconds=self.spec.timeout_s)):
            raise LinkError(f"The message on {self.name} was not acknowledged.")
        return Result()


class Service:
    def __init__(self, node: Any, spec: SimpleNamespace) -> None:
        kind = messages.load(spec.type)
        self.spec, self.request = spec, kind.Request
        self.name = node.resolve_service_name(spec.service)
        _try_paths(kind.Response(), spec.success, *spec.result.values())
        self._client = node.create_client(kind, self.name)

    def absence(self) -> str | None:
        return None if self._client.service_is_ready() else f"nothing serves {self.name} as {self.spec.type}"

    def send(self, message: Any, ctx: Any = None, progress_end: float = 1) -> Result:
        """A call cannot be cancelled, so a halt waits for its reply too."""
        reply = _answer(self._client.call_async(message), self.name, self.spec.timeout_s)
        return Result(_outcome(reply, self.name, self.spec))


class Goals:
    """One ROS action."""

    def __init__(self, node: Any, spec: SimpleNamespace) -> None:
        kind = messages.load(spec.type)
        self.spec, self.request = spec, kind.Goal
        self.name = node.resolve_topic_name(spec.action)
        _try_paths(kind.Result(), spec.success, *spec.result.values())
        _try_paths(kind.Feedback(), spec.progress)
        self._client = ActionClient(node, kind, self.name)
        # The client can only cancel goals that it knows, and a stop must also end one from before a restart.
        self._cancel = node.create_client(CancelGoal, f"{self.name}/_action/cancel_goal")
        node.create_subscription(GoalStatusArray, f"{self.name}/_action/status", self._take, _LATCHED)
        self.statuses: dict[bytes, int] | None = None
        """None until the server has said anything, which it never does before its first goal."""
        self._open: set[bytes] = set()
        """Goals that were sent or are known to have begun, and not yet seen to end."""

    def _take(self, message: Any) -> None:
        self.statuses = {bytes(each.goal_info.goal_id.uuid): each.status for each in message.status_list}
        self._forget_ended()

    def _forget_ended(self) -> None:
        self._open -= {goal for goal, status in (self.statuses or {}).items() if status not in _ACTIVE}

    def absence(self) -> str | None:
        ready = self._client.server_is_ready() and self._cancel.service_is_ready()
        return None if ready else f"nothing serves {self.name} as {self.spec.type}"

    def send(self, message: Any, ctx: Any = None, progress_end: float = 1) -> Result:
        """The goal is open from when it is sent: no cancel reaches it until it is accepted, however late."""
        feedback: deque[Any] = deque(maxlen=1)
        own = uuid.uuid4().bytes
        sending = self._client.send_goal_async(
            message, lambda each: feedback.append(each.feedback), UUID(uuid=list(own))
        )
        self._open.add(own)
        sending.add_done_callback(lambda _: None if sending.result().accepted else self._open.discard(own))
        goal = _answer(sending, self.name, self.spec.timeout_s)
        if not goal.accepted:
            raise DeviceFault(f"{self.name} rejected the goal.", device_codes=["rejected"])
        ending, reported_at = goal.get_result_async(), 0.0
        ending.add_done_callback(lambda _: self._open.discard(own))
        while not ending.done():
            ctx.sleep(0)
            if feedback and time.monotonic() > reported_at + FEEDBACK_S:
                reported_at = time.monotonic()
                self._report(feedback.pop(), ctx, progress_end)
            time.sleep(TICK_S)
        status, result = ending.result().status, ending.result().result
        if status == GoalStatus.STATUS_SUCCEEDED:
            return Result(_outcome(result, self.name, self.spec), "signal")
        end = {GoalStatus.STATUS_ABORTED: "aborted", GoalStatus.STATUS_CANCELED: "canceled"}.get(status)
        if end is None:
            raise LinkError(f"{self.name} no longer knows the goal.")
        raise DeviceFault(f"The goal of {self.name} was {end}: {_brief(result)}", device_codes=[end])

    def _report(self, feedback: Any, ctx: Any, end: float) -> None:
        done = messages.pick(feedback, self.spec.progress) if self.spec.progress else None
        fraction = max(0, min(1, done / end)) if end and isinstance(done, (int, float)) else None
        ctx.progress(fraction, _brief(feedback))

    def cancel_all(self) -> Any:
        """A request with no goal and no time means every goal."""
        return self._cancel.call_async(CancelGoal.Request())

    def note_cancelling(self, request: Any) -> None:
        reply = _answer(request, self.name, self.spec.timeout_s)
        self._open |= {bytes(each.goal_id.uuid) for each in reply.goals_canceling}

    def at_rest(self) -> bool:
        self._forget_ended()
        return not self._open and not any(status in _ACTIVE for status in (self.statuses or {}).values())


class Device:
    def __init__(self, setup: Any) -> None:
        self._setup, self._options = setup, setup.options
        self._written_at = 0.0
        self._listeners: dict[str, Listener] = {}
        self._calls: dict[str, Publisher | Service | Goals] = {}

    def open(self) -> None:
        where = self._setup.connection
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = where.reach.upper()
        os.environ["ROS_LOCALHOST_ONLY"] = str(int(where.reach == "localhost"))  # Up to Humble.
        rclpy.init(args=[], domain_id=where.domain_id, signal_handler_options=SignalHandlerOptions.NO)
        self._node = node = rclpy.create_node(
            f"hardware_mcp_{os.getpid()}", namespace=where.namespace, start_parameter_services=False
        )
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        if not (problems := self._map(node)):
            threading.Thread(target=self._spin, daemon=True).start()
            wait(lambda: not self._absences(), where.discovery_ms / 1000)
        if problems := problems or self._absences():
            raise LinkError(" ".join(problems))
        wait(self._has_heard_all, self._options["timeout_s"])
        node.create_timer(WATCH_S, self._watch)

    def close(self) -> None:
        """Other nodes then know at once that this one has left."""
        self._executor.shutdown()
        self._node.destroy_node()
        rclpy.shutdown()

    def read(self, names: list[str]) -> dict[str, Value]:
        return {name: self._listeners[name].read(self._written_at) for name in names}

    def act(self, name: str, job: Args, ctx: Any) -> Result:
        call = self._calls[name]
        try:
            message = messages.build(call.request, job["fields"])
        except ValueError as error:
            raise Refused("invalid_argument", f"{error}.", hint="Give a value that it can hold.") from None
        if absence := call.absence():
            raise LinkError(f"In ROS, {absence}.", sent=False)
        ctx.checkpoint()
        try:
            return call.send(message, ctx, job["progress_end"])
        finally:
            self._written_at = uptime_s()

    def halt(self) -> None:
        """Goals are cancelled again for as long as one is active: it may have been accepted late."""
        servers = self._servers()
        deadline = time.monotonic() + 0.9 * self._options["rest_s"]
        requests = [(each, each.cancel_all()) for each in servers]
        if "the halt" in self._calls:
            self._send("the halt")
        while True:
            for each, request in requests:
                each.note_cancelling(request)
            if wait(lambda: all(each.at_rest() for each in servers), WATCH_S):
                break
            requests = [(each, each.cancel_all()) for each in servers if not each.at_rest()]
            if requests and time.monotonic() + WATCH_S > deadline:
                message = f"{requests[0][0].name} was asked to cancel its goal, and has not ended it."
                raise DeviceFault(message, hint="Stop it by hand.")
        self._written_at = uptime_s()

    def feed(self) -> None:
        self._send("the feed")

    def _send(self, name: str) -> None:
        call = self._calls[name]
        if absence := call.absence():
            raise LinkError(f"In ROS, {absence}.", sent=False)
        call.send(messages.build(call.request, call.spec.fields))

    def _map(self, node: Any) -> list[str]:
        problems = []
        for name, spec in self._options["get"].items():
            try:
                self._listeners[name] = Listener(node, SimpleNamespace(**spec))
            except ValueError as error:
                problems.append(f"For {name}, {error}.")
        for name, keys in self._options["calls"].items():
            spec = SimpleNamespace(**keys)
            kind = Publisher if spec.topic else Service if spec.service else Goals
            try:
                self._calls[name] = kind(node, spec)
                messages.build(self._calls[name].request, spec.fields, trial=True)
            except ValueError as error:
                problems.append(f"For {name}, {error}.")
        return problems

    def _servers(self) -> list[Goals]:
        return [each for each in self._calls.values() if isinstance(each, Goals)]

    def _has_heard_all(self) -> bool:
        """A refused cancel is answered like one with nothing to cancel. Only the statuses tell them apart."""
        heard = [each.last for each in self._listeners.values()]
        return None not in (*heard, *(each.statuses for each in self._servers()))

    def _absences(self) -> list[str]:
        parts: list[tuple[str, Any]] = [*self._listeners.items(), *self._calls.items()]
        absences = {each.absence(): name for name, each in parts}
        return [f"For {name}, {absence}." for absence, name in absences.items() if absence]

    def _watch(self) -> None:
        if absences := self._absences():
            self._setup.report.lost(" ".join(absences))

    def _spin(self) -> None:
        try:
            self._executor.spin()
        except Exception as error:
            self._setup.report.lost(f"The ROS node ended: {error!r}.")


def _try_paths(message: Any, *paths: str | None) -> None:
    for path in filter(None, paths):
        messages.pick(message, path)


def _answer(future: Any, name: str, timeout_s: float) -> Any:
    if not wait(future.done, timeout_s):
        raise LinkError(f"{name} did not answer within {timeout_s:g} s.")
    return future.result()


def _outcome(reply: Any, name: str, spec: SimpleNamespace) -> dict[str, object]:
    worked = messages.pick(reply, spec.success) if spec.success else getattr(reply, "success", True)
    if not worked:
        raise DeviceFault(f"{name} reported a failure: {_brief(reply)}")
    return {key: messages.pick(reply, path) for key, path in spec.result.items()}


def _brief(message: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in messages.plain(message).items())[:200]
