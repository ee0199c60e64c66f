"""`hwmcp demo --boards`: a real labgrid coordinator and exporter on loopback, with one virtual board."""

import asyncio
import contextlib
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from hardware_mcp.catalog.folders import SHIPPED
from hardware_mcp.client.record import Record
from hardware_mcp.demo.client import Agent, Tell, connect, expect
from hardware_mcp.demo.runner import DemoLab, served
from hardware_mcp.model.errors import Refused

PLACE = "demo-place"
_FILES = {
    "lab.yaml": "name: Board demo\nartifacts: {folders: [images]}\n",
    "HardwareInstance/coordinator/instance.md": "---\ntype: Labgrid\n---\n\nIt has one virtual board.\n",
    "HardwareInstance/coordinator/connection.yaml": "simulated: true\nstates: [off, shell]\n",
}


@contextlib.contextmanager
def board_lab(folder: Path | None, *, keep: bool) -> Iterator[DemoLab]:
    if find_spec("labgrid") is None:
        raise Refused("unavailable", "This demo needs labgrid.", hint="Install the extra labgrid.")
    with served(folder, _fill, keep=keep) as lab:
        # A read waits for the coordinator, and then for its place.
        lab.operator.call("get", device="coordinator")
        cursor = 0
        while PLACE not in [each.name for each in lab.operator.discover().devices]:
            cursor = lab.operator.call("wait", cursor=cursor)["cursor"]
        lab.operator.call("get", device=PLACE)
        yield lab


def flashing_token(lab: DemoLab) -> str:
    grant = {"categories": ["operate", "flash", "shell"], "tags": {"board": "virtual"}, "images": ["images"]}
    return lab.operator.call("token_create", name="firmware-agent", role="agent", **grant)["token"]


def access(lab: DemoLab, token: str) -> dict[str, str]:
    """What a kept lab adds, for one's own agent and for `labgrid-client`."""
    return {"agent_token": token, "coordinator": lab.operator.device("coordinator").get("address").value}


def tour(lab: DemoLab, token: str, tell: Tell) -> None:
    async def run() -> None:
        async with connect(lab.root, "firmware-agent", tell, token) as agent:
            await _walk(agent)

    asyncio.run(run())
    tell("heading", f"The evidence: hwmcp evidence {PLACE}")
    found = lab.operator.call("evidence", device=PLACE)
    for flash in (each for each in found["flashes"] if each["sha256"]):
        tell("answer", f"Flashed sha256:{flash['sha256']}")
    for line in found["console"]["trouble"] if found["console"] else ():
        tell("answer", f"On the console: {line}")
    power = "on" if found["power"]["after"] else "off"
    tell("answer", f"Released at {found['released_at']}, with the power {power}.")


def _fill(root: Path) -> None:
    for name, text in _FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    (root / "images").mkdir()
    for image in (SHIPPED / "Labgrid" / "simulation").glob("*.img"):
        shutil.copyfile(image, root / "images" / image.name)


async def _walk(agent: Agent) -> None:
    ids = iter(range(1, 100))

    async def invoke(action: str, status: str = "succeeded", **args: object) -> Record:
        action_id = f"demo-{next(ids)}"
        record = await agent.call("invoke", device=PLACE, action=action, args=args, action_id=action_id)
        expect(record, status)
        agent.says(f"{status}: {record['error']['message']}" if record["error"] else status)
        return record.result

    boot = {"pattern": "login: ", "fail_pattern": "panic.*", "delay_s": 0.2}
    agent.tell("heading", "Take any free virtual board")
    lease = await agent.call("acquire", match={"board": "virtual"}, reason="Try two images", wait_s=30)
    if "devices" not in lease:
        expect(lease)
    agent.says(f"{lease['devices'][0]} is held until {lease['expires_at']}, and labgrid-client shows that.")
    agent.tell("heading", "A bad image")
    await invoke("flash", image="images/bad.img", method="bootstrap")
    await invoke("boot", "failed", **boot)
    agent.tell("heading", "No second flash before the logs have been read")
    await invoke("flash", "refused", image="images/good.img", method="bootstrap")
    for log in ("flash_log", "console_read"):
        for line in filter(None, (await invoke(log))["text"].splitlines()):
            agent.says(f"| {line}")
    agent.tell("heading", "A good image")
    await invoke("flash", image="images/good.img", method="bootstrap")
    await invoke("boot", "succeeded", **boot)
    await invoke("console_send", text="version")
    agent.says(f"| {(await invoke('console_wait', pattern='firmware [0-9.]+'))['matched']}")
    agent.says(f"Released {', '.join((await agent.call('release', devices=[PLACE]))['released'])}.")
