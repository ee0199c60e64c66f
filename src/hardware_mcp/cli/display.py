"""Output for people. All that is passed in stays text: never markup, never an escape code.

Importing this module is cheap; rich is imported by the first thing that is printed.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from hardware_mcp.model.errors import Json

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

# Control characters, and those that reverse the direction of what follows.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_STYLES = {
    **dict.fromkeys(["READY", "FINISHED", "succeeded", "accepted", "ok"], "green"),
    **dict.fromkeys(["EXECUTING", "running", "awaiting_approval", "cancelled", "note"], "yellow"),
    **dict.fromkeys(["FAILED", "STOPPED", "PAUSED", "OFFLINE", "failed", "refused", "unknown"], "red"),
    "problem": "red",
}


def plain(value: object) -> str:
    """A JSON value in words."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return ", ".join(f"{key}={_nested(each)}" for key, each in value.items() if each is not None)
    if isinstance(value, list | tuple):
        return ", ".join(map(_nested, value))
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], str(value).replace("\r\n", "\n"))


def _nested(value: object) -> str:
    return f"({plain(value)})" if isinstance(value, dict | list) else plain(value)


def one_line(value: object) -> str:
    """For text that must not pass for a further line of ours, such as an agent's reason."""
    return plain(value).replace("\n", "\\n")


def local_time(stamp: str | None) -> str:
    from datetime import datetime

    return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M:%S}" if stamp else ""


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 200
    return made


def _text(value: object, style: str = "") -> Text:
    from rich.text import Text

    words = plain(plain(value))  # The second pass covers a mapping's keys.
    return Text(words, style=style or _STYLES.get(words, ""))


def say(*parts: object, style: str = "", stderr: bool = False) -> None:
    """One line, never wrapped, so that it can be copied."""
    console(stderr=stderr).print(*(_text(part, style) for part in parts if plain(part)), soft_wrap=True)


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str = "",
    empty: str = "",
    stderr: bool = False,
) -> None:
    """Columns in which no row has anything are left out. With no rows, only `empty` is said."""
    from rich import box
    from rich.table import Table

    cells = [[_text(cell) for cell in row] for row in rows]
    if not cells:
        if empty:
            say(empty, stderr=stderr)
        return
    used = [index for index in range(len(columns)) if any(row[index].plain for row in cells)]
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(columns))
    for index in used:
        made.add_column(_text(columns[index]), overflow="fold")
    for row in cells:
        made.add_row(*(row[index] for index in used))
    if title:
        say("\n" + title, style="bold", stderr=stderr)
    console(stderr=stderr).print(made)


def fields(data: Mapping[str, object]) -> None:
    """Any result, as names and values."""
    for name, value in data.items():
        if value not in (None, [], {}, ""):
            say(f"{name}:", one_line(value))


def outline(data: Mapping[str, object], *, stderr: bool = False) -> None:
    """Nested data, indented. What is empty is left out."""
    if lines := list(_outlined(data, "")):
        say("\n".join(lines), stderr=stderr)


def _outlined(data: Mapping[str, object], indent: str) -> Iterator[str]:
    for name, value in data.items():
        if value in (None, [], {}, ""):
            continue
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            yield f"{indent}{name}:"
            for each in value:
                for index, line in enumerate(_outlined(each, indent + "    ")):
                    yield line if index else f"{indent}  - {line.lstrip()}"
        elif isinstance(value, dict) and any(isinstance(each, dict | list) for each in value.values()):
            yield f"{indent}{name}:"
            yield from _outlined(value, indent + "  ")
        else:
            yield f"{indent}{name}: " + plain(value).strip().replace("\n", f"\n{indent}    ")


def problem(answer: Json) -> None:
    """A refusal or a failure, on standard error."""
    error = answer["error"]
    say(f"{answer['status']} ({error['code']}):", error["message"], style="red", stderr=True)
    for each in answer.get("errors", ()):
        place = f"{each['file']}:{each['line']}:" if "file" in each else f"step {each['step'] or '-'}:"
        say(place, each["message"], stderr=True)
    if error.get("hint"):
        say(error["hint"], stderr=True)
    lessons(answer)


def lessons(record: Mapping[str, object]) -> None:
    outline({key: record.get(key) for key in ("experience", "experience_notice")}, stderr=True)


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float | None, str], None]]:
    """A bar on standard error while the block runs. Gives a function of the fraction done and a message."""
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    screen = console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task(one_line(label), total=None)

        def update(fraction: float | None, message: str) -> None:
            words = one_line(f"{label}: {message}" if message else label)
            bar.update(task, description=words, completed=fraction, total=None if fraction is None else 1)

        yield update
