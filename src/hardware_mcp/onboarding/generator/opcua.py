"""The variables, methods and LADS state machines under one node of an OPC UA address space."""

from collections import Counter, deque
from collections.abc import Sequence

from hardware_mcp.model.errors import invalid, quoted, suggest
from hardware_mcp.onboarding.generator.address_space import Node
from hardware_mcp.onboarding.generator.draft import Action, Draft, Edit, Origin, Property, Value
from hardware_mcp.onboarding.generator.names import free_name, unit_of

PASSED_OVER = ("Lock", "MachineryBuildingBlocks", "ResultSet", "ProgramTemplateSet", "NodeVersion")
"""What is no capability, or shows the same nodes a second time."""
_IDENTITY = (
    *("Manufacturer", "Model", "SerialNumber", "DeviceManual", "DeviceRevision", "HardwareRevision"),
    *("SoftwareRevision", "RevisionCounter", "AssetId", "ComponentName", "ProductInstanceUri"),
)
_LADS_MACHINES = ("FunctionalUnitState", "ControlFunctionState", "DeviceState", "CoverState")
_UNSPOKEN = (
    "FunctionalUnitSet",
    "FunctionSet",
    "ParameterSet",
    "MethodSet",
    "ProgramManager",
    *_LADS_MACHINES,
)
_MEASURED = ("CurrentValue", "SensorValue", "RawValue", "CurrentRuntime", "EstimatedRuntime")
Path = tuple[str, ...]


def read(objects: Node, types: Sequence[Node], source: str, part: str | None) -> Draft:
    draft = Draft("opcua", source)
    if chosen := next((each for each in types if each.name == part), None):
        root = chosen
        draft.ask(
            "root", f"{part} is a type. Each unit's connection.yaml needs the `root` of its own object."
        )
    else:
        path = part or _only_device(objects, types, source)
        root, draft.transport = _at(objects, path, types), {"root": "/" + path.strip("/")}
    _Walk(draft).through(root)
    return draft


def _only_device(objects: Node, types: Sequence[Node], source: str) -> str:
    devices = [each.name for each in (objects.child("DeviceSet") or Node("", "")).children]
    devices = [f"/DeviceSet/{name}" for name in devices if name != "DeviceFeatures"]
    if len(devices) > 1:
        raise invalid(f"{source} has several devices.", f"Name one with --part. {suggest('', devices)}")
    if not objects.children and types:
        hint = f"Name an object type with --part. {suggest('', [each.name for each in types])}"
        raise invalid(f"{source} has types, and no device.", hint)
    return devices[0] if devices else "/"


def _at(node: Node, path: str, types: Sequence[Node]) -> Node:
    for step in filter(None, path.split("/")):
        if (child := node.child(step)) is None:
            known = [each.name for each in (*node.children, *types)]
            raise invalid(f"There is no {quoted(step)} under {quoted(node.name)}.", suggest(step, known))
        node = child
    return node


