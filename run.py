#!/usr/bin/env python3
"""Installs this checkout into .venv, and runs the demo, the tests, the linters or the generator there.

python run.py demo [options of `hwmcp demo`]
python run.py test [--all] [files, or options of pytest]
python run.py lint
python run.py docs      rewrites docs/reference/, schemas/ and the SDK's result types from the code
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": ("all", [["hwmcp", "demo"]]),
    "test": (
        "all,dev",
        [["pytest", "--quick", "--numprocesses=auto", "--dist=loadfile", "--no-loadscope-reorder"]],
    ),
    "docs": ("all,dev", [["python", "-m", "scripts.reference"]]),
    "lint": (
        "all,dev",
        [
            ["ruff", "check"],
            ["ruff", "format", "--check"],
            ["mypy"],
            ["mypy", "--platform=win32", "--cache-dir=.mypy_cache/win32"],
            ["lint-imports"],
        ],
    ),
}


def install(extras):
    """Once for each state of pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    done = VENV / f"installed-{extras}-{digest}"
    if not done.exists():
        print(f"Installing into {VENV}. The first time, this takes a few minutes.", file=sys.stderr)
        if not PROGRAMS.exists():
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        if subprocess.call([*pip, "--editable", f".[{extras}]"], cwd=ROOT, stdout=sys.stderr):
            sys.exit("The installation failed.")
        done.touch()


def main(task="", *options):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Hardware MCP needs Python 3.11 or newer.")
    if task not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[task]
    install(extras)
    environment = {**os.environ, "PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"}
    # The tests start hundreds of processes, each of which would compile the package again.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    folder = None if task == "demo" else ROOT
    codes = [
        subprocess.call([PROGRAMS / name, *rest, *options], cwd=folder, env=environment)
        for name, *rest in commands
    ]
    return next(filter(None, codes), 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
