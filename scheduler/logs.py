"""JSON logs, one object a line, on standard error.

Lines about the same things use the same keys: `pod` (namespace/name), `node`, `profile` and `plugin`.
"""

import logging
import sys

import msgspec
import structlog
from structlog.typing import Processor

_encode = msgspec.json.Encoder(enc_hook=str).encode


def _render(event: object, **_: object) -> str:
    try:
        return _encode(event).decode()
    except (TypeError, UnicodeError):
        return _encode({"event": ascii(event)}).decode()


def configure(level: str) -> None:
    threshold = logging.getLevelNamesMapping()[level.upper()]
    common: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    renderer = structlog.processors.JSONRenderer(serializer=_render)
    structlog.configure(
        processors=[*common, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    # Libraries log through the standard module. Their debug lines may hold request headers.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=renderer, foreign_pre_chain=[structlog.stdlib.add_logger_name, *common]
        )
    )
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.INFO), force=True)
    logging.captureWarnings(True)
