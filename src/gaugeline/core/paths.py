"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, it takes `~old.csv` for a file's name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
