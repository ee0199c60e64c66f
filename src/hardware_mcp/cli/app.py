"""Finds the command that was typed, runs it, and turns whatever comes of it into output and an exit code."""

import argparse
import contextlib
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from hardware_mcp.cli import display, registry
from hardware_mcp.cli.command import Call, Command, Output, UsageError, exit_code
from hardware_mcp.client.platform import use_utf8
from hardware_mcp.model.errors import LabError, Refused, quoted, suggest

_HELP = ("-h", "--help")


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: Command) -> None:
        super().__init__(
            prog=f"hwmcp {command.name}",
            description=command.run.__doc__,
            allow_abbrev=False,
            # Asking for the terminal's width would import shutil on every run.
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100),
        )
        # `-5degC` is a value. Before Python 3.14 only a bare number is one.
        self._negative_number_matcher = re.compile(r"-\.?\d")
        for names, options in command.arguments:
            self.add_argument(*names, **options)
        self.add_argument(
            "--lab", metavar="DIR", help="the lab's folder or URL (HWMCP_LAB, else the nearest)"
        )
        self.add_argument("--agent", metavar="NAME", help="who is calling (HWMCP_AGENT, else the OS user)")
        self.add_argument("--json", action="store_true", help="print one JSON object on one line")

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, hint=f"See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        use_utf8()
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Only protocol messages may reach the output of `hwmcp mcp`.
    call = Call(json="--json" in _split(words)[0] and words[0] != "mcp", stdout=sys.stdout)
    try:
        with contextlib.closing(call):
            return _run(call, words)
    except BrokenPipeError:
        # The reader has gone, as after `| head`. Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except LabError as error:
        return _fail(call, error, 2 if isinstance(error, UsageError) else None)
    except KeyboardInterrupt:
        return _fail(call, LabError("interrupted", "Interrupted.", hint=call.if_interrupted), 130)
    except OSError as error:
        hint = "`hwmcp doctor` explains missing permissions."
        return _fail(call, LabError("unavailable", str(error), hint=hint), 1)
    except Exception as error:
        if os.environ.get("HWMCP_DEBUG"):
            raise
        hint = "This is a fault in hwmcp. HWMCP_DEBUG=1 shows where; `hwmcp history` shows what was done."
        return _fail(call, LabError("internal", repr(error), hint=hint, origin="software"), 1)


def _run(call: Call, words: list[str]) -> int:
    words = _name_first(words)
    found = _find(words)
    # With --json, what a library prints must not land beside the one object.
    with contextlib.redirect_stdout(sys.stderr if call.json else sys.stdout):
        outcome = found if isinstance(found, Output) else _perform(call, found, words)
    if outcome.data is not None:
        call.emit(outcome.data, outcome.show)
    return outcome.code


def _perform(call: Call, command: Command, words: list[str]) -> Output:
    parser = _Parser(command)
    own = words[len(command.name.split()) :]
    if any(word in _HELP for word in _split(own)[0]):
        return _text("help", parser.format_help())
    if command.runs_program:
        if own[-1:] == ["--"] and own.count("--") == 1:
            parser.error("a command has to follow --")
        own, call.program = _split(own)
    call.args = parser.parse_args(own) if "--" in own else parser.parse_intermixed_args(own)
    return command.run(call)


def _name_first(words: list[str]) -> list[str]:
    """`type --json list` is `type list --json`."""
    at = 1
    while at < len(words) and words[at].partition("=")[0] in ("--lab", "--agent", "--json"):
        at += 2 if words[at] in ("--lab", "--agent") else 1
    if 1 < at < len(words) and f"{words[0]} {words[at]}" in registry.load(words[0]):
        return [words[0], words[at], *words[1:at], *words[at + 1 :]]
    return words


def _find(words: list[str]) -> Command | Output:
    """The command that the words name, or the help that they ask for."""
    first, second = [*words, "", ""][:2]
    if first == "--version":
        from importlib.metadata import version

        return _text("version", version("hardware-mcp"))
    if first in (*_HELP, "help"):
        return _overview(list(registry.modules_by_word()))
    if not first or first.startswith("-"):
        raise UsageError("A command comes first, and its options after it.", hint="See `hwmcp --help`.")
    group = registry.load(first)
    if not group:
        nearest = suggest(first, registry.modules_by_word()).partition("Valid:")[0]
        raise UsageError(f"There is no command {quoted(first)}.", hint=nearest + "See `hwmcp --help`.")
    if found := group.get(f"{first} {second}") or group.get(first):
        return found
    if second in _HELP:
        return _overview([first])
    hint = suggest(second, [name.partition(" ")[2] for name in group])
    raise UsageError(f"`hwmcp {first}` needs one of its commands.", hint=hint)


def _overview(firsts: list[str]) -> Output:
    lines = ["usage: hwmcp COMMAND [--lab DIR] [--agent NAME] [--json] ...", ""]
    for first in firsts:
        for name, each in registry.load(first).items():
            lines.append(f"  {name:<20}{(each.run.__doc__ or '').strip().partition(chr(10))[0]}")
    return _text("help", "\n".join([*lines, "", "`hwmcp COMMAND --help` lists a command's options."]))


def _text(key: str, text: str) -> Output:
    return Output({key: text}, lambda _: print(text.rstrip()))


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    at = words.index("--") if "--" in words else len(words)
    return words[:at], words[at + 1 :]


def _fail(call: Call, error: LabError, code: int | None) -> int:
    status = "refused" if isinstance(error, Refused) else "failed"
    answer = error.record or {"status": status, "error": error.to_json()}
    if call.json:
        call.emit(answer)
    else:
        display.problem(answer)
    return code or exit_code(answer) or 1
