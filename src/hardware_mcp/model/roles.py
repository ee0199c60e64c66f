"""The roles of wells, as people write them."""

import re

from hardware_mcp.model.errors import invalid, quoted
from hardware_mcp.model.inventory import Role

_SPELLINGS: dict[Role, str] = {
    "sample": "sample samples unknown unk 样品 样本 待测样品 待测样本",
    "standard": "standard standards std calibrator 标准 标准品",
    "blank": "blank blanks blk 空白 空白对照",
    "positive_control": "positivecontrol positive pos posctrl poscontrol pc 阳性 阳性对照",
    "negative_control": "negativecontrol negative neg negctrl negcontrol nc ntc 阴性 阴性对照",
}
_ROLES = {word: role for role, words in _SPELLINGS.items() for word in words.split()}


def find_role(text: str) -> Role | None:
    return _ROLES.get(re.sub(r"[\s_.-]", "", text).casefold())


def parse_role(text: str) -> Role:
    if role := find_role(text):
        return role
    raise invalid(f"{quoted(text)} is no role.", f"Valid: {', '.join(_SPELLINGS)}.")
