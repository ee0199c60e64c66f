"""A class of a Python SDK. Its file is parsed, and never imported or run."""

import ast
import re
from pathlib import Path

from hardware_mcp.model.errors import invalid, quoted, suggest
from hardware_mcp.model.schema import Scalar
from hardware_mcp.onboarding.generator import python_guards
from hardware_mcp.onboarding.generator.draft import Action, Draft, Origin, Property, Value
from hardware_mcp.onboarding.generator.names import free_name, snake, unit_in_name
from hardware_mcp.onboarding.generator.open_questions import STOP_NAMES

_KINDS = {"float": "number", "int": "integer", "bool": "boolean", "str": "string"}
# Only identifiers and quoted strings from the parsed file are ever put into this.
_DRIVER = '''"""Calls the vendor's class. It is opened with the `settings` of connection.yaml."""

from importlib import import_module

from hardware_mcp.driver import Instrument


def _result(returned):
    plain = returned is None or isinstance(returned, (bool, int, float, str))
    return {{"returned": returned if plain else str(returned)}}


class Generated(Instrument):
    def open(self):
        self.unit = import_module({module!r}).{name}({arguments})
'''


def read(content: bytes, path: Path, part: str | None) -> Draft:
    try:
        tree = ast.parse(content)
        return _Reader(tree, path, _lineage(tree, path.name, part)).read()
    except (SyntaxError, ValueError) as error:
        raise invalid(f"{path.name} is not valid Python: {error}.", "Give the SDK's source file.") from None
    except (RecursionError, MemoryError):
        raise invalid(f"{path.name} is nested too deeply.", "Give the file of one class.") from None


def _lineage(tree: ast.Module, file: str, part: str | None) -> list[ast.ClassDef]:
    """The class, and then its bases in this file."""
    classes = {each.name: each for each in tree.body if isinstance(each, ast.ClassDef)}
    bases = {ast.unparse(base) for each in classes.values() for base in each.bases}
    likely = [
        name
        for name, each in classes.items()
        if name not in bases
        and not name.startswith("_")
        and any(isinstance(node, ast.FunctionDef) and not node.name.startswith("_") for node in each.body)
    ]
    if part not in classes and (part or len(likely) != 1):
        problem = f"no class {quoted(part)}" if part else f"{len(likely)} classes with methods"
        raise invalid(f"{file} has {problem}.", f"Name one with --part. {suggest(part or '', classes)}")
    found = [classes.pop(part or likely[0])]
    for each in found:
        found += [classes.pop(name) for name in map(ast.unparse, each.bases) if name in classes]
    return found


