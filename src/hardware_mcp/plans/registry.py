"""The plan steps and analyses that installed packages register. Each is imported when it is first needed."""

import ctypes
import inspect
import logging
import re
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple, TypeVar, cast

from pydantic import BaseModel

from hardware_mcp.analysis.method import AnalysisMethod
from hardware_mcp.model.errors import Refused, quoted, suggest
from hardware_mcp.plans.analyze import Analyze
from hardware_mcp.plans.assay import Assay
from hardware_mcp.plans.design import PlanKeys
from hardware_mcp.plans.language import Heading
from hardware_mcp.plans.report import AlreadyReported, StopCompiling
from hardware_mcp.plans.step import Operation, PlanStep

T = TypeVar("T")
_log = logging.getLogger(__name__)
TIME_LIMIT_S = 60.0
"""For one call of another package's `compile` or `analyze`."""
_MEND = "If a package is the cause, an operator mends or uninstalls it, and restarts the daemon."


@contextmanager
def plugin_code(what: str) -> Iterator[None]:
    """Whatever goes wrong in there is a refusal that names it, so that nothing else is affected."""
    try:
        yield
    except (Refused, AlreadyReported, StopCompiling):
        raise
    except (Exception, SystemExit) as error:
        _log.warning("%s failed", what, exc_info=True)
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise Refused("unavailable", f"{what} failed. {cause}", hint=_MEND) from None


class Overdue(BaseException):
    """It is no Exception, so that a plugin's own `except Exception` lets it pass."""


def within_time_limit(work: Callable[[], T]) -> T:
    """Ends an endless loop with Overdue. Python cannot interrupt a call that blocks outside it."""
    target = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Overdue)
    timer = threading.Timer(TIME_LIMIT_S, ctypes.pythonapi.PyThreadState_SetAsyncExc, target)
    timer.start()
    try:
        return work()
    finally:
        timer.cancel()
        timer.join()


def overdue(what: str) -> Refused:
    return Refused("unavailable", f"{what} did not end within {TIME_LIMIT_S:g} s.", hint=_MEND)


class _Claim(NamedTuple):
    entry: EntryPoint
    package: str
    """Kept, since an entry point parses its package's metadata whenever it is asked."""

    @property
    def is_shipped(self) -> bool:
        return self.package == "hardware-mcp"


class Registry:
    """One group of entry points. Importing takes time, so the daemon asks it in a thread."""

    def __init__(self, group: str, noun: str, bases: tuple[type, ...]) -> None:
        self._group, self._noun, self._bases = group, noun, bases
        self._loaded: dict[str, type | Refused] = {}

    @cached_property
    def _claims(self) -> dict[str, list[_Claim]]:
        """By name, every package that registers it. Ours comes first."""
        claims: dict[str, list[_Claim]] = {}
        entries = entry_points(group=self._group)
        found = (_Claim(each, each.dist.name if each.dist else each.module) for each in entries)
        for each in sorted(found, key=lambda each: (not each.is_shipped, each.entry.name)):
            claims.setdefault(each.entry.name, []).append(each)
        return claims

    def is_shipped(self, name: str) -> bool:
        return self._claims[name][0].is_shipped

    def title(self, name: str) -> str:
        return f"The {self._noun} {name} of the package {self._claims[name][0].package}"

    def find(self, name: str, base: Callable[..., T]) -> type[T] | None:
        """None if there is none, or if it is broken."""
        found = self._load(name)
        is_right = isinstance(found, type) and issubclass(found, cast(type, base))
        return cast(type[T], found) if is_right else None

    def require(self, name: str, base: Callable[..., T], written: object = None) -> type[T]:
        """`written` is the name as it was typed."""
        if found := self.find(name, base):
            return found
        if isinstance(broken := self._load(name), Refused):
            raise Refused(broken.code, broken.message, hint=broken.hint)
        message = f"There is no {self._noun} {quoted(name if written is None else written)}."
        unusable = set() if ANALYSES.all(AnalysisMethod) else {"analyze"}
        raise Refused("not_found", message, hint=suggest(name, self.all(base).keys() - unusable))

    def all(self, base: Callable[..., T], among: Container[str] | None = None) -> dict[str, type[T]]:
        """With `among`, no other package is imported than for those names."""
        names = (name for name in self._claims if among is None or name in among or self.is_shipped(name))
        return {name: found for name in names if (found := self.find(name, base))}

    def problems(self) -> list[str]:
        """Of every plugin that is not used."""
        broken = [each.message for each in map(self._load, self._claims) if isinstance(each, Refused)]
        return broken + list(filter(None, map(self.shadowed, self._claims)))

    def shadowed(self, name: str) -> str | None:
        """A name that ships with Hardware MCP keeps its meaning."""
        others = self._claims[name][1:] if self.is_shipped(name) else []
        whose = ", ".join(each.package for each in others)
        return f"The {self._noun} {name} of {whose} is ignored: Hardware MCP has its own." if others else None

    def _load(self, name: str) -> type | Refused | None:
        if name in self._claims and name not in self._loaded:
            try:
                with plugin_code(self.title(name)):
                    self._loaded[name] = self._import(name)
            except Refused as refusal:
                self._loaded[name] = refusal
        return self._loaded.get(name)

    def _import(self, name: str) -> type:
        claims = self._claims[name]
        if self.is_shipped(name):
            return cast(type, claims[0].entry.load())
        if len(claims) > 1:
            packages = " and ".join(sorted(each.package for each in claims))
            message = f"The packages {packages} both have the {self._noun} {name}."
            raise Refused("unavailable", message, hint=_MEND)
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ValueError("its name must be of small letters, digits and _")
        found = claims[0].entry.load()
        if not (isinstance(found, type) and issubclass(found, self._bases)):
            raise TypeError(f"it must be a subclass of {' or '.join(each.__name__ for each in self._bases)}")
        if inspect.isabstract(found):
            raise TypeError(f"it lacks {', '.join(sorted(found.__abstractmethods__))}")  # type: ignore[attr-defined]
        method = getattr(found, "compile", getattr(found, "analyze", None))
        if inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method):
            raise TypeError(f"its {method.__name__} must be a plain method, with no async or yield")
        if issubclass(found, Operation) and not (isinstance(found.classes, tuple) and found.classes):
            raise TypeError("its classes must be a tuple of device classes")
        if issubclass(found, BaseModel):
            if "properties" not in found.model_json_schema():
                raise TypeError("it cannot have itself among its keys")
            if taken := sorted(found.model_fields.keys() & self._taken_keys(found)):
                raise TypeError(f"the key {taken[0]} is taken")
        return found

    def _taken_keys(self, model: type[BaseModel]) -> set[str]:
        if issubclass(model, PlanKeys):
            shipped = filter(self.is_shipped, self._claims)
            return {*Heading.model_fields, "operation_sequence", "cleanup", "campaign", *shipped}
        return {"step", *Analyze.model_fields} if issubclass(model, AnalysisMethod) else {"step"}


STEPS = Registry("hardware_mcp.operations", "step", (PlanStep, PlanKeys))
ANALYSES = Registry("hardware_mcp.analyses", "analysis", (AnalysisMethod, Assay))


def assay_of(operation: str) -> Assay | None:
    step = STEPS.find(operation, PlanStep)
    found = ANALYSES.find(step.assay, Assay) if step and step.assay else None
    return found() if found else None


def assay_for(operations: Iterable[str]) -> Assay:
    """That of the first of these steps that has one. Any other run gets the first that ships."""
    found = next(filter(None, map(assay_of, dict.fromkeys(operations))), None)
    return found or next(iter(ANALYSES.all(Assay, among=()).values()))()
