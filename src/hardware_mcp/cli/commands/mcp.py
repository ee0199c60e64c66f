"""`hwmcp mcp`."""

import os
import sys
from collections.abc import Mapping

from hardware_mcp.cli.command import Call, Output, argument, command, listed
from hardware_mcp.client import folder, local
from hardware_mcp.client.pipe import Pipe
from hardware_mcp.model.errors import Refused, quoted

_READ_ONLY = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no", ""), False)
_CATEGORIES = ["operate", "flash", "shell", "admin"]
ACCESS_OPTIONS = (
    argument("--read-only", action="store_true", help="offer only the tools that change nothing"),
    argument("--allow", metavar="CATEGORY,...", action="append", help="only these categories of action"),
)


@command("mcp", *ACCESS_OPTIONS)
def mcp(call: Call) -> Output:
    """Be an MCP server on standard input and output."""
    agent = local.named_agent(call.args.agent)
    read_only, allow = narrowed(call.args.read_only, listed(call.args.allow), os.environ)
    caller: local.Greeting = {
        "token": call.token,
        # The daemon knows a made-up name by this form.
        "agent": f"mcp-{os.urandom(6).hex()}" if agent is None else agent,
        "read_only": read_only,
        "allow": allow,
    }
    Pipe(folder.find(call.args.lab), caller, call.stdout.buffer).run(sys.stdin.buffer)
    return Output(None)


def narrowed(
    read_only: bool, allow: list[str] | None, environ: Mapping[str, str]
) -> tuple[bool, list[str] | None]:
    """`--read-only` and `--allow`, and no more than labgrid-mcp's two variables leave of them."""
    given = environ.get("LABGRID_MCP_READONLY", "")
    if (wanted := _READ_ONLY.get(given.strip().lower())) is None:
        message = f"LABGRID_MCP_READONLY cannot be {quoted(given)}."
        raise Refused("invalid_argument", message, hint="Give 1, true or yes; or 0, false or no.")
    if "LABGRID_MCP_ALLOW" not in environ:
        return read_only or wanted, allow
    groups = {"read", *filter(None, map(str.strip, environ["LABGRID_MCP_ALLOW"].lower().split(",")))}
    # The daemon judges the words, since it knows the grants.
    allow = [*(_CATEGORIES if allow is None else allow), *(f"group:{each}" for each in sorted(groups))]
    return read_only or wanted or groups == {"read"}, allow
