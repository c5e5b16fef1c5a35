"""The control plane's etcd, through its JSON gateway. Its revisions are Kubernetes' resourceVersions."""

import contextlib
import http.client
import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Any

_PAGE = 500  # Keys. The gateway refuses a reply of over 4 MiB.


class Etcd:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def close(self) -> None:
        self._connection.close()

    def revision(self) -> int:
        return int(json.load(self._post("kv/range", {"key": _encode("-")}))["header"]["revision"])

    def read(self, prefix: str) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        query = {**_span(prefix), "limit": _PAGE}
        while True:
            page = json.load(self._post("kv/range", query))
            found |= {
                b64decode(each["key"]).decode(): b64decode(each["value"]) for each in page.get("kvs", [])
            }
            if not page.get("more"):
                return found
            query["key"] = _encode(next(reversed(found)) + "\0")

    def write(self, put: Mapping[str, bytes], delete: Iterable[str]) -> None:
        writes = [{"requestDeleteRange": {"key": _encode(key)}} for key in delete]
        for key, value in put.items():
            writes.append({"requestPut": {"key": _encode(key), "value": b64encode(value).decode()}})
        for start in range(0, len(writes), 100):  # A transaction holds at most 128.
            self._post("kv/txn", {"success": writes[start : start + 100]}).read()

    def first_change(self, prefix: str, after: int) -> int:
        """The revision of the first write under `prefix` after a revision, overwritten since or not."""
        with contextlib.closing(self._connection):  # It reopens by itself.
            watch = self._post("watch", {"create_request": {**_span(prefix), "start_revision": after + 1}})
            while not (events := json.loads(watch.readline())["result"].get("events")):
                pass
            return int(events[0]["kv"]["mod_revision"])

    def _post(self, path: str, body: Mapping[str, Any]) -> http.client.HTTPResponse:
        self._connection.request("POST", f"/v3/{path}", json.dumps(body).encode())
        response = self._connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"etcd refused {path}: {response.read()!r}")
        return response


def _span(prefix: str) -> dict[str, str]:
    return {"key": _encode(prefix), "range_end": _encode(prefix[:-1] + chr(ord(prefix[-1]) + 1))}


def _encode(key: str) -> str:
    return b64encode(key.encode()).decode()
