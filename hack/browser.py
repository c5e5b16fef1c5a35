"""A headless Chromium with one page, driven through its DevTools protocol."""

import base64
import contextlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import websocket

from hack import debian
from hack.process import Process

LAPTOP, PHONE = (1366, 768), (375, 667)

_FLAGS = (
    "--remote-debugging-port=0",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
)
_BUSY_AFTER_A_FRAME = """
    new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))
        .then(() => document.body.ariaBusy === "true")
"""


class Browser:
    def __init__(self, socket: websocket.WebSocket) -> None:
        self._socket = socket
        self._ids = itertools.count(1)
        self._events: list[dict[str, Any]] = []
        self._session: dict[str, str] = {}
        self._is_phone = False
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method: str, **parameters: object) -> Any:
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": parameters} | self._session))
        while (message := json.loads(self._socket.recv())).get("id") != number:
            self._events.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def open(self, file: Path, screen: tuple[int, int] = LAPTOP) -> None:
        """Returns once the report has drawn itself."""
        self._load("about:blank")  # Or the last page would draw itself again, at the new size.
        self._is_phone = screen == PHONE
        self.call("Emulation.setTouchEmulationEnabled", enabled=self._is_phone)
        self.resize(*screen)
        self._load(file.resolve().as_uri())
        self._wait_until_drawn()

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 2 if self._is_phone else 1}
        self.call("Emulation.setDeviceMetricsOverride", **size, mobile=self._is_phone)

    def evaluate(self, expression: str) -> Any:
        """Its value once the page has drawn what it was drawing."""
        self._wait_until_drawn()
        return self._value_of(expression)

    def errors(self) -> list[object]:
        """All that the page has thrown or logged since it was opened, and the alerts that it has shown."""
        kinds = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [each for kind in (*kinds, "Page.javascriptDialogOpening") for each in self._happened(kind)]

    def requests(self) -> list[str]:
        return [each["request"]["url"] for each in self._happened("Network.requestWillBeSent")]

    def point(self, selector: str, x: float = 0.5, y: float = 0.5) -> dict[str, float]:
        """Scrolls to an element, and gives the place at these parts of its width and height."""
        found = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{found}.scrollIntoView({{block: 'center'}})")
        self._wait_until_drawn()  # The page hears of the scrolling only with the next frame.
        box = self.evaluate(f"{found}.getBoundingClientRect().toJSON()")
        return {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}

    def hover(self, point: dict[str, float]) -> None:
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)

    def drag(self, *points: dict[str, float]) -> None:
        """With one point it is a click."""
        steps = [("mousePressed", points[0]), *(("mouseMoved", each) for each in points[1:])]
        for kind, point in (*steps, ("mouseReleased", points[-1])):
            self.call("Input.dispatchMouseEvent", type=kind, **point, button="left", buttons=1, clickCount=1)

    def click(self, selector: str) -> None:
        self.drag(self.point(selector))

    def write(self, selector: str, text: str) -> None:
        self.click(selector)
        self.call("Input.insertText", text=text)

    def press(self, key: str) -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def touch(self, *points: dict[str, float]) -> None:
        """With one point it is a tap."""
        for index, point in enumerate(points):
            self.call(
                "Input.dispatchTouchEvent", type="touchMove" if index else "touchStart", touchPoints=[point]
            )
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def screenshot(self) -> bytes:
        """A PNG of the whole page, to whose height the screen is set."""
        self.resize(*self.evaluate("[innerWidth, document.body.offsetHeight]"))
        self._wait_until_drawn()
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def _load(self, url: str) -> None:
        self._events.clear()
        self.call("Page.navigate", url=url)
        while not self._happened("Page.loadEventFired"):
            self._events.append(json.loads(self._socket.recv()))

    def _wait_until_drawn(self) -> None:
        while self._value_of(_BUSY_AFTER_A_FRAME):
            if errors := self.errors():
                raise RuntimeError(f"the page did not draw itself: {errors}")

    def _value_of(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['result']}")
        return reply["result"].get("value")

    def _happened(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event.get("method") == method]


@contextlib.contextmanager
def browser() -> Iterator[Browser]:
    program, variables = debian.chromium()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Chromium's sandbox refuses to run as root.
        flags = [*_FLAGS, f"--user-data-dir={folder}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        process = Process([program, *flags], Path(folder, "log"), env=variables)
        try:
            address = Path(folder, "DevToolsActivePort")
            process.wait_until(lambda: len(address.read_text().split()) == 2)
            port, path = address.read_text().split()
            socket = websocket.create_connection(
                f"ws://127.0.0.1:{port}{path}",
                timeout=120,
                suppress_origin=True,
                http_no_proxy=["127.0.0.1"],
                skip_utf8_validation=True,
            )
            with contextlib.closing(socket):
                yield Browser(socket)
        finally:
            process.stop()
