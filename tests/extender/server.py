"""A scriptable extender on loopback, in threads of its own."""

import contextlib
import json
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """An exact reply, for when JSON with status 200 will not do."""

    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG = object()  # no answer until the server closes
HANG_UP = object()  # the connection is closed with no answer


def offered(request):
    """The names of the nodes in a filter or prioritize request, in either form."""
    return request["NodeNames"] or [node["metadata"]["name"] for node in request["Nodes"]["items"]]


def keep(wanted, reason="refused by the extender", *, unresolvable=False):
    """A filter that passes the nodes named in `wanted`."""

    def answer(request):
        failed = {name: reason for name in offered(request) if name not in wanted}
        reply = {"FailedAndUnresolvableNodes" if unresolvable else "FailedNodes": failed}
        if request["NodeNames"]:
            return {**reply, "NodeNames": [name for name in request["NodeNames"] if name in wanted]}
        items = [node for node in request["Nodes"]["items"] if node["metadata"]["name"] in wanted]
        return {**reply, "Nodes": {"items": items}}

    return answer


def score(scores):
    """A prioritize that gives these scores by node name, and 0 to the rest."""
    return lambda request: [{"Host": name, "Score": scores.get(name, 0)} for name in offered(request)]


def allow_preemption(wanted):
    """A preempt that keeps the candidates named in `wanted`, with all their victims."""

    def answer(request):
        candidates = request["NodeNameToMetaVictims"] or {
            node: {**victims, "Pods": [{"UID": pod["metadata"]["uid"]} for pod in victims["Pods"]]}
            for node, victims in request["NodeNameToVictims"].items()
        }
        return {"NodeNameToMetaVictims": {node: each for node, each in candidates.items() if node in wanted}}

    return answer


def bind_in(cluster):
    """A bind that really binds."""

    def answer(request):
        name, namespace = request["PodName"], request["PodNamespace"]
        binding = {"metadata": {"name": name, "uid": request["PodUID"]}, "target": {"name": request["Node"]}}
        path = f"/api/v1/namespaces/{namespace}/pods/{name}/binding"
        status, body = cluster.control_plane.request("POST", path, binding)
        return {"Error": "" if status == 201 else body.decode()}

    return answer


class ExtenderServer:
    """`with ExtenderServer(filter=keep({"a"})) as server:`; `server.config()` is its `extenders` entry.

    A verb's answer is JSON data, a `Reply`, `HANG`, `HANG_UP`, or a function from the request to one of
    these. `answers` may be changed at any time. `requests[verb]` has the bodies received. With a
    `certificate` (a `KeyPair`) it serves TLS, and with `client_ca` it demands a client certificate.
    """

    def __init__(self, *, certificate=None, client_ca=None, **answers):
        self.answers = answers
        self.requests = {verb: [] for verb in ("filter", "prioritize", "preempt", "bind", *answers)}
        self.closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.extender = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            if client_ca:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(client_ca)
            self._server.socket = context.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}/extender"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def config(self, **fields):
        verbs = {
            f"{verb}Verb": verb
            for verb in ("filter", "prioritize", "preempt", "bind")
            if verb in self.answers
        }
        return {"urlPrefix": self.url, "weight": 1, **verbs, **fields}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # the client gave up, or refused our certificate
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        extender = self.server.extender
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        verb = self.path.removeprefix("/extender/")
        answer = extender.answers.get(verb, Reply(b"no such verb", 404))
        if self.headers["Content-Type"] != "application/json":
            answer = Reply(b"not JSON", 415)
        extender.requests.setdefault(verb, []).append(request)
        if callable(answer):
            answer = answer(request)
        if answer is HANG:
            extender.closing.wait()
        if answer is HANG_UP or extender.closing.is_set():
            self.close_connection = True
            return
        reply = answer if isinstance(answer, Reply) else Reply(json.dumps(answer).encode())
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)
