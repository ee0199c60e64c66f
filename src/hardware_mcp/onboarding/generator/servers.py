"""Asking a live server what it offers. Nothing is written to it, and no command or tool is run."""

import asyncio
import time
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import ValidationError

from hardware_mcp.bridges.mcp.client import MAX_TOOL_PAGES, connect, first_cause, list_tools
from hardware_mcp.bridges.mcp.options import McpConnection
from hardware_mcp.bridges.opcua.options import OpcUaConnection
from hardware_mcp.bridges.sila2.options import SilaConnection
from hardware_mcp.bridges.sila2.trust import trust
from hardware_mcp.model.errors import Refused, invalid, quoted
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.secrets import scrub
from hardware_mcp.onboarding.generator import mcp_tools, opcua, sila, xml_reader
from hardware_mcp.onboarding.generator.draft import Draft, DraftSource
from hardware_mcp.onboarding.generator.names import one_line
from hardware_mcp.onboarding.generator.provenance import to_yaml

SCHEMES = ("sila2://", "opc.tcp://", "http://", "https://", "mcp:")
LIMIT_S = 300
MAX_FEATURES = 200
_ANSWER_S = 30
_SILA_SERVICE = "/sila2.org.silastandard.core.silaservice.v1.SiLAService/"
_WITH = "To generate a type, give each key of connection.yaml as --with KEY=VALUE."
C = TypeVar("C", bound=Connection)


def _connection(server: DraftSource, kind: type[C], **keys: object) -> C:
    try:
        where = kind.model_validate({**server.keys, **keys})
    except ValidationError as failure:
        error = failure.errors()[0]
        raise invalid(f"The key {quoted(error['loc'][0])}: {error['msg']}.", _WITH) from None
    for key, message in where.mistakes():
        raise invalid(f"{key}: {message}", _WITH)
    return where


def read(server: DraftSource) -> Draft:
    reader = {"sila2": _sila, "opc.tcp": _opcua}.get(server.location.partition(":")[0], _mcp)

    async def within_limit() -> Draft:
        try:
            async with asyncio.timeout(LIMIT_S) as limit:
                return await reader(server)
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"It did not finish within {LIMIT_S:g} s.") from None
            raise

    try:
        return asyncio.run(within_limit())
    except ImportError as error:
        hint = "Install hardware-mcp with its extra `sila2` or `opcua`."
        raise Refused("unavailable", f"The module {error.name} is missing.", hint=hint) from None
    except Exception as error:  # Each protocol's library has errors of its own.
        cause = first_cause(error)
        if isinstance(cause, Refused):
            raise cause from None
        message = f"The server cannot be read: {one_line(scrub(str(cause))) or type(cause).__name__}"
        raise Refused("unavailable", message, hint=_WITH) from None


async def _opcua(server: DraftSource) -> Draft:
    from hardware_mcp.onboarding.generator.opcua_server import browse

    where = _connection(server, OpcUaConnection, url=server.location)
    part = server.part or (where.root if "root" in server.keys else None)
    draft = opcua.read(await browse(where, server.lab, part), [], "an OPC UA server", part)
    origins = [p.origin for p in draft.properties.values()] + [a.origin for a in draft.actions.values()]
    draft.files["references/nodes.yaml"] = to_yaml({each.where: each.quote for each in origins})
    return draft


async def _sila(server: DraftSource) -> Draft:
    address = urlsplit(server.location)
    where = _connection(server, SilaConnection, host=address.hostname, port=address.port or 50052)
    tls = await trust(where, server.lab) if where.tls else None
    definitions = await asyncio.to_thread(_definitions, where, tls)
    features = [xml_reader.parse(each.strip(), "A feature definition") for each in definitions]
    draft = sila.read(features, "a SiLA 2 server", server.parts)
    draft.transport["port"] = where.port
    for number, (feature, content) in enumerate(zip(features, definitions, strict=True), 1):
        name = "".join(filter(str.isalnum, feature.findtext("Identifier") or ""))[:80]
        draft.files[f"references/{number}-{name}.sila.xml"] = content
    return draft


def _definitions(where: SilaConnection, tls: dict[str, str | None] | None) -> list[bytes]:
    """Both calls carry only texts, each wrapped twice in a field 1, so no feature needs to be compiled."""
    import grpc
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet
    from google.protobuf.wrappers_pb2 import BytesValue

    target = f"dns:///{f'[{where.host}]' if ':' in str(where.host) else where.host}:{where.port}"
    options: list[tuple[str, Any]] = [("grpc.enable_http_proxy", 0)]
    if tls is None:
        channel = grpc.insecure_channel(target, options)
    else:
        options += [("grpc.ssl_target_name_override", tls["name"])] if tls["name"] else []
        roots = (tls["roots"] or "").encode() or None
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(roots), options)

    # A thread cannot be cancelled, and is waited for, so it keeps to the limit by itself.
    deadline = time.monotonic() + LIMIT_S

    def ask(call: str, text: bytes = b"") -> list[bytes]:
        request = text and BytesValue(value=BytesValue(value=text).SerializeToString()).SerializeToString()
        timeout_s = min(_ANSWER_S, deadline - time.monotonic())
        answer = channel.unary_unary(_SILA_SERVICE + call)(request, timeout=timeout_s)
        return [BytesValue.FromString(each.data).value for each in UnknownFieldSet(Empty.FromString(answer))]

    with channel:
        if len(names := ask("Get_ImplementedFeatures")) > MAX_FEATURES:
            message = f"The server has more than {MAX_FEATURES} features."
            raise Refused("limit_exceeded", message, hint="Give one feature's file.")
        return [ask("GetFeatureDefinition", name)[0] for name in names]


async def _mcp(server: DraftSource) -> Draft:
    key = "program" if server.location.startswith("mcp:") else "url"
    where = _connection(server, McpConnection, **{key: server.location.removeprefix("mcp:")})
    async with connect(where, server.lab, read_timeout_s=_ANSWER_S) as client:
        listed = await list_tools(client)
    if listed is None:
        message = f"The server lists more than {MAX_TOOL_PAGES} pages of tools."
        raise Refused("limit_exceeded", message, hint="Give the tools that you need as a .json file.")
    tools = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed]
    draft = mcp_tools.read(tools, "an MCP server")
    draft.files["references/tools.yaml"] = to_yaml(tools)
    return draft
