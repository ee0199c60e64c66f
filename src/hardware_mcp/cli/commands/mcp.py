"""`hwmcp mcp`."""

import os
import sys

from hardware_mcp.cli.command import Call, Outcome, argument, command, listed
from hardware_mcp.cli.labgrid_mcp import narrowed
from hardware_mcp.client import folder, local
from hardware_mcp.client.pipe import Pipe

NARROWING = (
    argument("--read-only", action="store_true", help="offer only the tools that change nothing"),
    argument("--allow", metavar="CATEGORY,...", action="append", help="only these categories of action"),
)


@command("mcp", *NARROWING)
def mcp(call: Call) -> Outcome:
    """Be an MCP server on standard input and output."""
    agent = local.named_agent(call.args.agent)
    read_only, allow = narrowed(call.args.read_only, listed(call.args.allow), os.environ)
    caller = {
        "token": call.token,
        # The daemon knows a made-up name by this form.
        "agent": f"mcp-{os.urandom(6).hex()}" if agent is None else agent,
        "read_only": read_only,
        "allow": allow,
    }
    Pipe(folder.find(call.args.lab), caller, call.stdout.buffer).run(sys.stdin.buffer)
    return Outcome(None)
