"""One call at the gateway, and the ways in which it can be put to the benches."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self, TypeVar, cast

from hardware_mcp.api.operation import AnyOperation, Operation, Request, RequestT
from hardware_mcp.federation.gateway.client import CALL_S, BenchClient
from hardware_mcp.federation.gateway.directory import Directory, ItemT
from hardware_mcp.federation.gateway.gateway import Gateway
from hardware_mcp.federation.gateway.link import Call, LinkError
from hardware_mcp.kernel.tasks import abandon
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Result, UnreachedBench

R = TypeVar("R", bound=Result)
OtherR = TypeVar("OtherR", bound=Result)
OtherT = TypeVar("OtherT", bound=Request)
BROADCAST_S = 3.0
"""How long a question to the whole lab waits for its slowest bench."""


class Responses(dict[BenchClient, R]):
    """The results of the benches that gave one."""

    def __init__(self) -> None:
        self.refusals: dict[BenchClient, Refused] = {}

    @property
    def away(self) -> list[str]:
        return [bench.name for bench, why in self.refusals.items() if isinstance(why, LinkError)]

    def unreached(self, counts: Callable[[Refused], bool] = lambda _: True) -> list[UnreachedBench] | None:
        """What a result says of the benches that have no part in it."""
        left_out = [(bench, why) for bench, why in self.refusals.items() if counts(why)]
        return [UnreachedBench(bench=bench.name, message=why.message) for bench, why in left_out] or None

    def refusal(self) -> Refused:
        """The most telling one, when no bench gave a result."""
        refusals = self.refusals.items()
        bench, best = min(refusals, key=lambda each: (each[0].name in self.away, each[1].code == "not_found"))
        if others := [name for name in self.away if name != bench.name]:
            best.hint = f"It may be on a bench that did not answer: {', '.join(others)}."
        return best


@dataclass(frozen=True)
class Routed(Call[RequestT, R]):
    gateway: Gateway

    @property
    def directory(self) -> Directory:
        return self.gateway.directory

    def instead(self, operation: Operation[OtherT, OtherR], request: OtherT) -> "Routed[OtherT, OtherR]":
        return Routed(operation, self.caller, request, self.gateway)

    def expecting(self, result: type[OtherR]) -> "Routed[RequestT, OtherR]":
        """For an operation that has several kinds of result, of which this request gets one."""
        return self.instead(replace(cast(AnyOperation, self.operation), result=result), self.request)

    def changed(self, **changes: object) -> Self:
        return replace(self, request=self.request.model_copy(update=changes))

    async def local(self) -> R:
        return await self.directory.local.call(self)

    async def send(self, bench: BenchClient, timeout_s: float = CALL_S, /, **changes: object) -> R:
        """The result is labelled with its bench."""
        return self.directory.label(bench, await bench.call(self.changed(**changes), timeout_s))

    async def edit(self, bench: BenchClient, timeout_s: float = CALL_S, /, **changes: object) -> R:
        """As `send`, for a request after which the directory must show what it has changed."""
        result = await self.send(bench, timeout_s, **changes)
        await bench.refresh()
        return result

    async def to_device(self, device: str, *lists: str) -> R:
        """The items in these `lists` of the result are labelled too."""
        bench, name = self.directory.find(device)
        result = await self.send(bench, device=name)
        return result.model_copy(update={key: self.merge({bench: result}, attrgetter(key)) for key in lists})

    async def broadcast(
        self, timeout_s: float = BROADCAST_S, is_enough: Callable[[R], bool] | None = None, grace_s: float = 0
    ) -> Responses[R]:
        calls = {bench: self.send(bench, timeout_s) for bench in self.directory.benches}
        return await gather(calls, is_enough, grace_s)

    async def first_to_answer(self) -> BenchClient:
        """For a request that changes nothing."""
        responses = await self.broadcast(is_enough=lambda _: True)
        if not responses:
            raise responses.refusal()
        return next(iter(responses))

    def merge(self, results: Mapping[BenchClient, R], items: Callable[[R], Iterable[ItemT]]) -> list[ItemT]:
        """One list from each bench's, with every item labelled."""
        return [self.directory.label(bench, item) for bench in results for item in items(results[bench])]


Router = Callable[[Routed[RequestT, R]], Awaitable[R]]
COMBINERS: dict[AnyOperation, Router[Any, Any]] = {}


def combines(operation: Operation[RequestT, R]) -> Callable[[Router[RequestT, R]], Router[RequestT, R]]:
    """Makes a function the route of an operation that is declared as `Route.COMBINED`."""
    return lambda router: COMBINERS.setdefault(operation, router)


async def gather(
    calls: Mapping[BenchClient, Awaitable[R]],
    is_enough: Callable[[R], bool] | None = None,
    grace_s: float = 0,
) -> Responses[R]:
    """All at once. After a result that `is_enough`, the others have `grace_s` more."""
    tasks = {bench: asyncio.ensure_future(call) for bench, call in calls.items()}
    pending, responses = set(tasks.values()), Responses[R]()
    try:
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            if is_enough and any(is_enough(task.result()) for task in done if not task.exception()):
                if pending and grace_s:
                    await asyncio.wait(pending, timeout=grace_s)
                break
        for bench in (bench for bench, task in tasks.items() if task.done()):
            try:
                responses[bench] = tasks[bench].result()
            except Refused as refusal:
                responses.refusals[bench] = refusal
        return responses
    finally:
        for task in tasks.values():
            abandon(task)
