"""Makes one HTML file of a template, its scripts and their data."""

import base64
import hashlib
import json
import zlib
from collections.abc import Sequence
from importlib import resources

import jinja2

from scheduler.report import figures


def render(template: str, scripts: Sequence[str], data: object, **context: object) -> bytes:
    """The page's policy lets the browser run these scripts and no other, and fetch nothing."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": figures.counted, "some_of": figures.some_of, "whole": figures.whole}
    page = environment.get_template(template).render(
        scripts=scripts,
        hashes=[_base64(hashlib.sha256(script.encode()).digest()) for script in scripts],
        # Compressed, it is a quarter of the size, and no name in it can end its element.
        data=_base64(zlib.compress(json.dumps(data, separators=(",", ":"), allow_nan=False).encode())),
        **context,
    )
    return page.encode(errors="backslashreplace")


def own_scripts(*names: str) -> list[str]:
    folder = resources.files(__package__) / "scripts"
    return [(folder / name).read_text("utf-8") for name in ("page.js", *names)]


def plotly_script() -> str:
    return (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
