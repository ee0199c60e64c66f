"""Leases: acquire, alone or for the life of a program, and release."""

import contextlib
import os
import signal
import sys

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, UsageError, argument, command, pairs, seconds
from hardware_mcp.client.result_types import LeasesAcquired
from hardware_mcp.model.errors import LabError, Refused, quoted


@command(
    "acquire",
    argument("devices", metavar="DEV", nargs="*", default=[]),
    argument(
        "--match", metavar="K=V", action="append", default=[], help="any device of this class, type or tag"
    ),
    argument("--ttl-s", type=seconds, metavar="S", help="how long it lasts unless it is renewed"),
    argument("--wait-s", type=seconds, metavar="S", help="queue for this long (default 0)"),
    argument("--reason", help="for others who want the device"),
    argument("--take-over", action="store_true", help="end another agent's lease (operator)"),
    runs_program=True,
)
def acquire(call: Call) -> Output:
    """Lease devices, all or none; with `-- COMMAND`, for as long as that runs."""
    args = call.args
    if bool(args.devices) == bool(args.match):
        raise UsageError("Name the devices, or give --match.", hint="See `hwmcp acquire --help`.")
    if args.take_over:
        call.need_token()
    request = {
        "devices": args.devices or None,
        "match": pairs(args.match) or None,
        "wait_s": args.wait_s,
        "reason": args.reason,
        "take_over": args.take_over or None,
    }
    if call.program:
        return _hold_while_running(call, request)
    return Output(call.ask("acquire", ttl_s=args.ttl_s, **request), _show_lease)


def _show_lease(lease: LeasesAcquired) -> None:
    display.say(lease["agent"], "holds", lease["devices"], "until", display.local_time(lease["expires_at"]))


def _hold_while_running(call: Call, request: dict[str, object]) -> Output:
    import shutil

    from hardware_mcp.client.lease import TTL_S, Lease

    program = shutil.which(call.program[0])
    if program is None:
        raise Refused("not_found", f"There is no program {quoted(call.program[0])}.", hint="Check the PATH.")
    # Whatever was asked for, a job that is killed must not keep its devices for long.
    ttl_s = TTL_S if call.args.ttl_s is None else min(call.args.ttl_s, TTL_S)
    with Lease(call.link, request, ttl_s, on_loss=_say_lost) as lease:
        env = {
            **os.environ,
            "HWMCP_LAB": call.link.address,
            "HWMCP_AGENT": lease.agent,
            "HWMCP_DEVICES": ",".join(lease.record["devices"]),
        }
        if call.token:
            env["HWMCP_TOKEN"] = call.token
        code = _run([program, *call.program[1:]], env, quiet=call.json)
    ended = {**lease.record, "exit_code": code, "lost": lease.lost and lease.lost.to_json()}
    return Output(ended, lambda _: None, code)


def _say_lost(error: LabError) -> None:
    display.say("The lease has been lost:", error.message, style="red", stderr=True)


def _run(argv: list[str], env: dict[str, str], *, quiet: bool) -> int:
    """`quiet` sends the program's output to standard error."""
    import subprocess

    with (
        subprocess.Popen(argv, env=env, stdout=sys.__stderr__ if quiet else None) as child,
        contextlib.ExitStack() as undo,
    ):
        # The program keeps its devices while it cleans up. A terminal sends it Ctrl-C by itself.
        handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: child.terminate()}
        for number, handler in handlers.items():
            undo.callback(signal.signal, number, signal.signal(number, handler))
        code = child.wait()
    return code if code >= 0 else 128 - code


@command("release", argument("devices", metavar="DEV", nargs="+"))
def release(call: Call) -> Output:
    """Give leased devices back."""
    answer = call.ask("release", devices=call.args.devices)
    return Output(answer, lambda data: display.say("Released:", data["released"] or "nothing"))
