"""Plots as inline SVG, and tables, so that a report is one file that needs no script."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
Pairs = Sequence[Sequence[float]]
# Okabe and Ito's, which people with any colour vision tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_DRAWN_POINTS = 600
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 560, 320, 62, 14, 10, 44


@dataclass(frozen=True)
class Layer:
    name: str
    line: Pairs = ()
    """x and y and, for a band of two standard deviations, y's uncertainty."""
    marks: Pairs = ()
    hollow: Pairs = ()


class _Axis:
    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = min(values), max(values)
        margin = 0.04 * (high - low) or 0.05 * abs(high) or 1
        self._low, self._high, self._start, self._end = low - margin, high + margin, start, end

    def __call__(self, value: float) -> str:
        return (
            f"{self._start + (value - self._low) / (self._high - self._low) * (self._end - self._start):.1f}"
        )

    def ticks(self) -> list[float]:
        least = (self._high - self._low) / 7
        power = 10.0 ** math.floor(math.log10(least))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= least)
        return [n * step for n in range(math.ceil(self._low / step), math.floor(self._high / step) + 1)]


def plot(title: str, x_label: str, y_label: str, layers: Sequence[Layer]) -> str:
    points = [point for each in layers for point in (*each.line, *each.marks, *each.hollow)]
    if not points:
        return ""
    right, bottom = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM
    x, y = (
        _Axis([each[0] for each in points], _LEFT, right),
        _Axis([each[1] for each in points], bottom, _TOP),
    )
    parts = []
    for tick in x.ticks():
        parts.append(f'<path class="grid" d="M{x(tick)} {_TOP}V{bottom}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:g}</text>')
    for tick in y.ticks():
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick)}H{right}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(tick)}" dy="4" text-anchor="end">{tick:g}</text>')
    parts.append(
        f'<text x="{(_LEFT + right) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{escape(x_label)}</text>'
    )
    turned = f"translate(14 {(_TOP + bottom) / 2}) rotate(-90)"
    parts.append(f'<text transform="{turned}" text-anchor="middle">{escape(y_label)}</text>')
    legend = []
    for index, layer in enumerate(layers):
        colour = _COLOURS[index % len(_COLOURS)]
        parts += _drawn(layer, colour, x, y)
        legend.append(f'<span style="color:{colour}">●</span>&nbsp;{escape(layer.name)}' * bool(layer.name))
    return (
        f"<figure><figcaption><b>{escape(title)}</b> {' '.join(legend)}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg></figure>"
    )


def _drawn(layer: Layer, colour: str, x: _Axis, y: _Axis) -> list[str]:
    def path(points: Pairs, deviations: float = 0) -> str:
        return " ".join(f"{x(a)},{y(b + deviations * sum(spread))}" for a, b, *spread in points)

    parts = []
    if layer.line and len(layer.line[0]) > 2:
        band = f"{path(layer.line, 2)} {path(layer.line[::-1], -2)}"
        parts.append(f'<polygon points="{band}" fill="{colour}" opacity=".2"/>')
    if layer.line:
        parts.append(
            f'<polyline points="{path(layer.line)}" fill="none" stroke="{colour}" stroke-width="1.4"/>'
        )
    for points, fill in ((layer.marks, colour), (layer.hollow, "none")):
        parts += [
            f'<circle cx="{x(a)}" cy="{y(b)}" r="3" fill="{fill}" stroke="{colour}"/>' for a, b in points
        ]
    return parts


def thinned(pairs: Iterable[tuple[T, float]], count: int) -> list[tuple[T, float]]:
    """Takes a span at a time, so that a month of samples is never in memory."""
    size, rest = max(1, 2 * count // _DRAWN_POINTS), iter(pairs)
    kept = []
    while span := list(islice(rest, size)):
        values = [value for _, value in span]
        kept += [span[index] for index in sorted({values.index(min(values)), values.index(max(values))})]
    return kept


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """Columns in which no row has anything are left out."""
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = [key for key in keys if any(_text(row.get(key)) for row in rows)]
    head = "".join(f"<th>{escape(key)}</th>" for key in columns)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(_text(row.get(key)))}</td>" for key in columns) + "</tr>"
        for row in rows
    )
    return f'<div class="wide"><table><tr>{head}</tr>{body}</table></div><br>' if columns else ""


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
