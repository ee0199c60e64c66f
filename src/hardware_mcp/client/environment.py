"""The environment of a daemon that a client starts.

Whichever client comes first must not decide a grant's hours, what `~` means in a policy, or where
notifications go. So those parts are as they were at the last `hwmcp init` or `hwmcp serve`.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

from hardware_mcp.client import platform
from hardware_mcp.client.record import parse
from hardware_mcp.model import layout

# They belong to the client that happens to start the daemon; drivers must not inherit them.
_PERSONAL = {"HWMCP_TOKEN", "HWMCP_AGENT", "HWMCP_DEVICES", "HWMCP_LAB"}
_POLICY = {"TZ", "TZDIR", "HOME"}
_NETWORK = {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "GRPC_PROXY", "NO_GRPC_PROXY"}
_NETWORK |= {"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}
_UMASK = 0o022


def remember(root: Path) -> None:
    variables = {name: value for name, value in os.environ.items() if name.upper() in _POLICY | _NETWORK}
    os.umask(umask := os.umask(0o077))
    with contextlib.suppress(OSError):
        platform.write_private(_file(root), json.dumps({"variables": variables, "umask": umask}, indent=1))


def of_lab(root: Path) -> tuple[dict[str, str], int]:
    """The variables and the umask. Where nothing is remembered, the time zone is the computer's."""
    try:
        memory = parse(_file(root).read_bytes())
        own, umask, replaced = dict(memory["variables"]), int(memory["umask"]), _POLICY | _NETWORK
    except (OSError, ValueError, KeyError, TypeError):
        own, umask, replaced = {}, _UMASK, _POLICY
    variables = {name: each for name, each in os.environ.items() if name.upper() not in replaced | _PERSONAL}
    if paths := variables.get("PYTHONPATH"):
        # A relative entry would come to mean the lab folder, whose files have not been applied.
        with contextlib.suppress(OSError):
            del variables["PYTHONPATH"]
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    if sys.platform != "win32":
        import pwd

        with contextlib.suppress(KeyError):
            variables["HOME"] = pwd.getpwuid(os.geteuid()).pw_dir
    return variables | own, umask


def _file(root: Path) -> Path:
    return layout.state_dir(root) / "daemon.environment"
