"""A throwaway certificate authority for servers and clients on loopback."""

import datetime
import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


class Authority:
    """Keeps its own certificate, and each one that it issues, as PEM files in `directory`."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._issued = 0
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name("berth-test-ca", ())
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # signing only
        extensions = [x509.BasicConstraints(ca=True, path_length=None), usage]
        self.certificate = self._sign(self._name, self._key, extensions).certificate

    def issue(
        self, user: str, groups: Sequence[str] = (), hosts: Sequence[str] = ("127.0.0.1", "localhost")
    ) -> KeyPair:
        """A certificate that serves `hosts`, and that an API server reads as `user` in `groups`."""
        names = x509.SubjectAlternativeName([_host(host) for host in hosts])
        return self._sign(_name(user, groups), ec.generate_private_key(ec.SECP256R1()), [names])

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extensions: Sequence[x509.ExtensionType]
    ) -> KeyPair:
        now = datetime.datetime.now(datetime.UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(hours=1))
            .not_valid_after(now + datetime.timedelta(days=365))
            # Python 3.13 refuses a chain without key identifiers.
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        pair = KeyPair(self._directory / f"{self._issued}.crt", self._directory / f"{self._issued}.key")
        self._issued += 1
        pem = serialization.Encoding.PEM
        pair.certificate.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        pair.key.write_bytes(
            key.private_bytes(
                pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
        )
        return pair


def _name(user: str, groups: Sequence[str]) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, user)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
