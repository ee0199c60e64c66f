"""Where a driver.py and capabilities.yaml disagree. The file is parsed, and never run."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hardware_mcp.driver.pattern import Pattern
from hardware_mcp.model.capabilities import Parameter
from hardware_mcp.model.errors import suggest
from hardware_mcp.model.protocol import Mismatch, TypeFiles

FILE = "driver.py"
MAX_BYTES = 1024 * 1024
Method = ast.FunctionDef | ast.AsyncFunctionDef
_PROTOCOL = ("open", "read", "act", "halt", "close")
_PREFIXES = ("get_", "set_", "do_")
_BLOCKING = frozenset({"time.sleep", "input", "os.system", "subprocess.run", "subprocess.check_output"})


@dataclass(frozen=True)
class DriverClass:
    name: str
    methods: Mapping[str, Method]
    bases: frozenset[str]
    """Those that come from other files."""

    @property
    def has_empty_halt(self) -> bool:
        """Such as `pass`: it touches nothing, so it can neither send nor read."""
        halt = self.methods.get("halt")
        if halt is None or halt.decorator_list:
            return False
        nodes = (node for statement in halt.body for node in ast.walk(statement))
        return not any(
            isinstance(node, ast.Call | ast.Attribute | ast.Subscript | ast.Raise) for node in nodes
        )

    @property
    def partly_hidden(self) -> bool:
        return bool(self.bases - {"Instrument", "Driver", "object"})


def driver_class(file: Path) -> DriverClass:
    """The last class in the file that has any method of a driver. Raises ValueError."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"{FILE} is larger than 1 MiB.")
        return _driver_class(file.read_bytes())
    except OSError:
        raise ValueError(f"`driver: python` needs a readable {FILE} in the type's folder.") from None
    except SyntaxError as error:
        raise ValueError(f"{FILE} is not valid Python, at line {error.lineno}: {error.msg}.") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{FILE} is nested too deeply.") from None


@lru_cache(maxsize=64)
def _driver_class(source: bytes) -> DriverClass:
    """Kept, since the daemon asks again at each try to connect."""
    if b"\0" in source:
        raise ValueError(f"{FILE} is not saved as UTF-8.")
    classes: dict[str, DriverClass] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            methods: dict[str, Method] = {}
            bases: set[str] = set()
            for name in (ast.unparse(base).rpartition(".")[2] for base in reversed(node.bases)):
                methods |= classes[name].methods if name in classes else {}
                bases |= classes[name].bases if name in classes else {name}
            methods |= {each.name: each for each in node.body if isinstance(each, Method)}
            classes[node.name] = DriverClass(node.name, methods, frozenset(bases))
    for found in reversed(classes.values()):
        drives = any(name in ("read", "act") or name.startswith(_PREFIXES) for name in found.methods)
        if drives and not found.name.startswith("_"):
            return found
    raise ValueError(f"{FILE} has no class with get_, set_ or do_ methods, or with read and act.")


def can_halt(files: TypeFiles) -> bool:
    try:
        found = driver_class(files.folder / FILE)
    except ValueError:
        return False
    return "halt" in found.methods or found.partly_hidden


def check(files: TypeFiles) -> Iterator[Mismatch]:
    if discovery := files.protocol.question:
        try:
            Pattern(discovery.expect)
        except ValueError as error:
            yield Mismatch("protocol.yaml", ("discovery", "expect"), str(error))
    try:
        found = driver_class(files.folder / FILE)
    except ValueError as error:
        yield Mismatch("protocol.yaml", ("driver",), str(error))
        return
    for message in _shape(found, files):
        yield Mismatch("protocol.yaml", ("driver",), f"{FILE}: {message}")
    yield from _capabilities(found, files)


