"""LABGRID_MCP_READONLY and LABGRID_MCP_ALLOW."""

import pytest

from hardware_mcp.cli.commands.mcp import narrowed
from hardware_mcp.model.errors import Refused
from tests.boards.rack import PLACE
from tests.support.bench import code
from tests.support.daemon import hwmcp_text

pytestmark = pytest.mark.anyio


def connected(bench, allowed, token=None, flag=None):
    read_only, allow = narrowed(False, flag, {"LABGRID_MCP_ALLOW": allowed})
    return bench.caller(token=token, via="mcp", read_only=read_only, allow=tuple(allow))


@pytest.mark.parametrize(
    ("value", "read_only"), [("1", True), ("TRUE", True), ("yes", True), ("0", False), ("", False)]
)
def test_read_only_only_narrows(value, read_only):
    assert narrowed(False, None, {"LABGRID_MCP_READONLY": value}) == (read_only, None)
    assert narrowed(True, None, {"LABGRID_MCP_READONLY": value}) == (True, None)


def test_a_value_that_is_not_understood_stops_the_start(monkeypatch):
    monkeypatch.setenv("LABGRID_MCP_READONLY", "on")
    exit_code, out, err = hwmcp_text("mcp")
    assert (exit_code, out) == (3, "")
    assert "LABGRID_MCP_READONLY cannot be 'on'" in err


async def test_allow_narrows_to_its_groups_and_never_widens(bench):
    async def verdict(caller, action, **args):
        return code(await caller.invoke(PLACE, action, args))[1]

    token = bench.ci.credentials.token
    with pytest.raises(Refused, match="cannot name 'powr'"):
        connected(bench, "powr").identify()
    with pytest.raises(Refused, match="has not been granted") as refusal:
        connected(bench, "acquire,flash").identify()
    assert "--categories operate,flash" in refusal.value.hint
    assert connected(bench, "", token).identify().role == "viewer"

    # `leased` is the next refusal after those for permission.
    power = connected(bench, " Power ,ssh", token)
    assert [await verdict(power, "cycle"), await verdict(power, "ssh", command="id")] == ["leased"] * 2
    assert await verdict(power, "set_io", value=True) == "not_permitted"
    assert await verdict(power, "console_send") == "not_permitted"
    assert code(await power("acquire", devices=[PLACE])) == ("refused", "not_permitted")
    assert await verdict(connected(bench, "ssh"), "ssh", command="id") == "not_permitted"
    assert await verdict(connected(bench, "ssh", token, ["operate"]), "ssh", command="id") == "not_permitted"
