"""`driver: opcua`: variables and methods of an OPC UA server, and the units and programs of LADS."""

import asyncio
import importlib

from hardware_mcp.bridges.mapping.check import Keys, Problems, arguments, bridge_info, unsendable, writes
from hardware_mcp.bridges.mapping.values import parameters_in
from hardware_mcp.bridges.opcua.options import Action, Command, Halt, OpcUaConnection, OpcUaOptions, Setter
from hardware_mcp.driver import Driver, LinkError, Setup
from hardware_mcp.driver.worker_transport import missing_module
from hardware_mcp.model.protocol import TypeFiles


async def _create(setup: Setup) -> Driver:
    try:
        # The import takes a second, for which every other device and the stop would wait.
        await asyncio.to_thread(importlib.import_module, "asyncua")
    except ModuleNotFoundError as error:
        raise LinkError.unreachable(missing_module(error.name, "opcua")) from None
    from hardware_mcp.bridges.opcua.driver import OpcUaDriver

    return OpcUaDriver(setup)


def _check(options: OpcUaOptions, files: TypeFiles) -> Problems:
    readings = [(("get", name), each) for name, each in options.get.items()]
    keys: Keys
    for keys, reading in [*readings, (("serial",), options.serial)]:
        if reading and (reading.node is None) == (reading.state_of is None):
            yield keys, "Give either `node` or `state_of`."
        elif reading and reading.state_of and (reading.subscribe or reading.max_age_ms):
            yield keys, "`subscribe` and `max_age_ms` need a `node`, such as the machine's CurrentState."
    for keys, _, write, declared in writes(options, files, feed=True):
        yield from _shape(keys, write)
        used = parameters_in(write.model_dump(include={"writes", "arguments", "program"}))
        if isinstance(write, Setter) and (write.node or write.runs):
            used.add("value")
            if write.runs and declared["value"].type != "boolean":
                yield (*keys, "runs"), "Only a boolean starts and stops something."
        yield from arguments(keys, used, declared)
        yield from unsendable(keys, declared)


def _shape(keys: Keys, write: Command) -> Problems:
    sends = bool(write.writes or write.method)
    if write.arguments and not write.method:
        yield (*keys, "arguments"), "They need a `method`."
    if isinstance(write, Setter):
        if [bool(write.node), bool(write.runs), sends].count(True) != 1:
            yield keys, "Give one of `node`, `runs`, or `writes` and a `method`."
    elif isinstance(write, Action) and write.program:
        if write.method:
            yield keys, "Give either `method` or `program`."
    elif not sends and not (isinstance(write, Halt) and write.stop):
        yield keys, "It sends nothing. Give `writes` or a `method`."
    if isinstance(write, Action) and write.waits and not write.method:
        yield (*keys, "waits"), "Only a `method` can wait."


INFO = bridge_info(OpcUaOptions, OpcUaConnection, _create, _check, extra="opcua")