def _shape(found: DriverClass, files: TypeFiles) -> Iterator[str]:
    worker = files.options.worker
    for name, method in found.methods.items():
        called = name in (*_PROTOCOL, "feed") or name.startswith(_PREFIXES)
        if called and worker == isinstance(method, ast.AsyncFunctionDef):
            rule = (
                "a plain def, since it runs in a worker" if worker else "an async def, or set python.worker"
            )
            yield f"{name} (line {method.lineno}) must be {rule}."
        for blocker, line in _blocking_calls(method) if isinstance(method, ast.AsyncFunctionDef) else ():
            yield (
                f"{blocker} (line {line}) would block every device, and the stop. "
                "Await ctx.clock.sleep or asyncio.to_thread, or set python.worker."
            )
    if found.partly_hidden:
        return
    if not worker and "Instrument" not in found.bases:
        for name in ("__init__", "open", "read", "act", "close"):
            if name not in found.methods:
                yield f"{found.name} has no {name}. Add it, or derive the class from Instrument."
    if files.safety.watchdog and "feed" not in found.methods:
        yield f"safety.yaml has a watchdog, so {found.name} needs a feed method."


def _blocking_calls(method: Method) -> Iterator[tuple[str, int]]:
    """Each with its line. An inner function is passed over, since it may be meant for a thread."""
    nodes: list[ast.AST] = list(method.body)
    for node in nodes:
        if isinstance(node, ast.Call) and (called := _dotted(node.func)) in _BLOCKING:
            yield called, node.lineno
        if not isinstance(node, ast.FunctionDef | ast.Lambda):
            nodes += ast.iter_child_nodes(node)


def _dotted(node: ast.expr) -> str:
    """`name` or `module.name`, and else nothing."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _capabilities(found: DriverClass, files: TypeFiles) -> Iterator[Mismatch]:
    wanted: dict[str, tuple[str, str]] = {}
    for name, spec in files.capabilities.properties.items():
        wanted[f"get_{name}"] = ("properties", name)
        if spec.access == "get_set":
            wanted[f"set_{name}"] = ("properties", name)
    wanted |= {f"do_{name}": ("actions", name) for name in files.capabilities.actions}
    for name, keys in wanted.items():
        if method := found.methods.get(name):
            parameters = files.capabilities.actions[keys[1]].parameters if keys[0] == "actions" else {}
            for problem in _signature(method, parameters):
                yield Mismatch("capabilities.yaml", keys, f"{name} ({FILE}, line {method.lineno}) {problem}")
        elif ("read" if name.startswith("get_") else "act") not in found.methods and not found.partly_hidden:
            yield Mismatch("capabilities.yaml", keys, f"{found.name} in {FILE} has no method {name}.")
    for name, method in found.methods.items():
        if name.startswith(_PREFIXES) and name not in wanted:
            message = f"{name} ({FILE}, line {method.lineno}) is not in capabilities.yaml. "
            yield Mismatch("protocol.yaml", ("driver",), message + suggest(name, wanted))


def _signature(method: Method, parameters: Mapping[str, Parameter]) -> Iterator[str]:
    leading = {"get": ["self"], "set": ["self", "ctx", "value"], "do": ["self", "ctx"]}[
        method.name.split("_")[0]
    ]
    args = method.args
    positional = [each.arg for each in (*args.posonlyargs, *args.args)]
    if len(positional) < len(leading) or set(positional[: len(leading)]) & parameters.keys():
        yield f"must start with ({', '.join(leading)})."
        return
    needed = set(positional[len(leading) : len(positional) - len(args.defaults)])
    needed |= {
        each.arg for each, default in zip(args.kwonlyargs, args.kw_defaults, strict=True) if not default
    }
    taken = {*positional[len(leading) :], *(each.arg for each in args.kwonlyargs)}
    for name in sorted(needed - parameters.keys()):
        yield f"needs {name}, which is not a declared parameter."
    for name, spec in parameters.items():
        if name not in taken and not args.kwarg:
            yield f"does not take the parameter {name}."
        elif name in needed and spec.optional and spec.default is None:
            yield f"needs a default for the optional parameter {name}."
