"""Words in English and Chinese, which has no spaces: there, each pair of neighbours counts as a word."""

import re

from hardware_mcp.model.text import folded

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
_CHARACTER = re.compile(f"[{_CJK}]")
_RUN = re.compile(f"[{_CJK}]+|[^\\W_{_CJK}]+")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by can do does for from has have how i if in is it its of on or that the "
        "then this to was were what when which why with",
    )
)


def spaced(text: str) -> str:
    return _CHARACTER.sub(r" \g<0> ", folded(text).replace("\0", " "))


def runs(text: str) -> list[str]:
    """Words, and unbroken stretches of Chinese."""
    return _RUN.findall(folded(text))


def words(text: str) -> list[str]:
    """The words that carry meaning, in order and once each."""
    found: list[str] = []
    for run in runs(text):
        if _CHARACTER.match(run):
            found += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
        elif run not in _COMMON:
            found.append(run)
    return list(dict.fromkeys(found))


def stems(text: str) -> frozenset[str]:
    """For comparing lessons: without figures, which differ from unit to unit, and without endings."""
    return frozenset(re.sub(r"(?<=..)(ing|ed|es|e|s)$", "", word) for word in words(text) if word.isalpha())
