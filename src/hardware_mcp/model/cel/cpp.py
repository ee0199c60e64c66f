"""CEL by its authors' library, which has no build for Python 3.15."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cel_expr_python import cel

from hardware_mcp.model.cel import Kinds, Program

_TYPES = {bool: cel.Type.BOOL, str: cel.Type.STRING, object: cel.Type.DYN}


def prepare(source: str, kinds: Kinds) -> Program:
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
def _environment(kinds: Kinds) -> cel.Env:
    """Shared, since one takes 140 kB."""
    return cel.NewEnv(variables={variable: _TYPES[kind] for variable, kind in kinds})
