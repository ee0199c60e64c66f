"""A front panel as a camera sees it, straightened to the type's `size`. Every call blocks."""

import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from hardware_mcp.bridges.screen.desktops import Obstructed
from hardware_mcp.bridges.screen.options import ScreenConnection
from hardware_mcp.driver import LinkError

_BUFFERED = 5
"""A camera keeps about this many old frames."""


class Camera:
    def __init__(self, connection: ScreenConnection, lab: Path, size: list[int]) -> None:
        self._connection, self._size = connection, (size[0], size[1])
        self._file = lab / connection.picture if connection.picture else None
        self._capture: Any = None

    def open(self) -> None:
        if self._connection.camera is not None:
            self._capture = cv2.VideoCapture(self._connection.camera)
        try:
            self.picture()
        except Obstructed as why:
            raise LinkError.unreachable(str(why)) from None

    def close(self) -> None:
        if self._capture:
            self._capture.release()

    def picture(self, dialog: str | None = None) -> Image.Image:
        image = self._from_file(self._file) if self._file else self._from_camera()
        if not self._connection.corners:
            return image.resize(self._size, Image.Resampling.LANCZOS)
        width, height = self._size
        straight = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
        matrix = cv2.getPerspectiveTransform(np.array(self._connection.corners, np.float32), straight)
        return Image.fromarray(cv2.warpPerspective(np.asarray(image), matrix, self._size))

    evidence = picture

    def _from_file(self, file: Path) -> Image.Image:
        try:
            age_s = time.time() - file.stat().st_mtime
            with Image.open(file) as opened:
                image = _in_eight_bits(ImageOps.exif_transpose(opened))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise Obstructed(f"The picture cannot be read: {error}") from None
        if abs(age_s) > self._connection.max_age_ms / 1000:
            raise Obstructed(f"The picture is {age_s:.0f} s old, which is more than max_age_ms.")
        return image

    def _from_camera(self) -> Image.Image:
        for _ in range(_BUFFERED):
            self._capture.grab()
        found, frame = self._capture.read()
        if not found:
            raise LinkError.unreachable("The camera gives no image.")
        return Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip a scientific camera's 12 or 16 bits to plain white."""
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image, np.float32).clip(0)
        image = Image.fromarray((255 * levels / (levels.max() or 1)).astype(np.uint8))
    return image.convert("RGB")
