"""Two CEL libraries behind one function, `prepare(source, kinds)`, which gives a `Program`.

It raises NameError with a name that is not declared, or ValueError with another cause.
"""

from collections.abc import Callable, Mapping
from typing import Any

Kinds = frozenset[tuple[str, type]]
"""Each variable is `bool`, `str`, or `object` where its kind shows only when the program runs."""
Program = Callable[[Mapping[str, Any]], Any]
"""Raises TypeError for mixed kinds of value, and one of `NO_ANSWER` for any error."""

NO_ANSWER = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)
STRING = r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'"