class _Reader:
    def __init__(self, tree: ast.Module, path: Path, lineage: list[ast.ClassDef]) -> None:
        self._path, self._class = path, lineage[0]
        self._draft = Draft("python", f"{path.name}, class {lineage[0].name}", options={"worker": True})
        self._known = python_guards.constants(tree, lineage)
        self._methods: dict[str, ast.FunctionDef] = {}
        self._untyped: list[str] = []
        self._code: list[str] = []
        for each in reversed(lineage):
            for node in each.body:
                if isinstance(node, ast.FunctionDef):
                    self._methods[node.name + "=" * _marked(node, "setter")] = node
                elif isinstance(node, ast.AsyncFunctionDef) and not node.name.startswith("_"):
                    self._draft.left_out.append(f"{node.name} (async).")
        hidden = {ast.unparse(base) for each in lineage for base in each.bases} - {c.name for c in lineage}
        self._draft.left_out += [
            f"What it inherits from {name}." for name in sorted(hidden - {"object", "ABC"})
        ]

    def read(self) -> Draft:
        draft = self._draft
        methods = {
            name: each
            for name, each in self._methods.items()
            if not name.startswith("_") and not _marked(each, "staticmethod", "classmethod", "deleter")
        }
        # `open` and `close` may be a shutter's, and must then not be called unasked.
        opens, closes = methods.pop("connect", None), methods.pop("disconnect", None)
        reads = [name for name, each in methods.items() if _reads(each)]
        setters: dict[str, list[str]] = {}
        for name in methods:
            setters.setdefault(name if name.endswith("=") else snake(name), []).append(name)
        for name in reads:
            self._property(methods.pop(name), methods, setters)
        for method in methods.values():
            self._action(method)
        if stop := next(
            (m for n in STOP_NAMES for m in methods.values() if snake(m.name) == n and not _needs(m)), None
        ):
            draft.halt = Action({}, self._origin(stop))
            self._code.append(f"def halt(self):\n        self.unit.{stop.name}()")
        if closes and not _needs(closes):
            self._code.append(f"def close(self):\n        self.unit.{closes.name}()")
        draft.files["driver.py"] = (
            self._head(opens) + "".join(f"\n    {each}\n" for each in self._code)
        ).encode()
        if doc := ast.get_docstring(self._class):
            draft.notes.append(Origin(where=f"line {self._class.lineno}", quote=doc))
        draft.ask_about_reads("they are named like readings", reads)
        if self._untyped:
            draft.ask("types", f"These have no type, and were taken for numbers: {', '.join(self._untyped)}.")
        return draft

    def _head(self, opens: ast.FunctionDef | None) -> str:
        folder, names = self._path.resolve().parent, [self._path.stem] * (self._path.stem != "__init__")
        while (folder / "__init__.py").exists() and folder.name:
            folder, names = folder.parent, [folder.name, *names]
        module = ".".join(names)
        constructor = self._methods.get("__init__")
        # The settings go to whichever of the two takes any.
        late = bool(opens and _parameters(opens) and not (constructor and _parameters(constructor)))
        arguments = ["**self.setup.settings", ""]
        head = _DRIVER.format(module=module, name=self._class.name, arguments=arguments[late])
        head += f"        self.unit.{opens.name}({arguments[not late]})\n" if opens else ""
        self._draft.ask(
            "opening",
            f"driver.py imports {module}, which must be installed, and opens the unit when the daemon "
            "starts. It reads and halts from other threads. "
            "Does opening need more, or move anything? Do threads disturb the SDK?",
            self._origin(opens or constructor or self._class),
        )
        return head

    def _property(
        self, getter: ast.FunctionDef, methods: dict[str, ast.FunctionDef], setters: dict[str, list[str]]
    ) -> None:
        draft, attribute = self._draft, _marked(getter, "property")
        subject = snake(getter.name) if attribute else re.sub("^(get|read)_", "", snake(getter.name))
        name = draft.free_name(subject)
        keys = [
            k for each in (f"{getter.name}=", f"set_{subject}") for k in setters.get(each, ()) if k in methods
        ]
        key = min(keys, key=lambda k: methods[k].lineno, default="")
        setter = methods[key] if key and len(_parameters(methods[key])) == 1 else None
        typed = getter.returns or (_parameters(setter)[0][0].annotation if setter else None)
        if (value := self._value(typed, subject.startswith("is_") or None, name)) is None:
            draft.left_out.append(f"{getter.name} (gives no number, boolean or text).")
            return
        value.unit, value.description = unit_in_name(subject), ast.get_docstring(getter) or ""
        value.allowed, value.enum = value.enum, None
        draft.properties[name] = found = Property(value, self._origin(getter), {})
        self._code.append(
            f"def get_{name}(self):\n        return self.unit.{getter.name}{'' if attribute else '()'}"
        )
        if setter:
            del methods[key]
            argument = _parameters(setter)[0][0]
            value.unit = value.unit or unit_in_name(argument.arg)
            self._bound(setter, {argument.arg: value})
            found.set, found.set_origin = {}, self._origin(setter)
            call = " = value" if _marked(setter, "setter") else f"({_keyword(setter, argument)}value)"
            self._code.append(f"def set_{name}(self, ctx, value):\n        self.unit.{setter.name}{call}")

    def _action(self, method: ast.FunctionDef) -> None:
        draft, values, passed = self._draft, dict[str, Value](), []
        by_argument: dict[str, Value] = {}
        if _marked(method, "setter"):
            draft.left_out.append(f"Setting {method.name}.")
            return
        for argument, default in _parameters(method):
            literal = _literal(default)
            value = self._value(argument.annotation, literal, f"{method.name}.{argument.arg}")
            if (value is None and default is None) or (value is None and argument in method.args.posonlyargs):
                draft.left_out.append(f"{method.name} (its {argument.arg} is no number, boolean or text).")
                return
            if value is None or (default and literal is None and argument not in method.args.posonlyargs):
                draft.left_out.append(f"The argument {argument.arg} of {method.name}.")
                continue
            value.unit, value.default = unit_in_name(argument.arg), literal
            name = free_name(values, argument.arg)
            values[name] = by_argument[argument.arg] = value
            passed.append(f"{_keyword(method, argument)}args[{name!r}]")
        self._bound(method, by_argument)
        name = draft.free_name(method.name)
        draft.actions[name] = Action({}, self._origin(method), ast.get_docstring(method) or "", values)
        call = f"self.unit.{method.name}({', '.join(passed)})"
        self._code.append(
            f"def do_{name}(self, ctx{', **args' * bool(values)}):\n        return _result({call})"
        )

    def _value(self, annotation: ast.expr | None, example: Scalar | None, name: str) -> Value | None:
        if annotation is None:
            if not isinstance(example, bool | str):
                self._untyped.append(name)
                return Value("number")
            return Value(_KINDS[type(example).__name__])
        text = re.sub(
            r"^(?:typing\.)?Optional\[(.*)\]$|^None \| | \| None$", r"\1", ast.unparse(annotation).strip("'")
        )
        if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value).endswith("Literal"):
            options = [_literal(each) for each in getattr(annotation.slice, "elts", [annotation.slice])]
            listed = [each for each in options if each is not None]
            if len(kinds := {type(each).__name__ for each in listed}) == 1:
                return Value(_KINDS[kinds.pop()], enum=listed)
        text = "float" if set(text.split(" | ")) == {"int", "float"} else text
        return Value(_KINDS[text]) if text in _KINDS else None

    def _bound(self, method: ast.FunctionDef, values: dict[str, Value]) -> None:
        guards: dict[str, dict[ast.stmt, None]] = {name: {} for name in values}
        for (name, end, number, exclusive), guard in python_guards.bounds(method, self._known):
            if name in values and values[name].numeric:
                values[name].bound(end, number, exclusive=exclusive)
                guards[name][guard] = None
        for name, found in guards.items():
            if found:
                where = f"{self._path.name}, line {max(each.lineno for each in found)}"
                quotes = dict.fromkeys(text for each in found for text in self._quotes(each))
                values[name].origin = Origin(where=where, quote="; ".join(quotes))

    def _quotes(self, guard: ast.stmt) -> list[str]:
        """The check, and the value of each constant that it names."""
        text = ast.unparse(guard)
        names = re.findall(r"[\w.]+", text)
        return [text, *(f"{name} = {self._known[name]}" for name in names if name in self._known)]

    def _origin(self, node: ast.FunctionDef | ast.ClassDef) -> Origin:
        head = f"{node.name}({ast.unparse(node.args)})" if isinstance(node, ast.FunctionDef) else node.name
        return Origin(
            where=f"{self._path.name}, line {node.lineno}", quote=f"{head} {ast.get_docstring(node) or ''}"
        )


def _marked(method: ast.FunctionDef, *decorators: str) -> bool:
    return any(ast.unparse(each).rpartition(".")[2] in decorators for each in method.decorator_list)


def _reads(method: ast.FunctionDef) -> bool:
    named = snake(method.name).startswith(("get_", "read_", "is_")) and not _parameters(method)
    return named or _marked(method, "property")


def _parameters(method: ast.FunctionDef) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each with its default, and without `self`."""
    args, positional = method.args, [*method.args.posonlyargs, *method.args.args]
    defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults, *args.kw_defaults]
    return list(zip([*positional, *args.kwonlyargs], defaults, strict=True))[1:]


def _needs(method: ast.FunctionDef) -> bool:
    return any(default is None for _, default in _parameters(method))


def _keyword(method: ast.FunctionDef, argument: ast.arg) -> str:
    return "" if argument in method.args.posonlyargs else f"{argument.arg}="


def _literal(node: ast.expr | None) -> Scalar | None:
    try:
        value = ast.literal_eval(node) if node else None
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, bool | int | float | str) else None
