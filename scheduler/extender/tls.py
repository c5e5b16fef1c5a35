"""An extender's TLS settings as an `ssl.SSLContext`."""

import contextlib
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scheduler.config import ExtenderConfig


class TLS:
    """Raises `OSError` or `ValueError` if the certificates cannot be loaded."""

    def __init__(self, config: ExtenderConfig) -> None:
        self._tls = tls = config.tls_config
        self._verify = tls.has_ca or not (tls.insecure or config.enable_https)
        self._files = [Path(name) for name in (tls.ca_file, tls.cert_file, tls.key_file) if name]
        self._loaded = self._versions()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """Follows the files as they are rotated. While they are half written, the last good ones serve."""
        if (versions := self._versions()) != self._loaded:
            with contextlib.suppress(OSError, ValueError):
                self._context = self._load()
                self._loaded = versions
        return self._context

    def _versions(self) -> list[int]:
        return [path.stat().st_mtime_ns for path in self._files if path.exists()]

    def _load(self) -> ssl.SSLContext:
        tls = self._tls
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate that it is given
        if not self._verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif tls.has_ca:
            context.load_verify_locations(cadata=_pem(tls.ca_data, tls.ca_file).decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if (tls.cert_data or tls.cert_file) and (tls.key_data or tls.key_file):
            with _as_file(
                _pem(tls.cert_data, tls.cert_file) + b"\n" + _pem(tls.key_data, tls.key_file)
            ) as path:
                context.load_cert_chain(path, password=b"")  # without a password OpenSSL may prompt for one
        return context


def _pem(data: bytes, file: str) -> bytes:
    return data or Path(file).read_bytes()


@contextlib.contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """`ssl` loads keys only by path. A file in memory works on a read-only root and leaves no key on disk."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(data)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(data)
            yield file.name
