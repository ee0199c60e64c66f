"""Two CEL libraries behind one function, `prepare(source, samples)`, which gives a `Program`.

It raises NameError with a name that is not declared, or ValueError with another cause.
"""

from collections.abc import Callable, Mapping
from typing import Any

Samples = Mapping[str, bool | int | float | str | None]
"""A value of each variable's kind, or None where that shows only when the program runs."""
Program = Callable[[Mapping[str, Any]], Any]
"""Raises TypeError for mixed kinds of value, and one of `NO_ANSWER` for any error."""

NO_ANSWER = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)
STRING = "|".join(
    rf"[rR]{q}{{3}}(?s:.*?){q}{{3}}|[rR]{q}[^{q}]*{q}|{q}{{3}}(?s:\\.|[^\\])*?{q}{{3}}|{q}(?:\\.|[^{q}\\])*{q}"
    for q in "\"'"
)
"""A text as CEL spells it: raw or not, in one quote or three."""
