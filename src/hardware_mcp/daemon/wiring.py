"""Makes a lab's stored state, and builds the running service from it."""

import os
import secrets
import sqlite3
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from hardware_mcp.api.auth import Tokens, offline_operator
from hardware_mcp.api.federation_port import is_gateway
from hardware_mcp.api.operations.daemon import review
from hardware_mcp.api.service import Service
from hardware_mcp.campaigns.execution import execute_step
from hardware_mcp.catalog import load_lab, policy_store, schemas
from hardware_mcp.client.platform import private_dir
from hardware_mcp.daemon import quarantine
from hardware_mcp.daemon.driver_sources import DriverSource
from hardware_mcp.daemon.simulated_operator import SimulatedOperator
from hardware_mcp.experience.service import Experience
from hardware_mcp.journal import journal as journals
from hardware_mcp.journal.events import Event
from hardware_mcp.journal.journal import Journal
from hardware_mcp.journal.queries import quick_turns
from hardware_mcp.journal.reader import reading
from hardware_mcp.kernel.devices.registry import Sources
from hardware_mcp.kernel.inventory.storage import load_state
from hardware_mcp.kernel.kernel import Kernel
from hardware_mcp.model import layout
from hardware_mcp.model.access import Caller, Grant
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused
from hardware_mcp.model.events import EventKind
from hardware_mcp.model.policy import LabPolicy
from hardware_mcp.model.secrets import Secret, unset_variables
from hardware_mcp.results.service import Results
from hardware_mcp.runs.executor import Executor
from hardware_mcp.runs.procedures import Procedures
from hardware_mcp.runs.service import Runs
from hardware_mcp.runs.step_execution import Performer
from hardware_mcp.safety.kind_changes import require_same_wells
from hardware_mcp.sim import host

if TYPE_CHECKING:
    from hardware_mcp.federation.federation import Federation

FIRST_OPERATOR = "operator"


def initialise(root: Path) -> str:
    """Make the missing folders, apply what is there, and give the first operator's token."""
    _require_new(root)
    for folder in (layout.TYPES, layout.INSTANCES):
        (root / folder).mkdir(parents=True, exist_ok=True)
    load_lab(root)
    private_dir(layout.state_dir(root))
    with _daemon_stopped(root):
        _require_new(root)
        (layout.state_dir(root) / ".gitignore").write_text("*\n", encoding="utf-8")
        schemas.write(layout.state_dir(root) / "schemas")
        policy_store.activate(policy := policy_store.stage(root))
        journals.create(root)
        return _issue_operator_token(root, Tokens(root, []), EventKind.LAB_INITIALISED, digest=policy.digest)


def recover(root: Path) -> str:
    """Replace the first operator's token."""
    if not layout.journal_file(root).exists():
        Tokens.load(root)
    with _daemon_stopped(root):
        try:
            others = [token for token in Tokens.load(root).all() if token.name != FIRST_OPERATOR]
        except Refused:
            others = []
        return _issue_operator_token(root, Tokens(root, others), EventKind.TOKEN_RECOVERED)


def apply_offline(root: Path, token: str | None, digest: str | None = None) -> Json:
    """The operation `apply`, for a daemon that its applied policy keeps from starting."""
    caller = offline_operator(root, token)
    with _daemon_stopped(root):
        # Before staging, which repairs the copy. What cannot be trusted is compared with nothing.
        try:
            old = policy_store.load_applied(root)
        except Refused:
            old = None
        staged = policy_store.stage(root)
        result = review(old, staged, digest)
        with suppress(sqlite3.Error), reading(root) as journal:  # The next daemon reports a damaged one.
            require_same_wells(load_state(journal), old, staged)
        if digest:
            data = result.model_dump(include={"digest", "changes"}) | {"offline": True}
            journals.append(
                root, Event(Clock().stamp(), EventKind.POLICY_APPLIED, agent=caller.name, data=data)
            )
            policy_store.activate(staged)
    return result.to_json()


