"""Who is trusted, and who the daemon is, on a secure channel."""

import asyncio
import secrets
import socket
import threading
from pathlib import Path

from asyncua import Client, ua
from asyncua.crypto import cert_gen, security_policies, uacrypto
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from hardware_mcp.bridges.opcua.options import OpcUaConnection
from hardware_mcp.client.platform import write_private
from hardware_mcp.driver import LinkError
from hardware_mcp.model.layout import state_dir

_VALID_DAYS = 3650
_making = threading.Lock()


async def secure(client: Client, where: OpcUaConnection, lab: Path) -> None:
    """Prepare a client that is not yet connected."""
    if where.username:
        client.set_user(where.username)
    if where.password:
        client.set_password(where.password.reveal(lab))
    if where.security == "none":
        return
    policy = getattr(security_policies, f"SecurityPolicy{where.security}")
    theirs = await _trusted_certificate(client, where, policy.URI)
    file = certificate_file(where, lab)
    if where.private_key:
        key = where.private_key.reveal(lab).encode()
    else:
        key = await asyncio.to_thread(_own_key, file)
    own = _load_certificate(file)
    client.application_uri = _application_uri(own, file)
    await client.set_security(
        policy,
        uacrypto.CertProperties(own.public_bytes(Encoding.DER), "der"),
        uacrypto.CertProperties(key, "pem"),
        server_certificate=uacrypto.CertProperties(theirs, "der"),
    )


def certificate_file(where: OpcUaConnection, lab: Path) -> Path:
    return lab / where.certificate if where.certificate else state_dir(lab) / "opcua" / "client.der"


def _load_certificate(file: Path) -> x509.Certificate:
    data = file.read_bytes()
    try:
        if (start := data.find(b"-----BEGIN")) >= 0:
            return x509.load_pem_x509_certificate(data[start:])
        return x509.load_der_x509_certificate(data)
    except ValueError:
        raise LinkError.unreachable(f"{file} is no certificate in PEM or DER.") from None


def _application_uri(certificate: x509.Certificate, file: Path) -> str:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    message = f"{file} names no application URI, which OPC UA wants as a subject alternative name."
    raise LinkError.unreachable(message)


async def _trusted_certificate(client: Client, where: OpcUaConnection, policy_uri: str) -> bytes:
    endpoints = await client.connect_and_get_server_endpoints()
    encrypted = [each for each in endpoints if each.SecurityMode == ua.MessageSecurityMode.SignAndEncrypt]
    chain = next((each.ServerCertificate for each in encrypted if each.SecurityPolicyUri == policy_uri), None)
    if not chain:
        offered = {str(each.SecurityPolicyUri).rpartition("#")[2].replace("_", "") for each in encrypted}
        message = f"The server does not encrypt with {where.security}. Set `security` in connection.yaml."
        raise LinkError.unreachable(f"{message} It offers: {', '.join(sorted(offered)) or 'none'}.")
    # The server's own certificate comes first, and DER gives its length in bytes 2 and 3.
    first = chain[: 4 + int.from_bytes(chain[2:4], "big")]
    found = x509.load_der_x509_certificate(first).fingerprint(SHA256())
    if found != bytes.fromhex((where.server_fingerprint or "").replace(":", "")):
        raise LinkError.unreachable(
            f"The server's certificate is not {'the one that is ' * bool(where.server_fingerprint)}trusted. "
            "Compare its SHA-256 fingerprint with the instrument's own. If they agree, put "
            f'`server_fingerprint: "{found.hex(":").upper()}"` in connection.yaml and run `hwmcp apply`.'
        )
    return bytes(first)


def _own_key(certificate: Path) -> bytes:
    """Makes the lab's key and certificate at first use. The certificate comes last, and whole."""
    key_file = certificate.with_suffix(".key")
    with _making:
        if not certificate.exists():
            certificate.parent.mkdir(parents=True, exist_ok=True)
            key, uri = cert_gen.generate_private_key(), f"urn:hardware-mcp:{secrets.token_hex(8)}"
            host = socket.gethostname().encode("idna").decode("ascii")
            names = [x509.UniformResourceIdentifier(uri), x509.DNSName(host)]
            use = [x509.oid.ExtendedKeyUsageOID.CLIENT_AUTH]
            made = cert_gen.generate_self_signed_app_certificate(
                key, "Hardware MCP", {}, names, use, days=_VALID_DAYS
            )
            write_private(key_file, cert_gen.dump_private_key_as_pem(key).decode("ascii"))
            partial = certificate.with_suffix(".tmp")
            partial.write_bytes(made.public_bytes(Encoding.DER))
            partial.replace(certificate)
        return key_file.read_bytes()
