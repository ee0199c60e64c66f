"""Tokens and what they are granted."""

from hardware_mcp.cli import display
from hardware_mcp.cli.command import Call, Output, argument, command, listed, pairs
from hardware_mcp.model.errors import Refused

_NAME = argument("name", metavar="NAME", help="the agent that the token stands for")
_GRANT = (
    argument("--categories", metavar="CATEGORY,...", action="append", help="default: operate"),
    argument("--devices", metavar="DEV,...", action="append", help="only on these devices"),
    argument("--tag", metavar="K=V", action="append", default=[], help="only on devices with this tag"),
    argument("--hours", metavar="HH:MM-HH:MM", help="only at these hours"),
    argument(
        "--images", metavar="SOURCE,...", action="append", help="flash only from these folders or hashes"
    ),
)


def _grant(call: Call) -> dict[str, object]:
    args = call.args
    return {
        "name": args.name,
        "categories": listed(args.categories),
        "devices": listed(args.devices),
        "tags": pairs(args.tag) or None,
        "hours": args.hours,
        "images": listed(args.images),
    }


@command(
    "token create",
    _NAME,
    argument("--role", required=True, choices=["viewer", "agent", "operator"]),
    argument("--gateway", action="store_true", help="for a gateway, which alone vouches for its callers"),
    *_GRANT,
)
def create(call: Call) -> Output:
    """Make a token and print it, once (operator)."""
    made = call.ask_as_operator(
        "token_create", role=call.args.role, gateway=call.args.gateway or None, **_grant(call)
    )
    return Output(made, lambda _: _show_token(made["token"]))


def _show_token(token: str) -> None:
    display.say("This token is shown only once. Its holder presents it in HWMCP_TOKEN.", stderr=True)
    display.say(token, style="bold")


@command("token grant", _NAME, *_GRANT)
def grant(call: Call) -> Output:
    """Add a grant to a token (operator)."""
    return Output(call.ask_as_operator("token_grant", **_grant(call)), display.outline)


@command("token list")
def list_(call: Call) -> Output:
    """List the tokens' names, roles and grants (operator)."""
    return Output(call.ask_as_operator("token_list"), display.outline)


@command("token revoke", _NAME)
def revoke(call: Call) -> Output:
    """End a token at once (operator)."""
    answer = call.ask_as_operator("token_revoke", name=call.args.name)
    return Output(answer, lambda _: display.say("Revoked", call.args.name))


@command("token recover")
def recover(call: Call) -> Output:
    """Replace a lost operator token: at a terminal, with the daemon stopped. It is logged."""
    root = call.root
    if not call.at_terminal:
        message = "Only a person at a terminal may recover the operator's token."
        raise Refused("not_permitted", message, hint="Run it by hand on the lab's computer.")
    from hardware_mcp.daemon import wiring

    token = wiring.recover(root)
    return Output({"operator_token": token}, lambda _: _show_token(token))
