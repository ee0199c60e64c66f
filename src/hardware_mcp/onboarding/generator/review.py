"""An engineer's way through a draft: each open question, write and limit, beside its source.

What is shown comes from the type's files as they stand, so it includes what was changed by hand.
"""

import ast
import hashlib
import io
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hardware_mcp import catalog
from hardware_mcp.catalog.yaml_writer import editor
from hardware_mcp.model.clock import Clock
from hardware_mcp.model.errors import Json, Refused, invalid, quoted, suggest
from hardware_mcp.model.policy import HardwareType
from hardware_mcp.onboarding import cases
from hardware_mcp.onboarding.generator import provenance
from hardware_mcp.onboarding.generator.draft import Edit, Origin
from hardware_mcp.onboarding.generator.draft_limits import answered_limit, is_open
from hardware_mcp.onboarding.generator.names import one_line
from hardware_mcp.onboarding.generator.provenance import HALT, Decision
from hardware_mcp.onboarding.generator.standard_cases import MARK, standard_cases

SECTIONS = ("questions", "writes", "limits")
"""In this order, since an answer can change a write, and a write that is removed needs no limit."""
_DOCUMENTS = {name: f"{name}.yaml" for name in ("protocol", "capabilities", "safety")} | {
    "cases": cases.SOURCE
}


@dataclass(frozen=True)
class Item:
    section: str
    key: str
    now: Any
    """The question, the command or the limit."""
    source: Origin | None
    choices: list[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.now, sort_keys=True).encode()).hexdigest()[:16]


def draft_folder(name: str, lab: Path | None) -> Path:
    kind = catalog.load_type(name, lab)
    if kind.card.verified != "draft" or kind.shipped:
        hint = "To go through it again, set `verified: draft` in the type.md of your own copy."
        raise invalid(f"{kind.name} is no draft of this lab.", hint)
    cases.load(kind.source)
    return kind.source


