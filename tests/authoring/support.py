"""What the tests of plugins share."""

import contextlib
import json
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from hack.deploy import ROOT

EXAMPLES = ROOT / "examples"


def write(directory, files):
    for name, source in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"))
    return directory


def enabling(*names, disabled=(), **profile):
    plugins = {
        "enabled": [{"name": name} for name in names],
        "disabled": [{"name": name} for name in disabled],
    }
    return {"profiles": [{"schedulerName": "berth", "plugins": {"multiPoint": plugins}, **profile}]}


def reservation(namespace, *nodes):
    return {
        "apiVersion": "example.com/v1",
        "kind": "Reservation",
        "metadata": {"name": namespace},
        "spec": {"namespace": namespace, "nodes": list(nodes)},
    }


@contextlib.contextmanager
def prometheus(loads):
    """Answers instant queries on loopback with `loads`, as they then are. Gives its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            samples = [{"metric": {"node": name}, "value": [0, load]} for name, load in dict(loads).items()]
            self.send_response(200 if self.path.startswith("/api/v1/query?query=") else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(json.dumps({"status": "success", "data": {"result": samples}}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
