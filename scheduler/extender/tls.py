"""An extender's TLS settings as an `ssl.SSLContext` that follows its files."""

import contextlib
import ssl
from pathlib import Path

from scheduler.config import ExtenderConfig
from scheduler.kube.errors import CredentialsError
from scheduler.kube.tls import Tls


class ReloadingTls:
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
        authority = _pem(tls.ca_data, tls.ca_file) if tls.has_ca else b""
        if tls.has_ca and not authority:  # `Tls` would trust the system's authorities instead.
            raise ValueError("the certificate authority's file is empty")
        certificate = key = b""
        if (tls.cert_data or tls.cert_file) and (tls.key_data or tls.key_file):
            certificate, key = _pem(tls.cert_data, tls.cert_file), _pem(tls.key_data, tls.key_file)
            if not (certificate and key):
                raise ValueError("the client certificate's file or its key's is empty")
        try:
            return Tls(authority, certificate, key, insecure=not self._verify).context()
        except CredentialsError as error:
            raise ValueError(str(error)) from None


def _pem(data: bytes, file: str) -> bytes:
    return data or Path(file).read_bytes()
