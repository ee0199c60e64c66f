"""A gateway's benches: inviting one, joining, listing and removing."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command, seconds
from hardware_mcp.client import local
from hardware_mcp.client.result_types import BenchList, Invitation
from hardware_mcp.model.errors import Json, Refused, quoted

if TYPE_CHECKING:
    from hardware_mcp.model.lab import Http

_NAME = argument("name", metavar="NAME", help="the bench's, as in NAME/DEVICE")
_JOIN_S = 60
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


@command("bench list")
def list_(call: Call) -> Output:
    """List the benches behind this gateway, and why any of them is offline."""
    return Output(call.ask("bench_list"), _show_benches)


def _show_benches(data: BenchList) -> None:
    rows = [
        [each[key] for key in ("name", "url", "online", "devices", "role", "release")]
        for each in data["benches"]
    ]
    display.table(["Bench", "URL", "Online", "Devices", "Token", "Release"], rows, empty="It has no bench.")
    for each in data["benches"]:
        if each["problem"]:
            display.say(each["problem"], "A stop is owed to it." if each["stop_owed"] else "", style="red")


@command("bench invite", _NAME, argument("--ttl-s", type=seconds, metavar="S", help="default: 900"))
def invite(call: Call) -> Output:
    """Make the one-time code with which a bench joins this gateway (operator)."""

    def show(data: Invitation) -> None:
        until = display.local_time(data["expires_at"])
        display.say(f"Run this on the bench before {until}, with this gateway's URL:", stderr=True)
        display.say("hwmcp join GATEWAY_URL", data["code"], style="bold")

    return Output(call.ask_as_operator("bench_invite", name=call.args.name, ttl_s=call.args.ttl_s), show)


@command("bench remove", _NAME)
def remove(call: Call) -> Output:
    """Forget a bench that joined (operator)."""
    answer = call.ask_as_operator("bench_remove", name=call.args.name)
    words = "Revoke this gateway's token on that bench too."
    return Output(answer, lambda data: display.say(f"Removed {data['removed']}.", words))


@command(
    "join",
    argument("gateway", metavar="GATEWAY_URL"),
    argument("code", metavar="CODE", help="from `hwmcp bench invite` on the gateway"),
    argument(
        "--role",
        choices=["viewer", "agent", "operator"],
        default="agent",
        help="the most that the gateway's callers get here; operator lets approvals cross (default: agent)",
    ),
    argument("--url", help="where the gateway reaches this bench (default: from `http` in lab.yaml)"),
    argument("--ca", metavar="FILE", type=Path, help="the gateway's certificate, or its issuer's"),
    argument("--bench-ca", metavar="FILE", type=Path, help="the issuer of this bench's certificate"),
)
def join(call: Call) -> Output:
    """Put this lab behind a gateway, as one of its benches (operator)."""
    from hardware_mcp.catalog import policy_store

    args, root = call.args, call.initialised_root
    gateway = _checked(args.gateway.removesuffix("/mcp"))
    if not re.fullmatch(r"[A-Za-z0-9 -]{1,100}", code := args.code.strip()):
        raise Refused("invalid_argument", f"{quoted(code)} is not a code.", hint="Copy it again.")
    trusted = args.ca and _certificates(args.ca)
    call.ask_as_operator("ping")
    http = policy_store.load_applied(root).settings.http
    url = _checked(args.url or _own_url(root, http, gateway))
    own = args.bench_ca or (http.tls and root / Path(http.tls.certificate).expanduser())
    body: dict[str, object] = {"url": url, "ca": _certificates(own) if own else None}
    made = call.ask("token_create", name=f"gateway-{os.urandom(3).hex()}", role=args.role, gateway=True)
    try:
        joined = _register(gateway, code, body | {"token": made["token"]}, trusted)
    except BaseException:
        call.ask("token_revoke", name=made["name"])
        raise
    return Output(joined | {"url": url, "token_name": made["name"]}, _show_joined)


def _show_joined(data: Json) -> None:
    display.say(f"Joined {data['lab']} as the bench {data['bench']}. Devices: {data['devices']}.")
    display.say(f"Its callers have at most the role {data['role']} here.")
    display.say(f"To leave: hwmcp token revoke {data['token_name']}")


def _checked(url: str) -> str:
    from hardware_mcp.model.lab import link_url

    try:
        return link_url(url)
    except ValueError as error:
        message = f"{quoted(url)} cannot be used: {error}."
        raise Refused("invalid_argument", message, hint="`hwmcp status` shows a daemon's URL.") from None


def _own_url(root: Path, http: "Http", gateway: str) -> str:
    from hardware_mcp.model.lab import is_loopback

    daemon = local.running(root)
    own = urlsplit(str(daemon["url"]) if daemon else "")
    if own.scheme == "https" and http.allowed_hosts and not is_loopback(http.host):
        return f"https://{http.allowed_hosts[0].partition(':')[0]}:{own.port}"
    if is_loopback(urlsplit(gateway).hostname or "") or not is_loopback(own.hostname or ""):
        return own.geturl()
    raise Refused(
        "invalid_argument",
        "This bench has no address that another machine could reach.",
        hint="In lab.yaml give http.host, http.port, http.tls and http.allowed_hosts, apply it and restart "
        "the daemon. Behind a proxy, give --url.",
    )


def _certificates(file: Path) -> str:
    """Only those: the same file may hold a private key."""
    if found := _CERTIFICATE.findall(file.read_bytes()):
        return b"\n".join(found).decode()
    raise Refused("invalid_argument", f"{file} holds no certificate.", hint="Give a file in PEM.")


def _register(gateway: str, code: str, body: dict[str, object], trusted: str | None) -> Json:
    import ssl

    import httpx2

    try:
        verify = ssl.create_default_context(cadata=trusted)
        verify.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        headers = {"Authorization": f"Bearer {code}"}
        with httpx2.Client(verify=verify, trust_env=False, timeout=_JOIN_S) as client:
            answer: Json = client.post(f"{gateway}/join", json=body, headers=headers).json()
        if "bench" in answer:
            return answer
        error = answer["error"]
        raise Refused(error["code"], error["message"], hint=error["hint"], origin=error["origin"])
    except (httpx2.HTTPError, ssl.SSLError) as error:
        hint = "Check the URL. If the gateway's certificate is its own, give it with --ca."
        raise Refused("unavailable", f"{gateway} cannot be reached: {error}", hint=hint) from None
    except (ValueError, KeyError, TypeError):
        hint = "Give the URL that `hwmcp status` shows on the gateway."
        raise Refused("unavailable", f"{gateway} does not answer as a gateway does.", hint=hint) from None
