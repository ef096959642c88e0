"""The log of `serve` and `worker`: one JSON object a line, on standard error."""

import json
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from gaugeline.core.keys import KeyHider
from gaugeline.ui.output import echo


class _JsonLines(logging.Formatter):
    """Formats a record as one line of JSON. Extra fields are passed as `extra={"fields": {…}}`."""

    def __init__(self) -> None:
        super().__init__()
        self._hide = KeyHider(["GAUGELINE_TOKEN", "GAUGELINE_DB"])

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (kind := record.exc_info[0]):
            # The exception's message is left out, since it may quote a case or an answer.
            line["error"] = kind.__name__
            line["stack"] = "".join(["Traceback (most recent call last):\n", *traceback.format_tb(record.exc_info[2])])
        return self._hide(json.dumps(line, ensure_ascii=False, default=str))


def log_notice(text: str) -> None:
    """Print a line for a person at a terminal, or else log it."""
    if sys.stderr.isatty():
        echo(text, err=True)
    else:
        logging.getLogger("gaugeline").info(text)


@contextmanager
def json_logs() -> Iterator[None]:
    """Log as JSON within the block. A terminal gets only warnings and errors, and so do other libraries' loggers."""
    handler, root, ours = logging.StreamHandler(), logging.getLogger(), logging.getLogger("gaugeline")
    handler.setFormatter(_JsonLines())
    root.addHandler(handler)
    ours.setLevel(logging.WARNING if sys.stderr.isatty() else logging.INFO)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        ours.setLevel(logging.NOTSET)
        root.removeHandler(handler)
