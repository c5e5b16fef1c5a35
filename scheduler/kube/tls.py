"""Turns certificates and keys into an SSL context."""

import contextlib
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.kube.errors import CredentialsError


@dataclass(frozen=True, repr=False)
class Tls:
    """PEM data. With no `authority`, the system's authorities are trusted."""

    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = b""
    insecure: bool = False

    def context(self) -> ssl.SSLContext:
        # Not `create_default_context`: from Python 3.13 its strictness rejects many clusters' CAs.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate may be the authority
        if self.insecure and self.authority:
            raise CredentialsError("insecure-skip-tls-verify and a certificate authority exclude each other")
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.authority:
            try:
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise CredentialsError("the certificate authority is not a PEM certificate") from None
        else:
            context.load_default_certs()
        if self.certificate or self.key:
            try:
                with _as_file(self.certificate + b"\n" + self.key) as path:
                    context.load_cert_chain(path, password="")  # never prompt
            except ssl.SSLError:
                raise CredentialsError(
                    "the client certificate and key are not a matching, unencrypted PEM pair"
                ) from None
        return context


@contextlib.contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """OpenSSL reads keys only from files. On Linux this one is in memory and needs no writable disk."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("client-key"), "wb") as memory:
            memory.write(data)
            memory.flush()
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            yield file.name
