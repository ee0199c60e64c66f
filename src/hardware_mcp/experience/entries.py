"""An entry, and how it is written so that nothing in its text can be read as structure."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hardware_mcp.experience.tokenizer import stems
from hardware_mcp.model.actions import LessonText
from hardware_mcp.model.text import folded

PARTS = ("phenomenon", "investigation", "conclusion", "recommendation", "source")
_SPELLINGS = {
    "title": "title|标题|標題",
    "phenomenon": "phenomenon|phenomena|现象|現象",
    "investigation": "investigations?|排查(?:过程)?",
    "conclusion": "conclusions?|结论|結論",
    "recommendation": "recommendations?|建议|建議",
    "source": "sources?|来源|來源",
    "concerns": "concerns|涉及",
    "replaces": "replaces|取代",
    "retires": "retires|废止",
    "recorded": "recorded|记录",
}
# Each may be followed by itself in the other language.
_NAMES = "|".join(rf"(?P<{part}>{names})(?:[ /／]*+(?:{names}))?" for part, names in _SPELLINGS.items())
# A label ends at a colon or a closing bracket, or has the line to itself.
LABEL = re.compile(
    r"\s*+(?:#{1,6}\s*+)?(?:[-+•·]\s*+|\*\s++|[(（]?\d{1,2}[.)、）]\s*+)?(?P<open>[*_]{0,3}+)【?"
    rf"(?:{_NAMES})(?:\s*+[(（][^()（）]{{1,20}}[)）])?\s*+"
    r"(?:】?(?P=open)\s*+[:：]|】?[:：]\s*+(?P=open)|】(?P=open)|(?P=open)\s*+$|[:：])\s*+(?P<text>.*)",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"[#\\`~*_=【]|-[-\s]*$")


@dataclass(frozen=True)
class Entry:
    title: str
    phenomenon: str = ""
    investigation: str = ""
    conclusion: str = ""
    recommendation: str = ""
    source: str = ""
    concerns: str = ""
    """Actions, properties and error codes, separated by commas."""
    replaces: str = ""
    """The title of an earlier entry, which is no longer shown."""
    retires: str = ""
    """Like `replaces`, but this entry only gives the reason and is not shown either."""
    recorded: str = ""
    """Who proposed it and who confirmed it."""
    file: Path = Path()
    line: int = 0

    def texts(self) -> dict[str, str]:
        """What agents are shown of it."""
        return {name: getattr(self, name) for name in LessonText.model_fields}

    @cached_property
    def key(self) -> str:
        return folded(self.title)

    @cached_property
    def gist(self) -> frozenset[str]:
        return stems(f"{self.title} {self.phenomenon} {self.conclusion} {self.recommendation}")

    @cached_property
    def concerned(self) -> frozenset[str]:
        return frozenset(name.rstrip(".") for name in re.findall(r"[\w.-]+", folded(self.concerns)))

    @cached_property
    def mentioned(self) -> frozenset[str]:
        return frozenset(re.findall(r"[a-z]\w+", folded(f"{self.title} {self.phenomenon}"), re.ASCII))


def label_of(found: re.Match[str]) -> str:
    return next(part for part in _SPELLINGS if found[part])


def render(entry: Entry) -> str:
    title = _escaped(" ".join(entry.title.split()))
    # A title such as "Source: the lamp" would be read as a part.
    guard = "\\" if LABEL.match(f"## {title}") or _MARKUP.match(title) else ""
    lines = [f"## {guard}{title}", ""]
    for part in _SPELLINGS:
        if part != "title" and (text := getattr(entry, part).strip()):
            first, *more = (line.strip() for line in _escaped(text).splitlines())
            lines.append(f"- **{part.capitalize()}:** {first}")
            for line in more:
                guard = "\\" if _MARKUP.match(line) or LABEL.match(line) else ""
                lines.append(f"  {guard}{line}".rstrip())
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    """HTML stays text in a viewer, and opens or closes no comment."""
    return re.sub(r"<(?=[A-Za-z/!?])|(?<=\\)[<>]|(?<=--)>", r"\\\g<0>", text)


def unescaped(text: str) -> str:
    return re.sub(r"\\([<>])", r"\1", text)
