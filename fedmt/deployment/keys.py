"""The server's certificate and the sites' keys."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from fedmt.errors import FedmtError

_VALIDITY_PERIOD = timedelta(days=3650)


def generate_certificates(host: str, ca_file: Path, certificate_file: Path, key_file: Path) -> None:
    """The CA's private key is discarded, so the CA can never sign another certificate."""
    ca_key, server_key = _generate_private_key(), _generate_private_key()
    ca_name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedmt federation")])
    ca_key_usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)

    def issue_certificate(
        subject: x509.Name,
        subject_key: ec.EllipticCurvePrivateKey,
        *extensions: tuple[x509.ExtensionType, bool],
    ) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            ca_name,
            subject,
            subject_key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + _VALIDITY_PERIOD,
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(subject_key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        )
        for extension, is_critical in (*extensions, *((identifier, False) for identifier in identifiers)):
            builder = builder.add_extension(extension, is_critical)
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    ca_file.write_bytes(
        issue_certificate(ca_name, ca_key, (x509.BasicConstraints(True, 0), True), (ca_key_usage, True))
    )
    alternative_names = x509.SubjectAlternativeName(
        [_parse_host_name(name) for name in dict.fromkeys((host, "localhost", "127.0.0.1"))]
    )
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedmt server")])
    server_key_usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    certificate_file.write_bytes(
        issue_certificate(subject, server_key, (alternative_names, False), (server_key_usage, False))
    )
    _write_private_file(key_file, server_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def generate_site_key(file: Path) -> bytes:
    """Writes the private key to `file`, and returns the serialized public key."""
    key = _generate_private_key()
    _write_private_file(file, key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
    return serialize_public_key(key.public_key())


def serialize_public_key(key: ec.EllipticCurvePublicKey) -> bytes:
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"


def read_private_key(file: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_ssh_private_key(file.read_bytes(), None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise FedmtError(f"{file} is not a site's private key: delete it, and run `fedmt deploy key`")
    return key


def read_public_key(file: Path) -> ec.EllipticCurvePublicKey:
    try:
        key = serialization.load_ssh_public_key(file.read_text("utf-8-sig").strip().encode())
    except ValueError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise FedmtError(
            f"{file} is not a site's public key: expected the site.pub that `fedmt deploy key` writes"
        )
    return key


def _write_private_file(file: Path, content: bytes) -> None:
    file.touch(0o600, exist_ok=False)
    file.write_bytes(content)


def _generate_private_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _parse_host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
