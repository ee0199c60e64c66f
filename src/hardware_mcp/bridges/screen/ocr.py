"""Text from pixels, by RapidOCR's bundled models on one thread. The same pixels are read only once."""

import hashlib
import threading
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from PIL import Image, ImageDraw, ImageOps

Box = tuple[int, int, int, int]
"""x, y, width and height."""
T = TypeVar("T")
_MARGIN = 16
_REMEMBERED = 256
_lock = threading.Lock()
_known: dict[object, object] = {}


class Text(NamedTuple):
    text: str
    box: Box

    @property
    def centre(self) -> tuple[int, int]:
        x, y, width, height = self.box
        return x + width // 2, y + height // 2


def folded(text: str) -> str:
    """Without what OCR does not tell reliably: blanks, letter case and the width of a character."""
    plain = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return plain.replace("−", "-").replace("°°", "°")  # It often reads °C as °℃.


def label(text: str) -> str:
    """The same, without the colon or the dots that a label may end in."""
    return folded(text).rstrip(":.")


def load() -> None:
    """Takes seconds the first time. Raises ImportError."""
    sample = Image.new("RGB", (64, 32), "white")
    ImageDraw.Draw(sample).text((4, 4), "123", fill="black", font_size=20)
    texts(sample)


def line(image: Image.Image) -> tuple[str, float]:
    """What a picture of one line says, and the confidence from 0 to 1."""
    return _once(_line, image.convert("RGB"))


def texts(image: Image.Image) -> tuple[Text, ...]:
    """Every piece of text in a picture, with its place."""
    return _once(_texts, image.convert("RGB"))


def _once(read: Callable[[Image.Image], T], image: Image.Image) -> T:
    """A picture is remembered by its hash, since a window's pixels take megabytes."""
    key = (read, image.size, hashlib.sha256(image.tobytes()).digest())
    with _lock:
        _known[key] = _known.pop(key) if key in _known else read(image)
        if len(_known) > _REMEMBERED:
            del _known[next(iter(_known))]
        return cast(T, _known[key])


def _line(image: Image.Image) -> tuple[str, float]:
    found = _engine()(_array(image), use_det=False)
    return (found.txts[0], float(found.scores[0])) if found.txts else ("", 0.0)


def _texts(image: Image.Image) -> tuple[Text, ...]:
    ground = cast(tuple[int, ...], image.getpixel((0, 0)))
    found = _engine()(_array(ImageOps.expand(image, _MARGIN, ground)), use_det=True)
    pieces = []
    for text, corners in zip(found.txts, found.boxes, strict=True) if getattr(found, "txts", None) else ():
        (left, top), (right, bottom) = corners.min(axis=0) - _MARGIN, corners.max(axis=0) - _MARGIN
        pieces.append(Text(text.strip(), (int(left), int(top), int(right - left), int(bottom - top))))
    return tuple(pieces)


def _array(image: Image.Image) -> Any:
    return np.ascontiguousarray(np.asarray(image)[:, :, ::-1])


@cache
def _engine() -> Any:
    import rapidocr

    # Named by path, since it would otherwise download whatever it finds missing.
    models = Path(rapidocr.__file__).parent / "models"
    return rapidocr.RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_cls": False,
            "Global.use_vertical_padding": False,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
            # Text on a screen is sharp, so a picture is not enlarged, nor a short line padded.
            "Det.limit_side_len": 32,
            "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
            "Rec.rec_img_shape": [3, 48, 96],
        }
    )
