"""What a command module is written with.

    @command("type new", argument("name"), argument("--driver", default="line"))
    def new(call: Call) -> Output:
        \"""The first line is the command's help.\"""
        return Output({"made": call.args.name}, show=lambda data: display.say("Made", data["made"]))

Raise `Refused` for a refusal. Import what is heavy inside the function: `hwmcp --help` loads every module.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TextIO, TypeVar, cast

from hardware_mcp.cli import display
from hardware_mcp.client import folder, local, platform
from hardware_mcp.client.result_types import UnreachedBench, typed_by_operation
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused, quoted
from hardware_mcp.model.text import as_one_line

if TYPE_CHECKING:
    from pathlib import Path

    from hardware_mcp.client.lab import Lab
    from hardware_mcp.client.link import Link

Argument = tuple[tuple[str, ...], dict[str, Any]]
Data = TypeVar("Data", bound=Mapping[str, object])

_EXIT = {"failed": 1, "cancelled": 1, "unknown": 1, "refused": 3, "running": 4, "awaiting_approval": 4}


class UsageError(Refused):
    """The command line itself is wrong: exit 2."""

    def __init__(self, message: str, *, hint: str) -> None:
        super().__init__("invalid_argument", message, hint=hint)


class Output:
    """`data` is what --json prints (None: all is printed already), and `show` prints it for a person."""

    def __init__(
        self, data: Data | None, show: Callable[[Data], object] | None = None, code: int = 0
    ) -> None:
        self.data: Mapping[str, object] | None = data
        self.show: Callable[[Any], object] | None = show
        self.code = code


class Call:
    """One run of a command."""

    def __init__(self, *, json: bool, stdout: TextIO) -> None:
        self.json = json
        self.stdout = stdout
        self.args = argparse.Namespace()
        self.program: list[str] = []
        """What follows `--`, for a command that `runs_program`."""
        self.if_interrupted = "Whatever had been started goes on; `hwmcp history` shows it."
        self.token = local.presented_token()
        self._link: Link | None = None

    @property
    def root(self) -> Path:
        """The lab's folder. Refused if there is none."""
        from pathlib import Path

        return Path(folder.find(self.args.lab))

    @property
    def initialised_root(self) -> Path:
        """The lab's folder, for a command that reads the journal without the daemon."""
        if not layout.state_dir(root := self.root).exists():
            raise Refused("not_found", f"The lab {root} has not been initialised.", hint="Run `hwmcp init`.")
        return root

    @property
    def root_if_any(self) -> Path | None:
        """The lab's folder, or None if none was named and none is near."""
        return self.root if folder.named(self.args.lab) or folder.nearest() else None

    @property
    def url(self) -> str | None:
        """The lab's URL, if it was named by that."""
        name = folder.named(self.args.lab)
        return name if name and folder.is_url(name) else None

    @property
    def link(self) -> Link:
        """The link to the daemon, which starts it if none runs."""
        if self._link is None:
            from hardware_mcp.client.link import link_to

            self._link = link_to(self.args.lab, self.args.agent, self.token, via="cli")
        return self._link

    @property
    def lab(self) -> Lab:
        from hardware_mcp.client.lab import Lab

        return Lab(self.link)

    @typed_by_operation
    def ask(self, operation: str, /, **params: object) -> object:
        """One operation of the daemon. Parameters that are None are left out; a refusal is raised."""
        return self.link.call(operation, params)

    @typed_by_operation
    def ask_as_operator(self, operation: str, /, **params: object) -> object:
        self.need_token()
        return self.ask(operation, **params)

    def need_token(self) -> None:
        """Without a token, ask for one at a terminal, and otherwise refuse."""
        if self.token is None and self.at_terminal:
            import getpass

            self.close()
            try:
                self.token = getpass.getpass("Operator token: ").strip() or None
            except EOFError:
                self.token = None
        if self.token is None:
            raise Refused(
                "not_permitted",
                "Only an operator may do this, and no token was presented.",
                hint="Put an operator's token in HWMCP_TOKEN, or run the command at a terminal.",
            )

    @property
    def at_terminal(self) -> bool:
        return platform.is_terminal(sys.stdin)

    def confirm(self, question: str) -> bool:
        print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def emit(self, data: Data, show: Callable[[Data], object] | None = None) -> None:
        """Print a result now. Only a command that goes on afterwards calls this itself."""
        if self.json:
            line = as_one_line(json.dumps(data, ensure_ascii=False))
            self.stdout.flush()
            self.stdout.buffer.write(line.encode("utf-8", "backslashreplace") + b"\n")
        else:
            (show or display.fields)(data)
            for each in cast("list[UnreachedBench]", data.get("unreached", ())):
                display.say(f"Left out: {each['bench']}.", each["message"], style="red", stderr=True)
        self.stdout.flush()

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
            self._link = None


Run = Callable[[Call], Output]


class Command:
    # As a NamedTuple it would have its annotations compiled, which costs each agent's process 0.2 MB.
    def __init__(self, name: str, run: Run, arguments: tuple[Argument, ...], runs_program: bool) -> None:
        self.name, self.run, self.arguments, self.runs_program = name, run, arguments, runs_program


REGISTERED: dict[str, Command] = {}


def command(name: str, *arguments: Argument, runs_program: bool = False) -> Callable[[Run], Run]:
    """Declares a command of one or two words. Each also takes --lab, --agent and --json."""

    def register(run: Run) -> Run:
        REGISTERED[name] = Command(name, run, arguments, runs_program)
        return run

    return register


def argument(*names: str, **options: Any) -> Argument:
    """The arguments of argparse's `add_argument`."""
    return names, options


def exit_code(record: Mapping[str, object]) -> int:
    return _EXIT.get(str(record.get("status")), 0)


def seconds(text: str) -> float:
    """An argument type: a finite number that is not negative."""
    value = float(text)
    if not 0 <= value < float("inf"):
        raise ValueError(text)
    return value


def pairs(words: Iterable[str]) -> dict[str, str]:
    """`name=value` words. The values stay text: the daemon converts them by their declared type."""
    found: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise UsageError(
                f"{quoted(word)} is not of the form name=value.",
                hint='Quote a value that has a space in it: volume_ul="0.1 mL".',
            )
        if name in found:
            raise Refused("invalid_argument", f"{quoted(name)} is given twice.", hint="Give it once.")
        found[name] = value
    return found


def refuse_unless_new(file: Path) -> None:
    if file.exists() or not file.parent.is_dir():
        raise UsageError(f"{quoted(str(file), 300)} is not a new file in a folder.", hint="Name another.")


def listed(words: Iterable[str] | None) -> list[str] | None:
    """The items of a repeatable option whose values are separated by commas. None if it was not given."""
    return None if words is None else [item.strip() for word in words for item in word.split(",")]
