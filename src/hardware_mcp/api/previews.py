"""What `view` shows of a file: a small picture or a page of text. It blocks, so it runs in a thread."""

import codecs
import io
import re
import threading
from base64 import b64encode
from pathlib import Path

from hardware_mcp.model.errors import Refused
from hardware_mcp.model.record import Record
from hardware_mcp.model.secrets import scrub

PAGE_BYTES = 8000
MAX_PREVIEW_BYTES = 15_000
"""Some clients count an image as its base64 text, and cut a result near 25,000 tokens."""
MAX_DECODED_PIXELS = 2500 * 2000
_STEPS = ((512, 85), (512, 60), (384, 60), (256, 60), (128, 50))
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_COLOURS_AND_CURSOR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_one_at_a_time = threading.Lock()


class Picture(Record):
    media_type: str = "image/jpeg"
    width: int
    height: int
    data: str
    """In base64."""


class TextPage(Record):
    text: str
    offset: int
    next_offset: int | None


def picture(file: Path) -> Picture | None:
    """None if it is no image, or too large to be decoded here."""
    import numpy as np
    from PIL import Image, ImageOps

    try:
        with _one_at_a_time, Image.open(file, formats=_FORMATS) as opened:
            opened.draft(None, (512, 512))
            if opened.width * opened.height > MAX_DECODED_PIXELS:
                return None
            ImageOps.exif_transpose(opened, in_place=True)
            if opened.mode.startswith(("I", "F")):
                deep = opened.convert("F")
                deep.thumbnail((512, 512), Image.Resampling.BOX)
                # A masked or divided image has pixels that are no number.
                values = np.ma.masked_invalid(np.asarray(deep, np.float64))
                scaled = (values - values.min()) * (255 / (values.max() - values.min() or 1))
                image = Image.fromarray(scaled.filled(0).astype(np.uint8))
            else:
                image = Image.new("RGB", opened.size, "white")
                image.paste(coloured := opened.convert("RGBA"), mask=coloured)
    except Exception:  # Pillow's decoders raise many kinds on a damaged file.
        return None
    for side, quality in _STEPS:
        image.thumbnail((side, side))
        image.save(data := io.BytesIO(), "JPEG", quality=quality, optimize=True, comment=b"")
        if data.tell() <= MAX_PREVIEW_BYTES:
            break
    return Picture(width=image.width, height=image.height, data=b64encode(data.getvalue()).decode())


def is_text(file: Path, media_type: str) -> bool:
    with file.open("rb") as opened:
        start = opened.read(PAGE_BYTES)
    readable = b"\0" not in start and "\ufffd" not in start.decode(errors="replace")[:-1]
    return media_type.startswith("text/") or readable


def page(file: Path, offset: int) -> TextPage:
    """Pages join up without splitting a character. A negative offset counts from the end."""
    size = file.stat().st_size
    if offset > size:
        message = f"offset is {offset}, but the artifact has {size} bytes."
        raise Refused("invalid_argument", message, hint="A negative offset counts from its end.")
    offset = max(0, size + offset) if offset < 0 else offset
    with file.open("rb") as opened:
        opened.seek(offset)
        data = opened.read(PAGE_BYTES)
    last = offset + len(data) == size
    if not last:
        data = data[: data.rfind(b"\n", PAGE_BYTES // 2) + 1 or None]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = _COLOURS_AND_CURSOR.sub("", decoder.decode(data, final=last))
    text = _CONTROLS.sub("\ufffd", re.sub(r"\r+\n?", "\n", text))
    following = None if last else offset + len(data) - len(decoder.getstate()[0])
    return TextPage(text=scrub(text), offset=offset, next_offset=following)
