"""A camera's frame: how sharp it is, its preview, and its OME-TIFF file. driver.py loads this file."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

PREVIEW_SIDE = 512


def binned(image: Any, factor: int) -> Any:
    rows, columns = (max(1, side // factor) for side in image.shape[:2])
    blocks = image[: rows * factor, : columns * factor]
    shape = (rows, blocks.shape[0] // rows, columns, blocks.shape[1] // columns, *image.shape[2:])
    return blocks.reshape(shape).mean(axis=(1, 3), dtype=np.float32)


def sharpness(frame: Any) -> float:
    """Edges that neighbouring lines agree on, which noise does not. Coarse scales see a far-off focus."""
    top, left = (max(0, side // 2 - 512) for side in frame.shape[:2])
    image = np.atleast_3d(frame[top : top + 1024, left : left + 1024]).mean(axis=2, dtype=np.float32)
    energy = 0.0
    for scale in (binned(image, factor) for factor in (1, 4, 16) if min(image.shape) >= 4 * factor):
        for edges in (np.diff(scale), np.diff(scale.T)):
            chance = 6 * float(np.mean(edges**2)) / math.sqrt(edges.size)
            energy += max(0.0, float(np.mean(edges[1:] * edges[:-1])) - chance)
    return round(100 * math.sqrt(energy) / (abs(float(image.mean())) or 1), 4)


def preview(frame: Any) -> bytes:
    small = binned(frame, math.ceil(max(frame.shape[:2]) / PREVIEW_SIDE))
    low, high = np.percentile(small, (1, 99.95))
    levels = np.clip((small - low) / (high - low or 1), 0, 1) * 255
    tifffile.imwrite(file := io.BytesIO(), levels.astype(np.uint8))
    return file.getvalue()


def brightness(frame: Any, bit_depth: int) -> dict[str, float]:
    saturated = np.count_nonzero(frame >= 2**bit_depth - 1) / frame.size
    return {"lowest": frame.min(), "highest": frame.max(), "saturated_fraction": round(saturated, 6)}


def write_ome(file: Path, frame: Any, known: dict[str, str | float | None]) -> None:
    plane = {"ExposureTime": known["exposure_ms"], "ExposureTimeUnit": "ms"}
    for axis in (each for each in "XYZ" if f"{each.lower()}_um" in known):
        plane |= {f"Position{axis}": known[f"{axis.lower()}_um"], f"Position{axis}Unit": "µm"}
    optional = {
        "PhysicalSizeX": known["pixel_um"],
        "PhysicalSizeY": known["pixel_um"],
        "Channel": known.get("channel") and {"Name": [known["channel"]]},
        "Description": known.get("objective") and f"Objective: {known['objective']}",
    }
    axes = "YXS" if frame.ndim == 3 else "YX"
    metadata = {"axes": axes, "Plane": [plane]} | {key: value for key, value in optional.items() if value}
    tifffile.imwrite(file, frame, ome=True, metadata=metadata)
