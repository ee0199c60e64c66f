"""Where a gateway's benches are: listed in lab.yaml, or joined and in its store."""

from pathlib import Path

from pydantic import Field

from hardware_mcp.federation.gateway.link import Address
from hardware_mcp.federation.gateway.store import Kind
from hardware_mcp.model import lab
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Record


class JoinedBench(Record):
    name: str
    url: str
    token: str = Field(repr=False)
    ca: str | None


JOINED = Kind("joined", JoinedBench)
BenchSettings = lab.Bench | JoinedBench


def address_of(bench: BenchSettings, root: Path) -> Address | Refused:
    if isinstance(bench, JoinedBench):
        return Address(bench.url, bench.token, bench.ca)
    try:
        # `ssl` takes ASCII only, and a bundle's comments may be in any language.
        ca = bench.ca and (root / Path(bench.ca).expanduser()).read_text(encoding="ascii", errors="ignore")
        return Address(bench.url, bench.token.reveal(root), ca if bench.ca else None)
    except Refused as refusal:
        return refusal
    except (OSError, ValueError) as error:
        return Refused("unavailable", f"{bench.ca} cannot be read ({type(error).__name__}).", hint="")
