"""Deciding whether a server's certificate is trusted, since gRPC cannot say why it rejects one."""

import asyncio
import hashlib
import ssl
from pathlib import Path

from hardware_mcp.bridges.sila2.options import SilaConnection
from hardware_mcp.driver import LinkError
from hardware_mcp.driver.address import CONNECT_TIMEOUT_S


async def trust(where: SilaConnection, lab: Path) -> dict[str, str | None]:
    """The `roots` that gRPC is to accept, as PEM, and the `name` to expect in place of the host's."""
    try:
        if where.server_fingerprint:
            return await _pinned(where, where.server_fingerprint)
        own = _authorities(lab / where.ca_file) if where.ca_file else None
        context = await asyncio.to_thread(ssl.create_default_context, cadata=own)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # From Python 3.13 on. gRPC, which decides, is not.
        try:
            await _handshake(where, context)
        except ssl.SSLCertVerificationError as error:
            raise _untrusted(await _offered(where), f"not trusted: {error.verify_message}") from None
    except (OSError, ValueError) as error:
        advice = " If it does not encrypt, set `tls: false`." * isinstance(
            error, ssl.SSLError | ConnectionResetError
        )
        message = f"No TLS link to {where.host}:{where.port}: {str(error) or 'no answer'}.{advice}"
        raise LinkError.unreachable(message) from None
    system = "".join(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(binary_form=True)))
    return {"roots": own or system, "name": None}


def _authorities(file: Path) -> str:
    """As PEM. OpenSSL takes no other text than ASCII, not even in a remark between the certificates."""
    data = file.read_bytes()
    try:
        pem = data.decode("ascii", "ignore") if b"-----BEGIN" in data else ssl.DER_cert_to_PEM_cert(data)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise LinkError.unreachable(f"{file} is no certificate in PEM or DER.") from None
    return pem


async def _pinned(where: SilaConnection, fingerprint: str) -> dict[str, str | None]:
    offered = await _offered(where)
    if hashlib.sha256(offered).digest() != bytes.fromhex(fingerprint.replace(":", "")):
        raise _untrusted(offered, "not the one that is trusted")
    pem = ssl.DER_cert_to_PEM_cert(offered)
    context = ssl.create_default_context(cadata=pem)
    context.check_hostname = False
    context.verify_flags = ssl.VERIFY_DEFAULT
    # A server names itself as it saw itself on first start, seldom as the lab reaches it.
    parsed = (await _handshake(where, context)).getpeercert() or {}
    alternatives = [each[1] for each in parsed.get("subjectAltName", ()) if each[0] in ("DNS", "IP Address")]
    common = [pair[1] for part in parsed.get("subject", ()) for pair in part if pair[0] == "commonName"]
    return {"roots": pem, "name": next(map(str, alternatives + common), None)}


async def _offered(where: SilaConnection) -> bytes:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return (await _handshake(where, context)).getpeercert(binary_form=True) or b""


async def _handshake(where: SilaConnection, context: ssl.SSLContext) -> ssl.SSLObject:
    context.set_alpn_protocols(["h2"])
    async with asyncio.timeout(CONNECT_TIMEOUT_S):
        transport, _ = await asyncio.get_running_loop().create_connection(
            asyncio.Protocol, where.host or "", where.port, ssl=context
        )
    shaken: ssl.SSLObject = transport.get_extra_info("ssl_object")
    transport.abort()
    return shaken


def _untrusted(certificate: bytes, verdict: str) -> LinkError:
    fingerprint = hashlib.sha256(certificate).digest().hex(":").upper()
    return LinkError.unreachable(
        f"The server's certificate is {verdict}. If an authority signed it, name that as `ca_file` in "
        "connection.yaml. If it is self-signed, compare its SHA-256 fingerprint with the instrument's own, "
        f'and put `server_fingerprint: "{fingerprint}"` there. Then run `hwmcp apply`.'
    )
