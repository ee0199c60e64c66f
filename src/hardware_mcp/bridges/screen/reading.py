"""When what OCR says of a region is believed. Its own confidence is not enough: it drops points and signs."""

import re

import numpy as np
from PIL import Image, ImageOps

from hardware_mcp.bridges.screen import ocr
from hardware_mcp.bridges.screen.options import Reading
from hardware_mcp.driver import Value

LEAST_CONFIDENCE = 0.9
_LEAST_CONTRAST = 40
_HEIGHT = 48
_VIEWS = ((0.14, 1.0), (0.28, 1.35))
"""For each of the two readings: the margin, as a share of the height, and how far the text is stretched."""


class Unreadable(Exception):
    """Says why a region gave no reading."""


def read(first: Image.Image, second: Image.Image, source: Reading) -> Value:
    """From two pictures of one region, each of which is prepared in its own way."""
    one, other = (_read(image, source, *view) for image, view in zip((first, second), _VIEWS, strict=True))
    if one != other:
        raise Unreadable(f"it was read as {one!r} and as {other!r}")
    return one


def _read(image: Image.Image, source: Reading, margin: float, stretch: float) -> Value:
    ink = _ink(image)
    if ink is None:
        return _meaning("", source)
    pad = round(_HEIGHT * margin)
    height = _HEIGHT - 2 * pad
    size = (max(1, round(ink.width * stretch * height / ink.height)), height)
    text, confidence = ocr.line(ImageOps.expand(ink.resize(size, Image.Resampling.BICUBIC), pad, 255))
    if confidence < LEAST_CONFIDENCE:
        raise Unreadable(f"{text!r} is only a guess")
    value = _meaning(text, source)
    if isinstance(value, int | float) and not source.map:
        _require_all_marks(ink, ocr.folded(text))
    return value


def _ink(image: Image.Image) -> Image.Image | None:
    """The text alone, black on white. None if the region is blank."""
    pixels = np.asarray(image.convert("RGB"), dtype=np.int16)
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    strength = np.abs(pixels - np.median(rim, axis=0)).max(axis=2)
    if strength.max() < _LEAST_CONTRAST:
        return None
    strength /= strength.max()
    rows, columns = np.nonzero(strength > 0.35)
    top, bottom, left, right = rows.min(), rows.max() + 1, columns.min(), columns.max() + 1
    if min(top, left) == 0 or bottom == image.height or right == image.width:
        raise Unreadable("something touches the region's edge, so the text may be cut off")
    return Image.fromarray(
        (255 - 255 * strength[top - 1 : bottom + 1, left - 1 : right + 1]).astype(np.uint8)
    )


def _meaning(text: str, source: Reading) -> Value:
    before, form, after = source.parts
    words = {ocr.folded(before + key + after): value for key, value in source.map.items()}
    if (plain := ocr.folded(text)) in words:
        return words[plain]
    decimals = rf"{re.escape(source.decimal_mark)}\d{{{form[1]}}}" if form.endswith("f") else ""
    number = rf"([+-]?\d+{decimals})" if form else "(.+)"
    pattern = re.escape(ocr.folded(before)) + number + re.escape(ocr.folded(after))
    match = re.fullmatch(pattern, plain, re.ASCII)
    if match is None or (source.map and not form):
        raise Unreadable(f"{text!r} does not fit its {'format' if form or not source.map else 'map'}")
    if not form:
        return text.strip()[len(before) : len(text.strip()) - len(after)].strip()
    value = float(match[1].replace(",", ".")) if decimals else int(match[1])
    if source.range and not source.range[0] <= value <= source.range[1]:
        raise Unreadable(f"{value:g} is outside its range")
    return value


def _require_all_marks(ink: Image.Image, text: str) -> None:
    """Counted without OCR: more marks than characters means that a digit or a sign was dropped."""
    dark = np.asarray(ink) < 128
    edges = np.flatnonzero(np.diff(dark.any(axis=0), prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    # A percent sign or a Chinese character may be in as many as three pieces.
    room = sum(3 if each == "%" or ord(each) > 0xFF else 1 for each in text)
    flat = np.count_nonzero(dark[:, starts[0] : ends[0]].any(axis=1)) < ink.height / 3
    if len(starts) > room or (flat and text[0].isdigit()):
        raise Unreadable(f"it has more marks than {text!r} explains")
