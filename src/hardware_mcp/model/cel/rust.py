"""CEL from Python 3.15 on. This library only parses and runs, so names, kinds and depth are checked here."""

import re
from collections.abc import Callable, Iterator

import cel
import re2

from hardware_mcp.model.cel import NO_ANSWER, STRING, Program, Samples

MAX_DEPTH = 32
_QUIET = re2.Options()
_QUIET.log_errors = False
# The library's own `size` counts bytes, and its `matches` is not RE2.
_OURS: dict[str, Callable[..., object]] = {
    "size_": len,
    "matches_": lambda text, pattern: bool(re2.search(pattern, text, _QUIET)),
}
# Not macros such as `all`, on whose loops the library puts no limit, nor `string`, which it spells otherwise.
_FUNCTIONS = {"contains", "startsWith", "endsWith", "int", "uint", "double", *_OURS}


def prepare(source: str, samples: Samples) -> Program:
    source = re.sub(rf"{STRING}|\b(size|matches)(?=\s*\()", lambda m: f"{m[1]}_" if m[1] else m[0], source)
    plain = re.sub(STRING, "'1'", source)
    if any(len(re.findall(r"[-+*/%<>]|[=!]=|\bin\b", each)) > MAX_DEPTH for each in _operands(plain)):
        raise ValueError(f"more than {MAX_DEPTH} levels of recursion")
    try:
        program = cel.compile(source)
    except ValueError as error:
        cause = re.search(r"<input>:-?\d+:-?\d+: (.*)", str(error))
        raise ValueError(cause[1] if cause else "it cannot be parsed") from None
    for name in [*re.findall(r"\b(?!in\b)(\w+)\s*\(", plain), *filter(str.isalpha, program.functions())]:
        if name not in _FUNCTIONS:
            raise NameError(name)
    for name in sorted(set(program.variables()) - samples.keys()):
        whole = re.search(rf"(?<![\w.]){re.escape(name)}(\.\w+\b(?!\s*\())*", plain)
        raise NameError(whole[0] if whole else name)
    _check_kinds(plain, {name: each for name, each in samples.items() if each is not None})
    return lambda data: program.execute({**data, **_OURS})


def _operands(plain: str) -> Iterator[str]:
    """Each part that `&&`, `||`, `?:`, a comma or brackets set apart, at every depth."""
    starts = [0]
    for mark in re.finditer(r"&&|\|\||[?:,()\[\]{}]", plain):
        if mark[0] in "([{":
            starts.append(mark.end())
            if len(starts) > MAX_DEPTH:
                raise ValueError(f"more than {MAX_DEPTH} levels of recursion")
            continue
        yield plain[starts[-1] : mark.start()]
        if mark[0] not in ")]}":
            starts[-1] = mark.end()
        elif starts[1:]:
            starts.pop()
    yield plain[starts[-1] :]


def _check_kinds(plain: str, samples: Samples) -> None:
    """`shut != 'true'` would always be true. Unlike `==` and `in`, `<=` takes only two values of one kind."""
    ordered = re.sub(r"\bin\s*(\[[^\[\]]+\])", r"<= \1[0]", re.sub("[=!]=", "<=", plain))
    for operand in _operands(ordered):
        try:
            cel.evaluate(operand, {**samples, **_OURS})
        except TypeError:
            raise ValueError(
                "no overload mixes those kinds. In arithmetic on a number, write 1.0 and not 1."
            ) from None
        except NO_ANSWER:
            continue
