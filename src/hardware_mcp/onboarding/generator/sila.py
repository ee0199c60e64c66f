"""SiLA 2 feature definitions, from a file or from a server."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element

from hardware_mcp.model.errors import Json, invalid, quoted, suggest
from hardware_mcp.onboarding.generator.draft import Action, Draft, Origin, Property, Value
from hardware_mcp.onboarding.generator.names import free_name, unit_of
from hardware_mcp.onboarding.generator.xml_reader import text_of

_BASIC = {"String": "string", "Integer": "integer", "Real": "number", "Boolean": "boolean"}
_READ_AS_TEXT = ("Date", "Time", "Timestamp")
_BOUNDS = ("MinimalInclusive", "MinimalExclusive", "MaximalInclusive", "MaximalExclusive")
# The driver locks and cancels by itself, and a password must not become an argument, which is logged.
_PLUMBING = ("SiLAService", "LockController", "CancelController", "AuthenticationService")
_MAX_DEPTH, _MAX_LEAVES = 8, 64
Leaf = tuple[tuple[str, ...], Value | str]
"""A place in a structure, and its value or the kind of type that the driver cannot carry."""


def read(features: Sequence[Element], source: str, parts: Sequence[str]) -> Draft:
    draft, names = Draft("sila2", source), [text_of(each, "Identifier") for each in features]
    for part in set(parts) - set(names):
        raise invalid(f"{source} has no feature {quoted(part)}.", suggest(part, names))
    for feature, name in zip(features, names, strict=True):
        known = [feature.get("Originator"), feature.get("Category", "none"), name]
        owner = name
        if names.count(name) > 1:
            owner = "/".join([*map(str, known), "v" + feature.get("FeatureVersion", "1").split(".")[0]])
        if name == "CancelController":
            for command in feature.iterfind("Command[Identifier='CancelAll']"):
                draft.halt = Action({"command": f"{owner}/CancelAll"}, _origin(owner, command))
        elif name not in _PLUMBING and (not parts or name in parts):
            draft.notes.append(Origin(where=name, quote=text_of(feature, "Description")))
            _Feature(feature, owner, draft).read()
    return draft


class _Feature:
    def __init__(self, feature: Element, owner: str, draft: Draft) -> None:
        self._feature, self._owner, self._draft = feature, owner, draft
        self._name = text_of(feature, "Identifier")
        self._defined = {text_of(each, "Identifier"): each for each in feature.iterfind("DataTypeDefinition")}
        self._simple: dict[str, Property] = {}

    def read(self) -> None:
        for each in self._feature.iterfind("Property"):
            self._property(each)
        for each in self._feature.iterfind("Command"):
            self._command(each)

    def _property(self, element: Element) -> None:
        draft, origin = self._draft, _origin(self._owner, element)
        for path, value in self._leaves(element, origin.where):
            if isinstance(value, str) and value not in _READ_AS_TEXT:
                draft.left_out.append(f"{'.'.join([origin.where, *path[1:]])} ({value}).")
                continue
            get = {"property": origin.where} | ({"field": ".".join(path[1:])} if path[1:] else {})
            short = " ".join(dict.fromkeys((path[0], path[-1])))
            found = Property(Value("string") if isinstance(value, str) else value, origin, get)
            draft.properties[draft.free_name(short, f"{self._name} {short}")] = found
            if len(path) == 1 and isinstance(value, Value):
                self._simple[path[0]] = found

    def _command(self, element: Element) -> None:
        draft, origin, name = self._draft, _origin(self._owner, element), text_of(element, "Identifier")
        leaves = [leaf for p in element.iterfind("Parameter") for leaf in self._leaves(p, origin.where)]
        values = {path: value for path, value in leaves if isinstance(value, Value)}
        if odd := [value for _, value in leaves if isinstance(value, str)]:
            draft.left_out.append(f"{origin.where} (takes {odd[0]}).")
            return
        observable = text_of(element, "Observable") == "Yes"
        # An observable command may need longer than a setting is given, so it stays an action.
        is_setter = name.startswith("Set") and len(values) == 1 and not observable
        target = self._simple.get(name[3:]) if is_setter else None
        new = next(iter(values.values()), None)
        if target and new and (new.type, new.unit) == (target.value.type, target.value.unit):
            for end in ("min", "max"):
                if getattr(new, end) is None and (bound := getattr(target.value, end)) is not None:
                    new.bound(end, bound)
                    new.origin = _joined(new.origin, target.value.origin)
            # The property may report more than can be set.
            target.value = replace(new, enum=None, allowed=new.enum, description=target.value.description)
            target.set, target.set_origin = _call(origin.where, {next(iter(values)): "value"}), origin
            return
        names: dict[tuple[str, ...], str] = {}
        for path in values:
            names[path] = free_name(names.values(), path[-1], " ".join(path))
        parameters = {names[path]: value for path, value in values.items()}
        action = Action(
            _call(origin.where, names), origin, text_of(element, "Description"), parameters, observable
        )
        draft.actions[draft.free_name(name, f"{self._name} {name}")] = action

    def _leaves(self, element: Element, where: str) -> list[Leaf]:
        path = (text_of(element, "Identifier"),)
        found = list(islice(self._unfold(element, element, where, path, [], 1), _MAX_LEAVES + 1))
        return [(path, "a structure that is too large")] if len(found) > _MAX_LEAVES else found

    def _unfold(
        self,
        owner: Element,
        typed: Element,
        where: str,
        path: tuple[str, ...],
        rules: list[Element],
        depth: int,
    ) -> Iterator[Leaf]:
        kind = typed.find("DataType/*")
        if kind is None or depth > _MAX_DEPTH:
            yield path, "a type that is missing or nested too deeply"
        elif kind.tag == "Constrained":
            yield from self._unfold(
                owner, kind, where, path, [*rules, *kind.iterfind("Constraints/*")], depth + 1
            )
        elif kind.tag == "DataTypeIdentifier":
            defined = self._defined.get(text_of(kind, "."), Element("none"))
            yield from self._unfold(owner, defined, where, path, rules, depth + 1)
        elif kind.tag == "Structure":
            for each in kind.iterfind("Element"):
                yield from self._unfold(
                    each, each, where, (*path, text_of(each, "Identifier")), [], depth + 1
                )
        elif kind.tag == "Basic" and text_of(kind, ".") in _BASIC:
            value = Value(_BASIC[text_of(kind, ".")], description=text_of(owner, "Description"))
            yield path, _constrained(value, rules, f"{where}, {'.'.join(path)}")
        else:
            yield path, text_of(kind, ".") or kind.tag


def _constrained(value: Value, rules: list[Element], where: str) -> Value:
    quotes = []
    for rule in rules:
        try:
            if rule.tag in _BOUNDS and value.numeric and math.isfinite(number := float(text_of(rule, "."))):
                value.bound(rule.tag[:3].lower(), number, exclusive="Exclusive" in rule.tag)
                quotes.append(f"<{rule.tag}>{text_of(rule, '.')}</{rule.tag}>")
            elif rule.tag == "Set":
                convert: Any = {"integer": int, "number": float}.get(value.type, str)
                value.enum = [convert(text_of(each, ".")) for each in rule]
                quotes.append(f"Set: {', '.join(map(str, value.enum))}")
            elif rule.tag in ("Length", "MaximalLength"):
                value.max_length = int(text_of(rule, "."))
            elif rule.tag == "Unit":
                value.unit = unit_of(text_of(rule, "Label"))
        except ValueError:
            message = f"The {rule.tag} of {where} is no number."
            raise invalid(message, "Correct the feature definition.") from None
    value.origin = Origin(where=where, quote=" ".join(quotes) or value.description)
    return value


def _joined(first: Origin | None, second: Origin | None) -> Origin | None:
    if not (first and second) or second.quote in first.quote:
        return first
    return Origin(where=f"{first.where} and {second.where}", quote=f"{first.quote} {second.quote}")


def _call(command: str, names: dict[tuple[str, ...], str]) -> Json:
    parameters: Json = {}
    for path, name in names.items():
        place = parameters
        for step in path[:-1]:
            place = place.setdefault(step, {})
        place[path[-1]] = f"args.{name}"
    return {"command": command} | ({"parameters": parameters} if parameters else {})


def _origin(owner: str, element: Element) -> Origin:
    return Origin(where=f"{owner}/{text_of(element, 'Identifier')}", quote=text_of(element, "Description"))
