"""Writes YAML that `yaml_reader` gives back unchanged."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import RoundTripRepresenter

from hardware_mcp.catalog.yaml_reader import MAX_BYTES, resolve


class _Representer(RoundTripRepresenter):
    def text(self, text: str) -> Any:
        """The library would leave `.5e3` and `:MEAS?` bare, and take three more characters for line ends."""
        doubtful = not isinstance(resolve(text), str) or re.search("^[:?]|[\x85\u2028\u2029]", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if doubtful else None)


_Representer.add_representer(str, _Representer.text)


def editor() -> YAML:
    """What it loads keeps its comments and quotes."""
    yaml = YAML()
    yaml.Representer, yaml.preserve_quotes = _Representer, True
    # Left to itself, it loads a bare `.5e3` as text.
    yaml.resolver.versioned_resolver["."].append(("tag:yaml.org,2002:float", re.compile(r"\.\d+[eE]\d+$")))
    # Where the library folds a quoted text just after an escape, it puts a space into it.
    yaml.width = MAX_BYTES
    return yaml


def to_text(data: Any, *, compact: bool = False) -> str:
    """With `compact`, a list or mapping of plain values takes one line."""
    yaml, out = editor(), io.StringIO()
    yaml.default_flow_style = None if compact else False
    yaml.dump(data, out)
    return out.getvalue()
