"""Any gateway takes any request. One about a run that is under way is passed to the gateway that conducts."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from hardware_mcp.api.arguments import wait_limit
from hardware_mcp.api.messages import refusal_of
from hardware_mcp.api.operation import AnyOperation
from hardware_mcp.api.operations.inbox import urgency
from hardware_mcp.api.operations.runs import is_over
from hardware_mcp.federation.cluster.cluster import LOOK_S, Cluster
from hardware_mcp.journal.artifacts import ID
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.lab import HERE
from hardware_mcp.model.secrets import scrub
from hardware_mcp.runs import views
from hardware_mcp.runs.procedures import Procedures
from hardware_mcp.runs.service import Runs
from hardware_mcp.runs.status import ENDED

Call = Callable[[Caller, Any], Awaitable[Json]]
_READS = ("run_show", "results", "results_export", "wait", "_approvals", "_parts", "_inbox")
_WAIT_S, _TAKE_UP_S, _STALE_S, _ASIDE_S = 20.0, 30.0, 30.0, 5.0
_LOOK_FIRST = "Look at the run before you ask again. A stop still works."


class _Again(Exception):
    """Nothing was done, and somebody else may conduct by now."""


class Passing:
    def __init__(self, kernel: Kernel, cluster: Cluster, runs: Runs, procedures: Procedures) -> None:
        self._kernel, self._cluster, self._runs, self._procedures = kernel, cluster, runs, procedures
        self._plain: Mapping[str, AnyOperation] = {}

    def around(self, others: Mapping[str, AnyOperation]) -> dict[str, AnyOperation]:
        self._plain, self._cluster.answer_others = others, self.answer
        wrappers: dict[str, Call] = {
            **{name: partial(self.of_run, name) for name in (*_READS, "run_resume", "cancel")},
            **{name: partial(self.with_plan, name) for name in ("start_run", "control_run")},
            **{name: partial(self.decide, name) for name in ("approve", "deny")},
            **{name: partial(self.token, name) for name in ("token_create", "token_grant", "token_revoke")},
            **{name: partial(self.fresh, name) for name in ("run_list", "token_list")},
            "wait": self.wait,
            "approvals": self.approvals,
            "inbox": self.inbox,
        }
        return {
            **others,
            **{
                name: replace(others[name], handler=lambda _, *args, call=call: call(*args))
                for name, call in wrappers.items()
                if name in others
            },
        }

    async def of_run(self, name: str, caller: Caller, request: Any) -> Json:
        if request.run_id is None:
            return await self._plain[name].handler(None, caller, request)
        return await self._route(caller, name, request.model_dump(exclude_unset=True))

    async def with_plan(self, name: str, caller: Caller, request: Any) -> Json:
        """A procedure, and a file that a plan names, may be on this gateway alone."""
        params = request.model_dump(exclude_unset=True, exclude={"procedure", "args"})
        if procedure := getattr(request, "procedure", None):
            params["plan"] = await asyncio.to_thread(self._procedures.plan, procedure, request.args or {})
        if not self._cluster.term and ID.search(str(params.get("plan"))):
            check = {"plan": params["plan"], "twins": params.get("rehearse", False)}
            await self._run(caller, "check_plan", check)
        return await self._route(caller, name, params)

    async def wait(self, caller: Caller, request: Any) -> Json:
        if request.run_id is None:
            return await self._plain["wait"].handler(None, caller, request)
        deadline = time.monotonic() + wait_limit(caller, request.wait_s)
        while True:
            params = {"run_id": request.run_id, "wait_s": min(max(deadline - time.monotonic(), 0), _WAIT_S)}
            run = await self._route(caller, "wait", params)
            if run.pop("over") or time.monotonic() >= deadline:
                return run

    async def decide(self, name: str, caller: Caller, request: Any) -> Json:
        await self._try_sync()
        if self._cluster.briefs.get(request.id, {}).get("status") != "awaiting_approval":
            return await self._plain[name].handler(None, caller, request)
        return await self._route(caller, name, request.model_dump(exclude_unset=True))

    async def approvals(self, caller: Caller, request: Any) -> Json:
        await self._try_sync()
        told = await self._plain["approvals"].handler(None, caller, request)
        if self._cluster.term or all(
            each["status"] != "awaiting_approval" for each in self._cluster.briefs.values()
        ):
            return told
        return told | {
            "approvals": told["approvals"] + (await self._aside(caller, "_approvals", {})).get("runs", [])
        }

    async def inbox(self, caller: Caller, request: Any) -> Json:
        told = await self._plain["inbox"].handler(None, caller, request)
        more = (await self._aside(caller, "_inbox", {})).get("items", []) if self._busy_elsewhere() else []
        return told | {"items": sorted(told["items"] + more, key=urgency), "total": told["total"] + len(more)}

    async def parts(self, caller: Caller, device: str) -> list[Json]:
        if self._busy_elsewhere():
            return list((await self._aside(caller, "_parts", {"device": device})).get("parts", ()))
        return [part.to_json() for part in self._runs.using(caller, device)]

    def _busy_elsewhere(self) -> bool:
        return not self._cluster.term and any(
            each["status"] not in ENDED for each in self._cluster.briefs.values()
        )

    async def fresh(self, name: str, caller: Caller, request: Any) -> Json:
        await self._try_sync()
        return await self._plain[name].handler(None, caller, request)

    async def token(self, name: str, caller: Caller, request: Any) -> Json:
        """Taking a right away does not wait for the database. `shared` says if the others have been told."""
        await (self._try_sync() if name == "token_revoke" else self._cluster.sync())
        answer = await self._plain[name].handler(None, caller, request)
        if not await self._try_sync():
            return answer | {"shared": False}
        await asyncio.sleep(3 * LOOK_S)
        return answer | {"shared": True}

    async def answer(self, request: Json) -> Json:
        """To another gateway."""
        try:
            await self._cluster.sync()
            if self._cluster.lease.now > request["expires"]:
                raise _Again
            caller = self._kernel.pipeline.vouch(Caller.from_json(request["caller"]))
            return {"answer": scrub(await self._here(caller, request["name"], request["params"]))}
        except Refused as refusal:
            return {"refusal": scrub(refusal.answer())}
        except _Again:
            return {"again": True}

    async def _route(self, caller: Caller, name: str, params: Json) -> Json:
        cluster = self._cluster
        deadline = time.monotonic() + cluster.lease_s + _TAKE_UP_S
        while time.monotonic() < deadline:
            if name in _READS and cluster.conducts:
                await self._try_sync()
            else:
                await cluster.sync()
            ended = cluster.briefs.get(params.get("run_id") or "", {}).get("status") in ENDED
            with contextlib.suppress(_Again):
                if name in _READS and ended and not cluster.term:
                    return await self._run(caller, name, params)
                if cluster.lease.ready and cluster.lease.left_s > 0:
                    return await (self._here if cluster.lease.ours else self._there)(caller, name, params)
            await asyncio.sleep(LOOK_S / 5)
        raise Refused(
            "unavailable", "No gateway conducts the runs now.", hint="See each one's .hwmcp/daemon.log."
        )

    async def _here(self, caller: Caller, name: str, params: Json) -> Json:
        cluster, term = self._cluster, self._cluster.term
        if not cluster.conducts:
            raise _Again
        answer = await self._run(caller, name, params)
        await self._try_sync()
        if not (cluster.conducts and cluster.term == term):
            raise _interrupted(name, params)
        return answer

    async def _run(self, caller: Caller, name: str, params: Json) -> Json:
        if name == "_approvals":
            return {
                "runs": [views.approval(run).to_json() for run in (await self._runs.proposals()).values()]
            }
        if name == "_parts":
            return {"parts": [part.to_json() for part in self._runs.using(caller, params["device"])]}
        if name == "_inbox":
            items = (await self._run(replace(caller, gateway=HERE), "inbox", {}))["items"]
            return {"items": [each for each in items if each.get("approval", each).get("run_id")]}
        operation = self._plain[name]
        answer = await operation.handler(None, caller, operation.request.model_validate(params))
        if name == "wait":
            answer["over"] = is_over(await self._runs.find(caller, params["run_id"]))
        return answer

    async def _there(self, caller: Caller, name: str, params: Json) -> Json:
        cluster, term, pause_s = self._cluster, self._cluster.lease.term, 0.03
        others, expires = cluster.others, cluster.lease.now + _STALE_S
        request = {"caller": caller.to_json(), "name": name, "params": params, "expires": expires}
        id_ = await others.call(others.client.ask, term, request)
        try:
            while True:
                await asyncio.sleep(pause_s := min(1.2 * pause_s, LOOK_S))
                over = cluster.lease.term != term
                try:
                    status, told = await others.call(others.client.answer, id_)
                except Refused as refusal:
                    refusal.hint = refusal.hint if name in _READS else f"It may have been done. {_LOOK_FIRST}"
                    raise
                if told and "answer" in told:
                    return dict(told["answer"])
                if told and "refusal" in told:
                    error = refusal_of(told["refusal"]["error"])
                    error.record = told["refusal"]
                    raise error
                if told or (status == "ENQUEUED" and (over or cluster.lease.now > expires)):
                    raise _Again
                overdue = cluster.lease.now > expires + _WAIT_S + _TAKE_UP_S
                if over or overdue or status not in ("ENQUEUED", "PENDING"):
                    raise _interrupted(name, params)
        finally:
            cluster.tasks.start(others.call(others.client.forget, id_))

    async def _aside(self, caller: Caller, name: str, params: Json) -> Json:
        """For a part of an answer that is given without it if need be."""
        with contextlib.suppress(Refused, TimeoutError):
            async with asyncio.timeout(_ASIDE_S):
                return await self._route(replace(caller, gateway=None), name, params)
        return {}

    async def _try_sync(self) -> bool:
        """It does not wait for a database that is known to be down."""
        with contextlib.suppress(Refused):
            if not self._cluster.problem:
                await self._cluster.sync()
        return not self._cluster.problem


def _interrupted(name: str, params: Json) -> Exception:
    """What can be asked twice is asked again."""
    repeatable = name in (*_READS, "cancel") or params.get("action") in ("pause", "cancel", "veto")
    if repeatable or (name == "start_run" and params.get("run_id")):
        return _Again()
    message = "Another gateway took the runs over meanwhile, so this may or may not have been done."
    return Refused("unavailable", message, hint=_LOOK_FIRST)
