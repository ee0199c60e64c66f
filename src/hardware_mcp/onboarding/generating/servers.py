"""Asking a live server what it offers. Nothing is written to it, and no command or tool is run."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import ValidationError

from hardware_mcp.bridges.mcp.options import McpConnection
from hardware_mcp.bridges.opcua.options import OpcUaConnection
from hardware_mcp.bridges.sila2.options import SilaConnection
from hardware_mcp.bridges.sila2.trust import trust
from hardware_mcp.model.errors import Json, Refused, quoted
from hardware_mcp.model.protocol import Connection
from hardware_mcp.model.secrets import scrub
from hardware_mcp.onboarding.generating import markup, mcp_tools, opcua, sila
from hardware_mcp.onboarding.generating.draft import Draft, one_line, unusable
from hardware_mcp.onboarding.generating.provenance import to_yaml

SCHEMES = ("sila2://", "opc.tcp://", "http://", "https://", "mcp:")
LIMIT_S = 300
MAX_FEATURES, MAX_TOOL_PAGES = 200, 100
_ANSWER_S = 30
_SILA_SERVICE = "/sila2.org.silastandard.core.silaservice.v1.SiLAService/"
_WITH = "To generate a type, give each key of connection.yaml as --with KEY=VALUE."
C = TypeVar("C", bound=Connection)


def read(source: str, lab: Path, keys: Json, parts: Sequence[str]) -> Draft:
    async def within_limit() -> Draft:
        try:
            async with asyncio.timeout(LIMIT_S) as limit:
                if source.startswith("sila2://"):
                    return await _sila(source, lab, keys, parts)
                if source.startswith("opc.tcp://"):
                    return await _opcua(source, lab, keys, next(iter(parts), None))
                return await _mcp(source, lab, keys)
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"It did not finish within {LIMIT_S:g} s.") from None
            raise

    with _reaching():
        return asyncio.run(within_limit())


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        hint = "Install hardware-mcp with its extra `sila2` or `opcua`."
        raise Refused("unavailable", f"The module {error.name} is missing.", hint=hint) from None
    except Exception as error:  # Each protocol's library has errors of its own.
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, Refused):
            raise cause from None
        message = f"The server cannot be read: {one_line(scrub(str(cause))) or type(cause).__name__}"
        raise Refused("unavailable", message, hint=_WITH) from None


def _connection(kind: type[C], keys: Json) -> C:
    try:
        where = kind.model_validate(keys)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise unusable(f"The key {quoted(error['loc'][0])}: {error['msg']}.", _WITH) from None
    for key, message in where.mistakes():
        raise unusable(f"{key}: {message}", _WITH)
    return where


async def _opcua(source: str, lab: Path, keys: Json, part: str | None) -> Draft:
    from hardware_mcp.onboarding.generating.opcua_server import browse

    where = _connection(OpcUaConnection, keys | {"url": source})
    part = part or keys.get("root")
    draft = opcua.read(await browse(where, lab, part), [], "an OPC UA server", part)
    origins = [p.origin for p in draft.properties.values()] + [a.origin for a in draft.actions.values()]
    draft.files["references/nodes.yaml"] = to_yaml({each.where: each.quote for each in origins})
    return draft


async def _sila(source: str, lab: Path, keys: Json, parts: Sequence[str]) -> Draft:
    address = urlsplit(source)
    where = _connection(SilaConnection, keys | {"host": address.hostname, "port": address.port or 50052})
    definitions = await asyncio.to_thread(_definitions, where, await trust(where, lab) if where.tls else None)
    features = [markup.parse(each.strip(), "A feature definition") for each in definitions]
    draft = sila.read(features, "a SiLA 2 server", parts)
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


async def _mcp(source: str, lab: Path, keys: Json) -> Draft:
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.streamable_http import streamable_http_client

    given = {"program": source.removeprefix("mcp:")} if source.startswith("mcp:") else {"url": source}
    where = _connection(McpConnection, keys | given)
    tools: list[Json] = []
    async with AsyncExitStack() as stack:
        server: Any
        if where.url:
            headers = {"Authorization": f"Bearer {where.token.reveal(lab)}"} if where.token else {}
            http = httpx2.AsyncClient(headers=headers, timeout=_ANSWER_S, trust_env=False)
            server = streamable_http_client(where.url, http_client=await stack.enter_async_context(http))
        else:
            words = where.command_line(lab)
            server = StdioServerParameters(command=words[0], args=words[1:], env=where.variables(lab))
        client, cursor = await stack.enter_async_context(Client(server)), None
        for _ in range(MAX_TOOL_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in page.tools]
            if (cursor := page.next_cursor) is None:
                break
        if cursor is not None:
            message = f"The server lists more than {MAX_TOOL_PAGES} pages of tools."
            raise Refused("limit_exceeded", message, hint="Give the tools that you need as a .json file.")
    draft = mcp_tools.read(tools, "an MCP server")
    draft.files["references/tools.yaml"] = to_yaml(tools)
    return draft
