"""Finds the commands in `cli/commands`. Only the modules of the command that was typed are imported."""

import os
import re
from functools import cache
from importlib import import_module

from hardware_mcp.cli import commands
from hardware_mcp.cli.command import REGISTERED, Command

# Reading every module's text takes under a millisecond. Importing them all would slow down each stop.
_DECLARATION = re.compile(rb"""\n@command\(\s*["']([\w-]+)""")
# The order of `hwmcp --help`. Modules that are not named here follow these.
_FIRST_IN_HELP = """
    demo folder daemon doctor backup mcp connect queries actions stop leases operator_actions
    instructions evidence inventory labware teach screen runs plans ask results tokens benches artifacts types
    scan experience timeline analysis
"""


@cache
def modules_by_word() -> dict[str, list[str]]:
    """The first word of each command, with the modules that declare a command of that word."""
    files = {
        entry.name.removesuffix(".py"): entry.path
        for folder in commands.__path__
        for entry in os.scandir(folder)
        if entry.name.endswith(".py") and not entry.name.startswith(".")
    }
    first = [module for module in _FIRST_IN_HELP.split() if module in files]
    found: dict[str, list[str]] = {}
    for module in dict.fromkeys([*first, *sorted(files)]):
        with open(files[module], "rb") as source:  # noqa: PTH123
            for word in _DECLARATION.findall(source.read()):
                found.setdefault(word.decode(), []).append(module)
    return found


def load(word: str) -> dict[str, Command]:
    """The commands that begin with this word, by their whole names."""
    for module in modules_by_word().get(word, ()):
        import_module(f"{commands.__name__}.{module}")
    return {name: each for name, each in REGISTERED.items() if name.partition(" ")[0] == word}
