"""Makes the demo lab, runs its daemon, and takes the walks through it."""

import asyncio
import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from hardware_mcp.client import local
from hardware_mcp.client.lab import Lab
from hardware_mcp.client.launcher import wait_until_gone
from hardware_mcp.client.record import Record
from hardware_mcp.daemon.wiring import initialise
from hardware_mcp.demo import chemistry, first_steps, lesson, loop, workcell
from hardware_mcp.demo.client import Tell, connect
from hardware_mcp.model.errors import Refused

TEMPLATE = Path(__file__).parent / "lab"


@dataclass
class DemoLab:
    root: Path
    operator_token: str
    operator: Lab
    url: str


@contextlib.contextmanager
def demo_lab(folder: Path | None, *, keep: bool, speed: float | None = None) -> Iterator[DemoLab]:
    def fill(root: Path) -> None:
        _copy(TEMPLATE, root)
        if speed:
            yaml, file = YAML(), root / "lab.yaml"
            settings = yaml.load(file)
            settings["simulation"]["speed"] = speed
            yaml.dump(settings, file)

    with served(folder, fill, keep=keep) as lab:
        workcell.stock(lab.operator)
        chemistry.stock(lab.operator)
        _await_devices(lab.operator)
        yield lab


@contextlib.contextmanager
def served(folder: Path | None, fill: Callable[[Path], None], *, keep: bool) -> Iterator[DemoLab]:
    """Unless it is kept, its daemon ends with the block. A folder that the user named is never deleted."""
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refused(
            "invalid_argument", f"{folder} is not an empty folder.", hint="Name a new one with --dir."
        )
    with contextlib.ExitStack() as tidy:
        root = (folder or Path(tempfile.mkdtemp(prefix="hwmcp-demo-"))).resolve()
        if folder is None:
            tidy.callback(shutil.rmtree, root, ignore_errors=True)
        fill(root)
        token = initialise(root)
        with Lab.connect(root, token=token) as operator:
            daemon = local.running(root) or Record()
            tidy.callback(_shut_down, root, token, daemon["pid"])
            yield DemoLab(root, token, operator, daemon["url"])
        if keep:
            tidy.pop_all()


def tour(lab: DemoLab, tell: Tell, *, closed_loop: bool = False) -> None:
    async def approve(run_id: str) -> None:
        await asyncio.to_thread(lambda: lab.operator.call("approve", id=run_id))

    async def walks() -> None:
        async with connect(lab.root, "demo-agent", tell) as agent:
            if closed_loop:
                await loop.walk(agent, approve, lab.root, loop.screen())
            else:
                await first_steps.walk(agent)
                await workcell.walk(agent)
                await lesson.walk(agent, lab.operator, lab.root)

    asyncio.run(walks())


def _await_devices(operator: Lab) -> None:
    """Workers open last, and a read waits for that. A device without its extra stays offline."""
    for device in operator.discover().devices:
        if device.state == "OFFLINE":
            with contextlib.suppress(Refused):
                operator.device(device.name).read()


def _copy(source: Path, target: Path) -> None:
    """Contents only: an installed package may be read-only, and the lab must not be."""
    for file in (each for each in source.rglob("*") if each.is_file()):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _shut_down(root: Path, token: str, pid: int) -> None:
    with Lab.connect(root, token=token) as operator:
        operator.call("shutdown", force=True)
    wait_until_gone(root, pid)
