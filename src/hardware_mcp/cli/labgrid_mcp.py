"""The two variables by which users of labgrid-mcp narrow what an MCP server may do."""

from collections.abc import Mapping

from hardware_mcp.model.errors import Refused, quoted

_READ_ONLY = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no", ""), False)
_CATEGORIES = ["operate", "flash", "shell", "admin"]


def narrowed(
    read_only: bool, allow: list[str] | None, environ: Mapping[str, str]
) -> tuple[bool, list[str] | None]:
    """`--read-only` and `--allow`, and no more than the variables leave of them."""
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
