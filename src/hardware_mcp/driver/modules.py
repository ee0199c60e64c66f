"""A Python file of a type's folder, as a module."""

import hashlib
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType


def load_module(file: Path) -> ModuleType:
    """Compiled here and not imported, since the applied copy must not gain a __pycache__."""
    source = file.read_bytes()
    name = "hardware_mcp_type_" + hashlib.sha256(bytes(file) + source).hexdigest()[:16]
    if name not in sys.modules:
        spec = ModuleSpec(name, SourceFileLoader(name, str(file)))
        module = sys.modules[name] = module_from_spec(spec)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