class Review:
    """Nothing reaches the folder before `save`."""

    def __init__(self, folder: Path, reviewer: str) -> None:
        self._folder, self._reviewer = folder, reviewer
        self._yaml = editor()
        self._record = provenance.load(folder)
        self._files = {
            name: self._yaml.load((folder / file).read_text(encoding="utf-8-sig")) or {}
            for name, file in _DOCUMENTS.items()
            if (folder / file).exists()
        }
        self._before = _plain(self._files)
        self._driver = self._files["protocol"]["driver"]
        self._code = _Code(
            (folder / "driver.py").read_text(encoding="utf-8-sig") if self._driver == "python" else ""
        )

    def pending(self) -> list[Item]:
        decided = self._record.decisions
        return [
            item
            for section in SECTIONS
            for item in self._items(section)
            if not ((known := decided.get(section, {}).get(item.key)) and known.seen == item.digest)
        ]

    def answer(self, section: str, key: str, answer: Any) -> None:
        items = {item.key: item for item in self._items(section, key)}
        earlier = self._record.decisions.get(section, {}).get(key)
        if key not in items:
            if earlier or (section == "limits" and key in self._record.limits):
                return  # Its write has been removed.
            known = [item.key for item in self._items(section)]
            raise Refused("not_found", f"{quoted(key)} is not among the {section}.", hint=suggest(key, known))
        if section == "questions":
            answer = self._question(
                items[key], one_line(json.dumps(answer) if answer is False else str(answer)), earlier
            )
        elif section == "writes":
            answer = self._write(key, answer)
        else:
            self._limit(key, answer)
        now = next(self._items(section, key), items[key])
        decision = Decision(answer=answer, seen=now.digest, by=self._reviewer, at=Clock().stamp())
        if not earlier or (earlier.answer, earlier.seen) != (answer, now.digest):
            self._record.decisions.setdefault(section, {})[key] = decision

    def save(self) -> None:
        """All answers, if the type then passes `check`, or none."""
        with TemporaryDirectory(prefix=".review-", dir=self._folder.parent) as scratch:
            skipped = shutil.ignore_patterns("references", ".*")
            copy = shutil.copytree(self._folder, Path(scratch, self._folder.name), ignore=skipped)
            for folder in (copy, self._folder):
                (folder / "references").mkdir(exist_ok=True)
            self._write_changes(copy)
            self._renew_cases(catalog.load_type(copy))
            for name in self._write_changes(copy):
                (copy / name).replace(self._folder / name)

    def _write_changes(self, folder: Path) -> list[str]:
        """Gives the files. The decisions come last: after a crash in between, the review asks again."""
        changed = {}
        for name, data in self._files.items():
            if _plain(data) != self._before[name]:
                self._yaml.dump(data, stream := io.BytesIO())
                changed[_DOCUMENTS[name]] = stream.getvalue()
        if code := self._code.text():
            changed["driver.py"] = code.encode()
        changed[provenance.FILE] = self._record.encode()
        for name, content in changed.items():
            (folder / name).write_bytes(content)
        return list(changed)

    def _items(self, section: str, only: str | None = None) -> Iterator[Item]:
        record = self._record
        if section == "questions":
            for key, each in record.questions.items():
                if only in (None, key):
                    yield Item(section, key, each.text, each.origin, list(each.choices))
        elif section == "writes":
            for key in (*self._settable(only), *self._declared("actions", only), HALT):
                if only in (None, key) and (command := self._command(key)):
                    yield Item(section, key, command, record.writes.get(key), ["accept", "remove"])
        else:
            limits = self._part("safety", "hard_limits")
            for key, spec in self._specs(only).items():
                if only in (None, key) and key in limits:
                    shown = _plain(limits[key]) | ({"unit": spec["unit"]} if spec.get("unit") else {})
                    choices = [] if is_open(shown.get("unlimited")) else ["accept"]
                    yield Item(section, key, shown, record.limits.get(key), choices)

    def _part(self, *path: str | int) -> Any:
        data: Any = self._files
        for step in path:
            try:
                data = data[step]
            except (LookupError, TypeError):
                return {}
        return {} if data is None else data

    def _declared(self, section: str, only: str | None) -> Json:
        """The properties or the actions: all, or the one to which the key `only` belongs."""
        declared = self._part("capabilities", section)
        if only is None:
            return dict(declared)
        name = only.partition(".")[0]
        return {name: declared[name]} if name in declared else {}

    def _settable(self, only: str | None) -> Json:
        properties = self._declared("properties", only)
        return {name: spec for name, spec in properties.items() if spec["access"] == "get_set"}

    def _specs(self, only: str | None) -> Json:
        return self._settable(only) | {
            f"{action}.{name}": spec
            for action in self._declared("actions", only)
            for name, spec in self._part("capabilities", "actions", action, "parameters").items()
        }

    def _place(self, key: str) -> tuple[tuple[str, ...], str]:
        """A write's keys in the driver's section, and its method in a driver.py."""
        if key == HALT:
            return ("halt",), "halt"
        is_action = key in self._part("capabilities", "actions")
        return (("actions", key), f"do_{key}") if is_action else (("set", key), f"set_{key}")

    def _command(self, key: str) -> Any:
        keys, method = self._place(key)
        if lines := self._code.method(method):
            return one_line(" ".join(lines), 4000)
        found = _plain(self._part("protocol", self._driver, *keys))
        return found or (None if key == HALT else f"What the driver {self._driver} does for it.")

    def _question(self, item: Item, answer: str, earlier: Decision | None) -> str:
        choices = self._record.questions[item.key].choices
        chosen = next((each for each in choices if each.casefold() == answer.casefold()), None)
        if not answer or (choices and chosen is None):
            hint = suggest(answer, choices) if choices else "Answer in a few words."
            raise invalid(f"{quoted(answer)} does not answer the question {item.key}.", hint)
        if chosen and earlier and earlier.answer != chosen:
            message = f"The question {item.key} has been answered with {quoted(earlier.answer)}."
            raise invalid(message, "Change the files by hand, or generate the type again.")
        for edit in choices[chosen] if chosen and not earlier else ():
            self._edit(edit)
        return chosen or answer

    def _edit(self, edit: Edit) -> None:
        *above, last = edit.path
        if len(above) == 2 and above[0] == "protocol":
            self._files["protocol"].setdefault(above[1], {})
        if isinstance(parent := self._part(*above), dict) and parent.get(last) == edit.was:
            parent[last] = edit.value

    def _write(self, key: str, answer: Any) -> str:
        if (word := str(answer).strip().lower()) not in ("accept", "remove"):
            raise invalid(f"{quoted(answer)} does not answer the write {key}.", "Answer accept or remove.")
        if word == "remove":
            (*above, last), method = self._place(key)
            self._part("protocol", self._driver, *above).pop(last, None)
            self._code.remove(method)
            self._part("capabilities", "actions").pop(key, None)
            if key in self._settable(key):
                self._part("capabilities", "properties", key)["access"] = "get"
            limits = self._part("safety", "hard_limits")
            for each in [each for each in limits if each.partition(".")[0] == key]:
                del limits[each]
        return word

    def _limit(self, key: str, answer: Any) -> None:
        limits, spec = self._part("safety", "hard_limits"), self._specs(key)[key]
        limit = answered_limit(key, spec.get("unit"), _plain(limits[key]), answer)
        if limit != limits[key]:
            limits[key] = limit
        default = spec.get("default")
        low, high = limits[key].get("min", default), limits[key].get("max", default)
        if isinstance(default, int | float) and not low <= default <= high:
            del spec["default"]

    def _renew_cases(self, kind: HardwareType) -> None:
        listed = self._part("cases", "cases")
        if any(each.get(MARK) for each in listed):
            renewed = standard_cases(kind)
            self._files["cases"]["cases"] = [*renewed, *(each for each in listed if not each.get(MARK))]


class _Code:
    """A driver.py. Its lines keep their numbers when a method is removed, so it is parsed once."""

    def __init__(self, text: str) -> None:
        self._lines = dict(enumerate(text.split("\n"), 1))

    def text(self) -> str:
        return "\n".join(self._lines.values())

    def method(self, name: str) -> list[str]:
        """Its lines. Of two with one name, the last is the driver's."""
        found = self._methods.get(name)
        return [self._lines[number] for number in found[-1]] if found else []

    def remove(self, name: str) -> None:
        if found := self._methods.get(name):
            numbers = found.pop()
            blank_before = not self._lines.get(numbers.start - 1, "removed").strip()
            for number in range(numbers.start - blank_before, numbers.stop):
                del self._lines[number]

    @cached_property
    def _methods(self) -> dict[str, list[range]]:
        methods: dict[str, list[range]] = {}
        for owner in ast.parse(self.text()).body:
            for node in owner.body if isinstance(owner, ast.ClassDef) else ():
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    first = min(each.lineno for each in (node, *node.decorator_list))
                    methods.setdefault(node.name, []).append(range(first, (node.end_lineno or first) + 1))
        return methods


def _plain(data: Any) -> Any:
    return json.loads(json.dumps(data, default=str))