class _Walk:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._stoppable: list[str] = []

    def through(self, root: Node) -> None:
        """Breadth first, so that a node with two parents gets the shorter path."""
        queue: deque[tuple[Node, Path]] = deque([(root, ())])
        seen = {root}
        while queue:
            owner, path = queue.popleft()
            is_machine = owner.child("CurrentState") or owner.name in _LADS_MACHINES
            handled = self._machine(owner, path) if is_machine else ()
            names = Counter(each.name for each in owner.children)
            for node in owner.children:
                if node.name in _IDENTITY:
                    self._identity(node, (*path, node.name))
                elif node in seen or node.name in (*PASSED_OVER, *handled) or node.name.startswith("<"):
                    continue
                elif "/" in node.name or names[node.name] > 1:
                    self._draft.left_out.append(f"{'/'.join((*path, node.name))} (no path names it alone).")
                elif node.node_class == "Method":
                    self._method(node, (*path, node.name))
                elif node.node_class == "Object":
                    queue.append((node, (*path, node.name)))
                elif node.node_class == "Variable" and not handled and "Identification" not in path:
                    self._variable(node, (*path, node.name))
                seen.add(node)
        if self._stoppable:
            self._halt()

    def _halt(self) -> None:
        origin = Origin(where=", ".join(self._stoppable), quote="Each has the method Stop of LADS.")
        self._draft.halt = Action({"stop": self._stoppable}, origin)
        choices = {
            name: [Edit(path=["protocol", "opcua", "halt", "method"], value=each.wire["method"])]
            for name, each in self._draft.actions.items()
            if not each.parameters
        }
        text = "The halt stops the LADS units and functions. Must it call a method too, for what else moves?"
        self._draft.ask("stop", text, None, {"none": []} | choices)

    def _name(self, path: Path) -> str:
        words = [each for each in path if each not in _UNSPOKEN]
        return self._draft.free_name(*(" ".join(words[-count:]) for count in (2, 3, 4)))

    def _identity(self, node: Node, path: Path) -> None:
        if node.name == "SerialNumber" and (path[:-1] in ((), ("Identification",))):
            self._draft.options["serial"] = {"node": "/".join(path)}
        elif node.name == "Manufacturer" and isinstance(node.value, str):
            self._draft.vendor = self._draft.vendor or node.value

    def _machine(self, machine: Node, path: Path) -> tuple[str, ...]:
        """Gives the children that it has dealt with."""
        draft, name, owner = self._draft, "".join(path[-1:]), "/".join(path[:-1] or path)
        origin = Origin(where="/".join(path) or machine.name, quote=machine.description or "A state machine.")
        if path:
            state = Property(
                Value("string", description=machine.description), origin, {"state_of": origin.where}
            )
            draft.properties[self._name((*path, "State") if name in _LADS_MACHINES else path)] = state
        if name not in _LADS_MACHINES[:2]:
            return ("CurrentState",)
        if machine.child("Stop"):
            self._stoppable.append(owner)
        if machine.child("Start") and machine.child("Stop"):
            get = {"state_of": owner, "map": {"Running": True, "Stopped": False, "Aborted": False}}
            value = Value("boolean", description="True starts it, and false stops it.")
            draft.properties[self._name((*path, "Running"))] = Property(value, origin, get, {"runs": owner})
        if method := machine.child("StartProgram"):
            wire = {"program": {"unit": owner, "template": "args.template"}}
            parameters = {"template": Value("string", description="The id of a program template.")}
            origin = Origin(where=f"{origin.where}/StartProgram", quote=method.description)
            action = Action(wire, origin, "Run a program to its end.", parameters, followed=True)
            draft.actions[self._name((*path, "RunProgram"))] = action
        return ("Start", "Stop", "StartProgram") if machine.child("Start") else ("StartProgram",)

    def _variable(self, node: Node, path: Path) -> None:
        where = "/".join(path)
        if node.kind is None:
            self._draft.left_out.append(f"{where} (no single number, boolean or text).")
            return
        value = Value(node.kind, unit_of(node.fact("EngineeringUnits")), node.description)
        span = node.fact("EURange")
        # A server gives 0 to 0 for a range that nobody has filled in.
        if value.numeric and isinstance(span, tuple) and span[0] < span[1]:
            value.min, value.max = (each if abs(each) < 1e38 else None for each in span)
            value.origin = Origin(where=f"{where}/EURange", quote=f"Low {span[0]:.15g}, High {span[1]:.15g}")
        wire = {"node": where}
        settable = node.writable and node.name not in _MEASURED
        origin = Origin(
            where=where, quote=f"{'A writable' if settable else 'A'} variable. {node.description}"
        )
        self._draft.properties[self._name(path)] = Property(value, origin, wire, wire if settable else None)

    def _method(self, node: Node, path: Path) -> None:
        where = "/".join(path)
        inputs: list[Node] = node.fact("InputArguments") or []
        if (node.child("InputArguments") and not inputs) or any(each.kind is None for each in inputs):
            self._draft.left_out.append(f"{where} (takes more than numbers, booleans and text).")
            return
        parameters: dict[str, Value] = {}
        arguments: dict[str, str] = {}
        for each in inputs:
            name = free_name(parameters, each.name)
            parameters[name] = Value(str(each.kind), None, each.description)
            arguments[each.name] = f"args.{name}"
        wire = {"method": where} | ({"arguments": arguments} if arguments else {})
        origin = Origin(where=where, quote=f"{node.name}({', '.join(arguments)}) {node.description}")
        self._draft.actions[self._name(path)] = Action(wire, origin, node.description, parameters)
