"""Every place where a `sila2` section and capabilities.yaml disagree."""

from collections.abc import Iterator

from hardware_mcp.bridges.mapping.check import (
    Found,
    arguments,
    mismatches,
    parameters,
    switch,
    unsendable,
    writes_and_feed,
)
from hardware_mcp.bridges.mapping.options import parameters_in
from hardware_mcp.bridges.sila2.options import SilaOptions, Switch
from hardware_mcp.model.protocol import Mismatch, TypeFiles


def check(files: TypeFiles) -> Iterator[Mismatch]:
    return mismatches(files, _parameters)


def _parameters(options: SilaOptions, files: TypeFiles) -> Found:
    for keys, name, write in writes_and_feed(options, files):
        declared = parameters(files.capabilities, name)
        if isinstance(write, Switch):
            yield from switch(
                keys, declared["value"], write.when_true.parameters, write.when_false.parameters
            )
        else:
            yield from arguments((*keys, "parameters"), parameters_in(write.parameters), declared)
        yield from unsendable(keys, declared)
