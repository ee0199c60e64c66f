"""Reading somebody else's type, from a folder or a git repository, without running anything in it."""

import io
import os
import re
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from hardware_mcp.catalog.folders import ignored
from hardware_mcp.model.errors import Refused, invalid, quoted

MAX_FILES = 2000
MAX_BYTES = 64 * 1024 * 1024
GIT_LIMIT_S = 120
_URL = re.compile(r"((https|ssh)://\w|file://|\w[\w.-]*@\w[\w.-]*:)\S*")
_UNPORTABLE = re.compile(r'[\x00-\x1f<>:"\\|?*]')


def read(source: str) -> dict[str, bytes]:
    """Its files by relative path. Hidden ones are left out."""
    try:
        if _URL.fullmatch(source):
            return _from_git(source)
        if Path(source).is_dir():
            return _from_folder(Path(source))
    except OSError as error:
        raise Refused("unavailable", f"The type cannot be read: {error}.", hint="Check the source.") from None
    raise Refused(
        "not_found",
        f"{quoted(source)} is neither a folder nor a git URL.",
        hint="A URL starts with https://, ssh://, file:// or user@host:.",
    )


class _Tally:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._bytes = 0

    def admit(self, name: str, size: int, ordinary: bool) -> None:
        if not ordinary:
            message = f"{quoted(name)} is a link, a submodule or a special file."
            raise invalid(message, "Put the file itself in its place.")
        if _UNPORTABLE.search(name) or "" in name.split("/") or name.casefold() in self._names:
            message = f"The name {quoted(name)} would not be safe on every system."
            raise invalid(message, "Rename the file.")
        self._names.add(name.casefold())
        self._bytes += size
        if len(self._names) > MAX_FILES or self._bytes > MAX_BYTES:
            message = f"A type may bring at most {MAX_FILES} files and folders, and {MAX_BYTES >> 20} MiB."
            raise Refused("limit_exceeded", message, hint="Copy large manuals into references/ afterwards.")


def _from_folder(root: Path) -> dict[str, bytes]:
    if not (root / "type.md").exists():
        return {}
    tally = _Tally()

    def walk(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if not ignored(path.name):
                info = path.lstat()
                # A Windows junction is no symbolic link, but resolves elsewhere all the same.
                ordinary = path.resolve().parent == folder.resolve() and not stat.S_ISLNK(info.st_mode)
                is_folder = stat.S_ISDIR(info.st_mode)
                name = path.relative_to(root).as_posix()
                tally.admit(name, info.st_size, ordinary and (is_folder or stat.S_ISREG(info.st_mode)))
                yield from walk(path) if is_folder else [path]

    return {path.relative_to(root).as_posix(): path.read_bytes() for path in list(walk(root))}


def _from_git(url: str) -> dict[str, bytes]:
    """Nothing is checked out, so no hook, filter or submodule comes into play."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as clone:
        _git(clone, "clone", "--quiet", "--bare", "--depth=1", "--template=", "--", url, ".")
        tally, blobs = _Tally(), {}
        for entry in filter(None, _git(clone, "ls-tree", "-r", "-l", "-z", "HEAD").split(b"\0")):
            details, _, name = entry.decode(errors="replace").partition("\t")
            mode, _, blob, size = details.split()
            if not any(map(ignored, name.split("/"))):
                tally.admit(name, int(size) if size.isdigit() else 0, mode.startswith("100"))
                blobs[name] = blob
        wanted = "".join(f"{blob}\n" for blob in blobs.values()).encode()
        stream = io.BytesIO(_git(clone, "cat-file", "--batch", stdin=wanted))
    return {name: stream.read(int(stream.readline().split()[2]) + 1)[:-1] for name in blobs}


def _git(folder: str, *arguments: str, stdin: bytes = b"") -> bytes:
    env = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_WORK_TREE")}
    env |= {"GIT_ALLOW_PROTOCOL": "https:ssh:file", "GIT_TERMINAL_PROMPT": "0"}
    hint = "Clone it yourself, and add the folder."
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-C", folder, *arguments]
    try:
        done = subprocess.run(command, env=env, input=stdin, capture_output=True, timeout=GIT_LIMIT_S)
    except FileNotFoundError:
        raise Refused("unavailable", "git is not installed.", hint="Install it, or add a folder.") from None
    except subprocess.TimeoutExpired:
        raise Refused("unavailable", f"git did not finish within {GIT_LIMIT_S} s.", hint=hint) from None
    if done.returncode:
        problem = done.stderr.decode(errors="replace").strip()
        raise Refused("unavailable", f"git failed: {quoted(problem, 300)}", hint=hint)
    return done.stdout