@asynccontextmanager
async def open_service(
    root: Path, clock: Clock | None = None, sources: Sources | None = None, *, for_client: bool = False
) -> AsyncIterator[Service]:
    clock, instance = clock or Clock(), secrets.token_hex(8)
    tokens = Tokens.load(root)
    policy = policy_store.load_applied(root)
    if for_client:
        _require_secrets(policy)

    def revalidate(caller: Caller) -> Caller:
        return tokens.revalidate(caller, require_token=kernel.policy.settings.access.require_tokens)

    async with AsyncExitStack() as stack:
        stack.enter_context(quick_turns())
        devices = [device.name for device in policy.devices.values()]
        journal = Journal(root, clock, partial(quarantine.examine, root, devices, clock))
        stack.push_async_callback(journal.close)
        journal.note(journal.event(EventKind.DAEMON_STARTED, pid=os.getpid(), digest=policy.digest))
        stack.callback(lambda: journal.note(journal.event(EventKind.DAEMON_STOPPED)))
        stack.push_async_callback(host.stop, root)
        person = SimulatedOperator(lambda: kernel.policy, lambda agent: kernel.inventory.state_for(agent))
        kernel: Kernel = Kernel(policy, journal, clock, sources or partial(DriverSource, person), revalidate)
        kernel.inventory.on_edit(person.follow)
        lessons = Experience(kernel)
        stack.push_async_callback(lessons.close)
        after_runs = await stack.enter_async_context(AsyncExitStack())
        after_kernel = await stack.enter_async_context(AsyncExitStack())
        stack.push_async_callback(kernel.close)
        await kernel.start()

        async def open_federation(database: Secret | None) -> "Federation":
            """Only a gateway imports that package."""
            from hardware_mcp.federation.federation import Federation

            federation = Federation(kernel, tokens, instance, lambda: service, database)
            await federation.start(after_runs)
            return federation

        async def become_gateway(service: Service) -> "Federation":
            """A database is taken up only at a daemon's start."""
            federation = await open_federation(None)
            service.runs.executor.use_benches(federation.run_benches)
            return federation

        async def fetch_artifacts(artifact_ids: Iterable[str]) -> None:
            if service.federation:
                await service.federation.fetch_artifacts(artifact_ids)

        federation = await open_federation(policy.settings.database) if is_gateway(policy) else None
        performers: dict[str, Performer] = {"run": lambda run, step: execute_step(runs, results, run, step)}
        remote = (federation.run_benches, federation.audit, federation.repository) if federation else ()
        runs: Runs = Runs(kernel, Executor(kernel, performers, *remote))
        after_kernel.push_async_callback(runs.executor.close)
        stack.push_async_callback(runs.executor.suspend)
        results: Results = Results(kernel, runs, fetch_artifacts)
        stack.push_async_callback(results.close)
        procedures = Procedures(root, runs)
        service: Service = Service(
            kernel, tokens, lessons, runs, results, procedures, instance, become_gateway, federation
        )
        if federation:
            await federation.join_cluster(stack)
        yield service


def _require_secrets(policy: LabPolicy) -> None:
    """Without them a daemon would reach no bench or tell nobody, and keep a proper one from starting."""
    used = [policy.settings.model_dump(include={"benches", "database", "notifications"})]
    for device in policy.devices.values():
        if not device.simulated and device.card.status != "maintenance":
            used.append(device.connection.model_dump())
    if missing := unset_variables(used):
        raise Refused(
            "unavailable",
            f"No daemon was started: the lab's secrets need {', '.join(missing)}, which this caller lacks.",
            hint="Run `hwmcp serve` where that is set. Or use a file: or keyring: secret, which does not "
            "depend on the environment, and run `hwmcp apply --offline`.",
        )


def _require_new(root: Path) -> None:
    if layout.tokens_file(root).exists():
        raise Refused(
            "not_permitted",
            f"{root} has been initialised already.",
            hint="`hwmcp apply` activates changes, and `hwmcp token recover` replaces a lost operator token.",
        )


@contextmanager
def _daemon_stopped(root: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(layout.daemon_lock(root), timeout=0):
            yield
    except filelock.Timeout:
        raise Refused(
            "not_permitted", "The lab's daemon is running.", hint="End its process first."
        ) from None


def _issue_operator_token(root: Path, tokens: Tokens, kind: str, **data: object) -> str:
    clock = Clock()
    secret, token = tokens.mint(FIRST_OPERATOR, "operator", Grant(), clock.stamp())
    journals.append(root, Event(clock.stamp(), kind, data={**data, "token": token.shown().to_json()}))
    tokens.save(token.name, token)
    return secret
