"""What to paste into an MCP client."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command, listed
from hardware_mcp.cli.commands.mcp import ACCESS_OPTIONS
from hardware_mcp.model.errors import Json

SERVER = "hardware"
# Each client's file, and the key in it that holds the servers.
CLIENTS = {
    "claude-desktop": ("claude_desktop_config.json (Settings, Developer, Edit Config)", "mcpServers"),
    "claude-code": (".mcp.json in your project", "mcpServers"),
    "cursor": ("~/.cursor/mcp.json, or .cursor/mcp.json in your project", "mcpServers"),
    "vscode": (".vscode/mcp.json in your workspace", "servers"),
    "codex": ("~/.codex/config.toml", "mcp_servers"),
    "gemini": ("~/.gemini/settings.json", "mcpServers"),
    "generic": ("your client's list of MCP servers", "mcpServers"),
}


def configuration(client: str, root: Path, options: Sequence[str] = ()) -> Json:
    """`config` as data, `text` as the client's file spells it, and the `file` where it goes."""
    file, key = CLIENTS[client]
    # Clients start servers with a PATH and a folder of their own. The interpreter is not resolved:
    # a virtual environment's is a link to one that lacks this package.
    args = ["-P", "-m", "hardware_mcp", "mcp", "--lab", str(root), *options]
    server: Json = {"command": str(Path(sys.executable).absolute()), "args": args}
    if client in ("vscode", "claude-code"):
        server = {"type": "stdio", **server}
    config = {key: {SERVER: server}}
    if client == "codex":
        # Its default of 10 s can be too short for starting the daemon.
        server["startup_timeout_sec"] = 60
        values = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in server.items()]
        text = "\n".join([f"[{key}.{SERVER}]", *values])
    else:
        text = json.dumps(config, indent=2, ensure_ascii=False)
    return {"client": client, "file": file, "config": config, "text": text}


def show(made: Json) -> None:
    display.say(f"Add this to {made['file']}, then restart the client:", stderr=True)
    display.say(made["text"])


@command("connect", argument("client", type=str.lower, choices=list(CLIENTS)), *ACCESS_OPTIONS)
def connect(call: Call) -> Output:
    """Print the configuration that connects an MCP client to this lab."""
    args = call.args
    options = [f"--agent={args.agent}"] if args.agent else []
    if args.read_only:
        options.append("--read-only")
    if allowed := listed(args.allow):
        options.append("--allow=" + ",".join(allowed))
    return Output(configuration(args.client, call.root, options), show)
