"""Where a gateway's benches are: listed in lab.yaml, or joined and in its store."""

from pathlib import Path

from hardware_mcp.federation.gateway.link import Address
from hardware_mcp.model import lab
from hardware_mcp.model.errors import Json, Refused

JOINED = "joined"


def address_of(listed: lab.Bench | Json, root: Path) -> Address | Refused:
    if not isinstance(listed, lab.Bench):
        return Address(listed["url"], listed["token"], listed["ca"])
    try:
        # `ssl` takes ASCII only, and a bundle's comments may be in any language.
        ca = listed.ca and (root / Path(listed.ca).expanduser()).read_text(encoding="ascii", errors="ignore")
        return Address(listed.url, listed.token.reveal(root), ca if listed.ca else None)
    except Refused as refusal:
        return refusal
    except (OSError, ValueError) as error:
        return Refused("unavailable", f"{listed.ca} cannot be read ({type(error).__name__}).", hint="")
