"""Which files and folders a lab has, and which are misnamed."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from hardware_mcp.catalog.diagnostics import Mistake, Node
from hardware_mcp.catalog.yaml_reader import read
from hardware_mcp.model import layout

SHIPPED = Path(__file__).parents[1] / "types"
TYPES_GROUP = "hardware_mcp.types"
YAML_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = {"yaml": ("yaml", "yml", "json"), "md": ("md", "markdown"), "py": ("py",), "": ("",)}


def ignored(name: str) -> bool:
    """What editors, file managers and Python leave lying about."""
    return name.startswith((".", "~$")) or name in ("__pycache__", "Thumbs.db", "desktop.ini")


def subfolders(folder: Path) -> dict[str, Path]:
    return {name: folder / name for name in _names(folder) if (folder / name).is_dir()}


def packaged(group: str) -> list[Path]:
    """The folders of the packages that these entry points name."""
    return [folder for point in entry_points(group=group) for folder in package_folders(point.module)]


def package_folders(name: str) -> list[Path]:
    """Empty if it does not load, which must keep no lab from starting or from being stopped."""
    try:
        spec = find_spec(name)
    except Exception:  # Finding it runs the packages above it.
        return []
    return list(map(Path, spec.submodule_search_locations or ())) if spec else []


@cache
def installed_types() -> dict[str, Path]:
    """Those that ship with this package, and with others that name a package of type folders."""
    places = (*packaged(TYPES_GROUP), SHIPPED)
    found = {name: folder for place in places for name, folder in subfolders(place).items()}
    return {name: folder for name, folder in found.items() if (folder / "type.md").is_file()}


def type_folders(lab: Path | None) -> dict[str, Path]:
    return installed_types() | (subfolders(lab / layout.TYPES) if lab else {})


def _names(folder: Path) -> list[str]:
    return sorted(each.name for each in folder.iterdir() if not ignored(each.name)) if folder.is_dir() else []


class Folder:
    """Names are compared exactly, so that a lab means the same on Windows and on Linux."""

    def __init__(self, path: Path, label: str, expected: Iterable[str], mistakes: list[Mistake]) -> None:
        self.path = path
        self.misnamed: dict[str, str] = {}
        self._prefix = f"{label}/" if label else ""
        self._mistakes = mistakes
        self._expected = tuple(expected)
        self._readable = os.access(path, os.R_OK | os.X_OK) or not path.exists()
        self.names = _names(path) if self._readable else []
        if not self._readable:
            mistakes.append(Mistake(label or ".", 1, "unreadable", "This folder cannot be read."))
        for name in self.names:
            if name not in self._expected and (meant := self._meant(name)):
                self.misnamed[name] = meant
                self._report(name, "misnamed_file", f"It is not read under this name. Name it {meant}.")

    def read(self, name: str, *, required: bool = True) -> Node | None:
        if name in self.names:
            return read(self.path / name, self._prefix + name, self._mistakes)
        if name in self.misnamed.values() or not self._readable:
            return None
        if required:
            self._report(name, "missing_file", "This file is missing.")
            return None
        return Node(self._prefix + name, 1, {})

    def refuse_other_yaml(self, advice: str) -> None:
        for name in self.names:
            if name.lower().endswith(YAML_SUFFIXES) and name not in (*self._expected, *self.misnamed):
                self._report(name, "misnamed_file", f"It is not read here. {advice}")

    def _meant(self, name: str) -> str | None:
        stem, _, suffix = name.strip().lower().partition(".")
        for expected in self._expected:
            wanted, _, kind = expected.lower().partition(".")
            if expected in self.names:
                if stem == wanted and suffix in _SUFFIXES[kind]:
                    return expected
            elif suffix in (*_SUFFIXES[kind], f"{kind}.txt") and get_close_matches(
                stem, [wanted], cutoff=0.8
            ):
                return expected
        return None

    def _report(self, name: str, code: str, message: str) -> None:
        self._mistakes.append(Mistake(self._prefix + name, 1, code, message))
