"""The English and Chinese words by which code reads a request: steps, vagueness and questions."""

import re
from collections.abc import Iterator

from hardware_mcp.assistant.quantities import Quantity


def _words(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{english})(?![a-z])|{chinese}", re.IGNORECASE)


_SOLUBILITY = "solubility|solubilities", "溶解度"
_VERBS = {
    "heat_equilibrate": ("heat|warm|hold|equilibrate|incubate", "加热|升温|保温|恒温|平衡|孵育"),
    "shake": ("shake|shaking|stir|stirring|vortex|mix", "振荡|震荡|搅拌|摇|混匀"),
    "centrifuge": ("centrifuge|spin", "离心"),
    "sample": ("(?<!each )(?<!the )(?<!per )sample|aliquots?", "取样|采样"),
    "inject": ("inject|injections?|hplc", "进样|液相"),
    "read_plate": ("absorbance|read", "吸光度|读板|酶标"),
    "image": ("images?|photograph|pictures?|microscope", "成像|拍照|显微"),
    "peel": ("peel|unseal", "撕膜|揭膜"),
    "move_plate": ("move|bring|put (?:it )?back", "移到|移至|搬|放回"),
}
_ROLES = {name: _words(*words) for name, words in _VERBS.items()}
OPERATIONS = _ROLES | {
    name: _words(*(f"{own}|{more}" for own, more in zip(_VERBS[name], _SOLUBILITY, strict=True)))
    for name in ("sample", "inject")
}
"""The words that ask for a step."""
IMPLIED = ("heat_equilibrate",)
"""A temperature is enough to ask for it, and is compared as a number."""
CONCENTRATION = _words("solubility|solubilities|concentrations?", "溶解度|浓度")
SEALED = _words("sealed|closed", "密封|密闭")
_CLAUSE = re.compile(r"[,;。\n]|\.\s|\b(?:then|and)\b|然后|[并再后]", re.IGNORECASE)
_SAID_OUTRIGHT = {
    "tolerance": _words("tolerance|within", r"±|\+/-|误差|偏差|公差"),
    "timeout": _words("timeout|at most|within|up to", "超时|最多|之内|以内"),
    "allowance": _words("allow|allowance", "余量|预留"),
}
_BEFORE = re.compile(
    r"(\b(about|around|roughly|approximately|approx\.?|ca\.|circa|nearly|near)|[~≈]|大约|大概|约|差不多)\s*$",
    re.IGNORECASE,
)
_AFTER = re.compile(r" or so\b|-?ish\b|左右|上下|附近", re.IGNORECASE)
_VAGUE = (
    ("s", "How long", "for a (?:while|bit|moment)|briefly|overnight|(?:a few|several|some) (?:minutes|hours)",
     "一会儿?|一段时间|一阵|片刻|过夜|[几数]个?(?:分钟|小时)"),
    ("degC", "What temperature", "warm|hot|cool|cold|gently heat|room temperature|ambient",
     "室温|常温|温热|微热|高温|低温"),
    ("mg", "What mass", "a little|a bit of|a pinch|(?:an )?excess|some(?! minutes| hours)",
     "少量|适量|少许|过量|一些"),
    ("uL", "What volume", "a few drops|a drop|a splash", "几滴|数滴"),
    ("rpm", "What speed", "gently(?! heat)|vigorously|slowly|fast", "轻轻|剧烈|缓慢|快速|低速|高速"),
)  # fmt: skip
_ASKING = _words("which|what|why|how (?:much|many|does|did|is|well)", "哪|什么|多少|为何|是否|怎么样|如何")
_ORDER = re.compile(
    r"\s*((can|could|would|will) you|please|measure|find out|determine|test|screen|run"
    r"|请(?!问)|帮我|能否|能不能|测)",
    re.IGNORECASE,
)


def is_question(request: str) -> bool:
    """`Could you heat it?` and `Find out which …` ask for an experiment."""
    opening = re.match(r"\s*(which|what|why|how)\b", request, re.IGNORECASE)
    asks = request.rstrip().endswith(("?", "？", "吗")) or (not request.isascii() and _ASKING.search(request))
    return bool(opening or asks) and not _ORDER.match(request)


def vague(text: str) -> Iterator[tuple[str, str, str]]:
    """The words, the unit of what they leave open, and the question that would settle it."""
    for unit, how, english, chinese in _VAGUE:
        if words := _words(english, chinese).search(text):
            yield words[0], unit, f"{how} is “{words[0]}”?"


def hedged(text: str, quantity: Quantity) -> str | None:
    """Such as `about 50 degrees`."""
    before, after = _BEFORE.search(text, 0, quantity.start), _AFTER.match(text, quantity.end)
    if not (before or after):
        return None
    return text[before.start() if before else quantity.start : after.end() if after else quantity.end]


def may_mean(text: str, quantity: Quantity, operation: str, key: str) -> bool:
    """The 10 µL of `inject 10 µL` is not the sample's, and the 20 min of `hold 20 min` is no timeout."""
    clause = _CLAUSE.split(text[: quantity.start])[-1] + " " + _CLAUSE.split(text[quantity.end :])[0]
    if cue := _SAID_OUTRIGHT.get(key.partition("_")[0]):
        return bool(cue.search(clause))
    rivals = {"volume_ul": ("sample", "inject"), "duration_s": ("heat_equilibrate", "shake", "centrifuge")}
    named = [name for name in rivals.get(key, ()) if _ROLES[name].search(clause)]
    if operation in ("set", "invoke"):
        return True
    return operation in named if named else key != "volume_ul" or operation not in rivals[key]
