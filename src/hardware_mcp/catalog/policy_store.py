"""The applied policy: a copy under `.hwmcp/policy/` that edits to the lab folder do not reach.

`current` holds the digest of the policy in force, `<digest>.json` is a policy's manifest, and
`types/<hash>/<Type>/` is a type as it was staged.
"""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from hardware_mcp.catalog import classes, digests, folders, lab_folder, type_folder
from hardware_mcp.catalog.diagnostics import Mistake
from hardware_mcp.catalog.instances import Instance
from hardware_mcp.catalog.type_folder import LoadedType
from hardware_mcp.catalog.yaml_reader import from_data, read
from hardware_mcp.model import layout
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.policy import LabPolicy

KEPT = 3
"""Policies kept beside the one in force: the one that drivers are just leaving, and previews."""


def stage(root: Path) -> LabPolicy:
    """Copy what the lab folder would enforce, and load that copy. It is not in force until activated."""
    root = root.absolute()
    lab, store = lab_folder.load(root), _store(root)
    try:
        layout.state_dir(root).mkdir(mode=0o700, exist_ok=True)
        store.mkdir(exist_ok=True)
        with FileLock(lock_file(root)):
            for name, loaded in lab.types.items():
                folder = _type_copy(store, name, loaded.digest)
                if not _holds(folder, loaded.digest):
                    _copy(folder, loaded.files)
            _write(store / f"{lab.policy.digest}.json", lab.manifest)
            _prune(store, lab.policy.digest)
            return _load(root, lab.policy.digest)
    except OSError as error:
        raise _not_stored(error) from None


def activate(policy: LabPolicy) -> None:
    """Make a staged policy the one in force, also after a power cut."""
    store = _store(policy.root)
    manifest = store / f"{policy.digest}.json"
    if not manifest.is_file():
        raise Refused("not_found", "That policy is no longer staged.", hint="Run `hwmcp apply` again.")
    try:
        with FileLock(lock_file(policy.root)):
            os.utime(manifest)
            with suppress(OSError):
                os.utime(store / f"{_current(store)}.json")
            _write(store / "current", policy.digest.encode())
    except OSError as error:
        raise _not_stored(error) from None


def load_applied(root: Path) -> LabPolicy:
    root = root.absolute()
    try:
        return _load(root, _current(_store(root)))
    except FileNotFoundError:
        raise Refused(
            "not_found", f"No policy has been applied in {root}.", hint="Run `hwmcp init`."
        ) from None
    except OSError as error:
        raise _altered(f"it cannot be read ({error.strerror})") from None


def lock_file(root: Path) -> Path:
    """Held while the stored policies change."""
    return _store(root) / "lock"


def _store(root: Path) -> Path:
    return layout.state_dir(root) / "policy"


def _current(store: Path) -> str:
    return (store / "current").read_text(encoding="ascii", errors="replace").strip()


def _type_copy(store: Path, name: str, digest: str) -> Path:
    # Short, because Windows limits a path to 260 characters. The manifest has the whole hash.
    return store / "types" / digest[:16] / name


def _holds(folder: Path, digest: str) -> bool:
    try:
        return digests.tree_digest(digests.read_tree(folder)) == digest
    except OSError:
        return False


def _load(root: Path, digest: str) -> LabPolicy:
    store, content = _store(root), b""
    with suppress(FileNotFoundError, ValueError):
        content = (store / f"{digest}.json").read_bytes()
    if digests.digest(content) != digest:
        raise _altered("its manifest is missing or was changed")
    manifest = json.loads(content)
    if manifest["format"] != 1:
        raise Refused("unavailable", "A newer release applied this policy.", hint="Upgrade hardware-mcp.")
    mistakes: list[Mistake] = []
    own = {
        name: classes.contract_in(from_data(data, f"{classes.FOLDER}/{name}.yaml"), mistakes)
        for name, data in manifest.get("classes", {}).items()
    }
    contracts = {name: contract for name, contract in own.items() if contract}
    types = {name: _load_type(root, name, each, mistakes) for name, each in manifest["types"].items()}
    units = [
        Instance(
            name,
            from_data(data["card"], f"{layout.INSTANCES}/{name}/instance.md"),
            from_data(data["connection"], f"{layout.INSTANCES}/{name}/connection.yaml"),
            from_data(data.get("relations", {}), f"{layout.INSTANCES}/{name}/relations.yaml"),
        )
        for name, data in manifest["devices"].items()
    ]
    settings = from_data(manifest["settings"], layout.SETTINGS)
    lab = lab_folder.assemble(root, settings, units, types, {}, contracts, mistakes, applied=True)
    return replace(lab.policy, digest=digest)


def _load_type(root: Path, name: str, digest: str, mistakes: list[Mistake]) -> LoadedType:
    folder = _type_copy(_store(root), name, digest)
    if not _holds(folder, digest):
        raise _altered(f"its copy of the type {name} is missing or was changed")
    # It met its class when it was applied. A package that is installed later must not take a stop away.
    loaded = type_folder.load(folder, None, mistakes)
    if loaded.whole:
        source = root / layout.TYPES / name
        shipped = not source.is_dir() and name in folders.installed_types()
        source = folders.installed_types()[name] if shipped else source
        card = loaded.whole.card
        # The version counts the know-how too, so like the know-how it is read as it stands.
        if (live := read(source / "type.md", "", [])) and (version := live.at("version").text):
            card = card.model_copy(update={"version": version})
        loaded.whole = replace(loaded.whole, card=card, source=source, shipped=shipped)
    return loaded


def _copy(folder: Path, files: Mapping[str, bytes]) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        _write(folder / name, content)
    for parent in (folder, *folder.parents[:2]):
        flush_folder(parent)


def _write(file: Path, content: bytes) -> None:
    draft = file.with_name(".writing")
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    flush_folder(file.parent)


def flush_folder(folder: Path) -> None:
    # Windows cannot open a folder, and NTFS journals the rename itself.
    with suppress(PermissionError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _prune(store: Path, staged: str) -> None:
    manifests = sorted(store.glob("*.json"), key=lambda each: each.stat().st_mtime_ns, reverse=True)
    needed = {staged, _current(store) if (store / "current").exists() else staged}
    used = set()
    for index, manifest in enumerate(manifests):
        if index > KEPT and manifest.stem not in needed:
            manifest.unlink()
        elif digests.digest(content := manifest.read_bytes()) == manifest.stem:
            used |= {_type_copy(store, *each).parent for each in json.loads(content)["types"].items()}
    for folder in set(store.glob("types/*")) - used:
        # On Windows a driver may still hold a file open; the next staging tries again.
        shutil.rmtree(folder, ignore_errors=True)


def _altered(why: str) -> Refused:
    return Refused(
        "unavailable",
        f"The applied policy cannot be trusted: {why}.",
        hint="Restore .hwmcp/policy from a backup, or have an operator run `hwmcp apply --offline`.",
    )


def _not_stored(error: OSError) -> Refused:
    return Refused(
        "unavailable",
        f"The policy could not be stored: {error}.",
        hint="Check the free space and the permissions of .hwmcp/. The policy in force is unchanged.",
    )
