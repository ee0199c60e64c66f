"""A base class for a driver.py, which then needs one method for each capability."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar

from hardware_mcp.driver.interface import Args, Context, LinkError, Result, Setup, Value
from hardware_mcp.driver.synchroniser import Unexpected
from hardware_mcp.model.errors import DeviceFault, Refused
from hardware_mcp.model.protocol import TypeFiles

COMMANDS: ContextVar[set[bytes]] = ContextVar("commands")
"""What the running action has written to any link, apart from queries."""
BEFORE_COMMAND: ContextVar[Callable[[], None]] = ContextVar("before_command", default=lambda: None)
"""Set by the daemon for a running action. It raises if that action's next command must stay unsent."""


def about_to_command(data: bytes) -> None:
    """A link calls this once it has done all its waiting, directly before it writes."""
    BEFORE_COMMAND.get()()
    COMMANDS.get(set()).add(data)


def offline(reason: str) -> Refused:
    return Refused("device_offline", reason, hint="Check the instrument's power and cable, then try again.")


def nothing_sent(files: TypeFiles, why: str, *, interrupted: bool) -> None:
    """For a halt that has neither sent nor read anything. At rest, the safe state can confirm the stop."""
    if interrupted or not files.safety.e_stop.declares_safe_state:
        raise DeviceFault(
            why, hint="Stop it by hand, and give its type a halt or a safe state.", code="no_halt"
        )


@contextlib.contextmanager
def refusing_if_unsent() -> Iterator[None]:
    """A link that fails before an action's first command has changed nothing."""
    commands: set[bytes] = set()
    token = COMMANDS.set(commands)
    try:
        yield
    except LinkError as error:
        if error.sent or commands:
            raise
        raise offline(str(error)) from None
    finally:
        COMMANDS.reset(token)


class Instrument:
    """Calls `get_<property>()`, `set_<property>(ctx, value)` and `do_<action>(ctx, **args)`.

    A `do_` method returns once the action has physically finished, with nothing, a dict or a `Result`.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    async def open(self) -> None:
        pass

    async def read(self, names: Sequence[str]) -> Mapping[str, Value]:
        values: dict[str, Value] = {}
        for name in names:
            try:
                values[name] = await getattr(self, f"get_{name}")()
            except (DeviceFault, Unexpected, ValueError):
                values[name] = None
        return values

    async def act(self, name: str, args: Args, ctx: Context) -> Result:
        with refusing_if_unsent():
            if name in self.setup.files.capabilities.properties:
                done = await getattr(self, f"set_{name}")(ctx, args["value"])
            else:
                done = await getattr(self, f"do_{name}")(ctx, **args)
        return done if isinstance(done, Result) else Result(done or {})

    async def halt(self) -> None:
        raise DeviceFault(
            "This instrument cannot be stopped over its link.", hint="Stop it by hand.", code="no_halt"
        )

    async def close(self) -> None:
        pass
