"""The bounds that a Python method checks before it does anything else with an argument."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

Constants = Mapping[str, float]
Bound = tuple[str, str, float, bool]
"""The argument, `min` or `max`, the number, and whether that itself is excluded."""


def constants(module: ast.Module, lineage: list[ast.ClassDef]) -> dict[str, float]:
    """The numbers that hold for the class. One that a subclass or a method may replace is not among them."""
    found = _assigned_once(module)
    for each in reversed(lineage):
        for name in _stores(each):
            found.pop(f"self.{name}", None)
        for name, number in _assigned_once(each).items():
            found |= {f"self.{name}": number, f"{each.name}.{name}": number}
    changed = {
        n.attr for n in ast.walk(module) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)
    }
    return {key: number for key, number in found.items() if key.partition(".")[2] not in changed}


def _assigned_once(scope: ast.Module | ast.ClassDef) -> dict[str, float]:
    found, stores = dict[str, float](), _stores(scope)
    for node in scope.body:
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(target, ast.Name) and node.value:
            number = _number(node.value, {})
            if number is not None and target.id.isupper() and stores[target.id] == 1:
                found[target.id] = number
    return found


def _stores(scope: ast.AST) -> Counter[str]:
    return Counter(
        node.name if isinstance(node, ast.FunctionDef) else node.id
        for node in ast.walk(scope)
        if isinstance(node, ast.FunctionDef)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )


def bounds(method: ast.FunctionDef, known: Constants) -> Iterator[tuple[Bound, ast.stmt]]:
    """After `volume = volume * 1000`, a check says nothing about the argument, so it is passed over."""
    changed: set[str] = set()
    for node in method.body:
        found: Iterator[Bound] = iter(())
        if isinstance(node, ast.Assert):
            found = _required(node.test, True, known)
        elif isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise):
            found = _required(node.test, False, known)
        yield from ((each, node) for each in found if each[0] not in changed)
        changed |= {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _required(test: ast.expr, truth: bool, known: Constants) -> Iterator[Bound]:
    """What follows from `test` having that truth."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _required(test.operand, not truth, known)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == truth:
        for each in test.values:
            yield from _required(each, truth, known)
    elif isinstance(test, ast.Compare) and (truth or len(test.ops) == 1):
        for (left, right), op in zip(pairwise([test.left, *test.comparators]), test.ops, strict=True):
            if not isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                continue
            low, high = (left, right) if isinstance(op, ast.Lt | ast.LtE) == truth else (right, left)
            exclusive = isinstance(op, ast.Lt | ast.Gt) == truth
            for name, other, end in ((low, high, "max"), (high, low, "min")):
                if isinstance(name, ast.Name) and (number := _number(other, known)) is not None:
                    yield name.id, end, number, exclusive


def _number(node: ast.expr, known: Constants) -> float | None:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return known.get(ast.unparse(node))
    return value if type(value) in (int, float) and abs(value) < 1e300 else None
