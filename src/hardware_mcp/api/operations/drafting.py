"""A request in words, as a checked plan. The daemon asks the lab's model for callers who cannot."""

import asyncio
import threading
from importlib.util import find_spec

from anyio import to_thread
from pydantic import Field

from hardware_mcp.api.messages import refusal_of
from hardware_mcp.api.operation import Request, operation
from hardware_mcp.api.service import Service
from hardware_mcp.assistant.records import DraftedPlan
from hardware_mcp.model.access import Caller
from hardware_mcp.model.errors import Json, Refused

MAX_AT_ONCE = 2


class DraftPlanRequest(Request):
    """Have the lab's model draft a plan. It is checked and compared with the request; nothing starts."""

    request: str = Field(max_length=2000, pattern=r"\S")
    """An experiment, in English or Chinese."""


def _places(service: Service) -> threading.Semaphore:
    return threading.Semaphore(MAX_AT_ONCE)


@operation("agent")
async def draft_plan(service: Service, caller: Caller, request: DraftPlanRequest) -> DraftedPlan:
    places = service.state(_places)
    loop, policy = asyncio.get_running_loop(), service.policy

    def ask(operation: str, /, **params: object) -> Json:
        arguments = {name: value for name, value in params.items() if value is not None}
        answer = asyncio.run_coroutine_threadsafe(service.call(caller, operation, arguments), loop).result()
        if answer.get("status") == "refused":
            raise refusal_of(answer["error"])
        return answer

    def work() -> DraftedPlan:
        from hardware_mcp import llm

        model = llm.configured(policy.settings.model, policy.root)
        if not (find_spec("pydantic_ai") and find_spec("cn2an")):
            raise Refused("unavailable", "Drafting needs hardware-mcp with its extra `llm`.", hint="")
        from hardware_mcp.assistant.draft import propose

        return propose(model, ask, request.request.strip())

    def in_its_place() -> DraftedPlan:
        """The place is taken until the model has answered, also if the caller has gone."""
        if not places.acquire(blocking=False):
            raise Refused("rate_limited", "The model is drafting other plans.", hint="Try again shortly.")
        try:
            return work()
        finally:
            places.release()

    if policy.settings.model is None:
        hint = "Add `model: {name: PROVIDER:MODEL}` to lab.yaml and apply it, or give a plan."
        raise Refused("not_found", "This lab has no language model.", hint=hint)
    # Not the loop's own threads: the daemon would wait minutes for a slow model before it could end.
    return await to_thread.run_sync(in_its_place, abandon_on_cancel=True)
