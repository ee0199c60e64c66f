"""The experience loop: use, log, analyse, confirm, feed back."""

from pathlib import Path

from hardware_mcp.client.lab import Lab
from hardware_mcp.demo.client import Agent, connect, expect
from hardware_mcp.model.errors import LabError
from hardware_mcp.sim import RemoteSimulator

HEATER = "hotplate-01"
_COLD_ROOM_C = 8.0
_ROUNDS, _ROUND_S = 60, 1


async def walk(agent: Agent, operator: Lab, lab: Path) -> None:
    agent.tell("heading", "Instruments remember: a heater in a cold room")
    RemoteSimulator(lab, HEATER).change(room_c=_COLD_ROOM_C)
    warm = {"device": HEATER, "name": "setpoint_c", "value": "37℃"}
    expect(await agent.call("set", **warm, action_id="demo-37"))
    expect(await agent.call("set", device=HEATER, name="heater_on", value=True, action_id="demo-heat"))
    findings = []
    for _ in range(_ROUNDS):
        waited = await agent.quietly("wait", device=HEATER, until="temperature_c >= 36.8", wait_s=_ROUND_S)
        if findings := (await agent.quietly("analyze", device=HEATER))["findings"]:
            break
    else:
        raise LabError(
            "unavailable", "The analysis found nothing.", hint="Run it with --dir, and see the log."
        )
    agent.says(f"It settles at {waited['readings']['temperature_c']['value']} °C.")
    draft = (await agent.call("analyze", device=HEATER))["findings"][0]["proposal"]
    agent.says(f"{findings[0]['kind']}: {draft['phenomenon']}")
    expect(await agent.call("set", device=HEATER, name="heater_on", value=False, action_id="demo-cool"))

    agent.tell("heading", "The agent proposes the lesson, and only a person confirms it")
    agent.tell("call", f"propose_experience {draft['title']!r}")
    proposal = await agent.quietly("propose_experience", **draft)
    operator.call("experience_confirm", id=proposal["proposal_id"])
    agent.says(f"The operator ran: hwmcp experience confirm {proposal['proposal_id']}")

    agent.tell("heading", "Another agent is shown it with its first dry run")
    async with connect(lab, "second-agent", agent.tell) as second:
        record = expect(await second.call("set", **warm, action_id="demo-dry", dry_run=True), "accepted")
        for entry in record["experience"]:
            second.says(f"lesson: {entry['title']}. {entry['recommendation']}")
