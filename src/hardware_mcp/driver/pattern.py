"""Reply patterns such as `S S {value} g`. Matching never backtracks, so no reply can make it slow."""

import math
import re
from string import Formatter

from hardware_mcp.model.errors import quoted

_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_WHOLE = {"d": (re.compile(r"[+-]?[0-9]{1,30}"), 10), "x": (re.compile(r"(?:0[xX])?[0-9A-Fa-f]{1,30}"), 16)}


def split_template(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The fixed texts and, between them, each field's name and format. Raises ValueError."""
    try:
        pieces = list(Formatter().parse(text))
    except ValueError:
        raise ValueError("Its braces do not pair up. Write {{ or }} for a brace itself.") from None
    fixed, fields = [""], []
    for literal, name, spec, conversion in pieces:
        fixed[-1] += literal
        if name is None:
            continue
        if conversion or not re.fullmatch(r"([A-Za-z][A-Za-z0-9_]*)?", name):
            raise ValueError(
                f"The field {quoted(name)} must be a plain name, as in {{value}} or {{value:d}}."
            )
        fields.append((name, spec or ""))
        fixed.append("")
    return fixed, fields


def number(text: str, kind: str = "f") -> int | float | None:
    """A finite decimal number (`f`), a whole one (`d`) or a hexadecimal one (`x`), or else None."""
    if kind in _WHOLE:
        shape, base = _WHOLE[kind]
        return int(text, base) if shape.fullmatch(text) else None
    return value if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)) else None


class Pattern:
    """A field takes the text up to the next fixed text. Any run of blanks counts as one."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._fixed, fields = split_template(" ".join(text.split()))
        self._names = [name for name, _ in fields]
        self.kinds = {name: kind for name, kind in fields if name}
        """Each named field's format."""
        self.has_fixed_text = any(each.strip() for each in self._fixed)
        if not all(self._fixed[1:-1]):
            raise ValueError("Two fields need some text between them.")
        if len(self.kinds) != sum(map(bool, self._names)):
            raise ValueError("It names a field twice.")
        if any(kind not in ("", "d", "f", "x") for _, kind in fields):
            raise ValueError(
                "In a reply, a field's format is d (whole), f (decimal), x (hexadecimal) or none."
            )

    def match(self, line: str) -> dict[str, str] | None:
        """The text of each named field, or None if the line has another shape."""
        line = " ".join(line.split())
        first, last = self._fixed[0], self._fixed[-1]
        if not self._names:
            return {} if line == first else None
        start, end = len(first), len(line) - len(last)
        if start > end or not line.startswith(first) or not line.endswith(last):
            return None
        texts = []
        for fixed in self._fixed[1:-1]:
            # A padded value starts with a blank, which does not end it.
            at = line.find(fixed, start + (fixed == " "), end)
            if at < 0:
                return None
            texts.append(line[start:at])
            start = at + len(fixed)
        texts.append(line[start:end])
        return {name: text.strip() for name, text in zip(self._names, texts, strict=True) if name}
