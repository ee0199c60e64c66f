"""Comparing what people type, and keeping it on one line."""

import re

NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}
"""For numbers, in place of NFKC, which would read 10² as 102."""
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_RAISED = re.compile(r"(?<=\d)\^?([⁰¹²³⁴-⁹⁺⁻]+)")
_POWER = re.compile(r"(?:(?<=\d) ?[xX×*·] ?1|(?<![\d.,])(1))0\^([-+]?\d+)")


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, width or spacing."""
    import unicodedata  # Every agent's process imports this module, and would hold 0.3 MB more.

    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def with_exponents(text: str) -> str:
    """`1e6` for `10⁶` and `10^6`, and `2e6` for `2×10⁶`. Any other power gets a `^`, and so is no number."""
    text = " ".join(text.translate(NARROW).split())
    return _POWER.sub(r"\1e\2", _RAISED.sub(lambda found: "^" + found[1].translate(_LOWERED), text))


def as_one_line(json_text: str) -> str:
    """JSON lets these characters stand raw, but some readers end a line at them."""
    return json_text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
