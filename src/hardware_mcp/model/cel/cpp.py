"""CEL by its authors' library, which has no build for Python 3.15."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cel_expr_python import cel

from hardware_mcp.model.cel import Program, Samples

# Numbers are dynamic, so that `t < 60` and `t < 60.0` both compile.
_TYPES: dict[type, cel.Type] = {bool: cel.Type.BOOL, str: cel.Type.STRING}


def prepare(source: str, samples: Samples) -> Program:
    kinds = frozenset((variable, type(each)) for variable, each in samples.items())
    try:
        expression = _environment(kinds).compile(source)
    except RuntimeError as error:
        if unknown := re.search(r"undeclared reference to '([^']*)'", str(error)):
            raise NameError(unknown[1]) from None
        raise ValueError(re.sub(r"^.*?<input>:\d+:\d+: ", "", str(error).splitlines()[0])) from None

    def run(data: Mapping[str, Any]) -> Any:
        result = expression.eval(data=data)
        if result.type() == cel.Type.ERROR:
            raise TypeError if "overload" in str(result.value()) else RuntimeError
        return result.value()

    return run


@lru_cache(maxsize=256)
def _environment(kinds: frozenset[tuple[str, type]]) -> cel.Env:
    """Shared, since one takes 140 kB."""
    return cel.NewEnv(variables={variable: _TYPES.get(kind, cel.Type.DYN) for variable, kind in kinds})
