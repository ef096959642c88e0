"""Gaugeline tells you whether a new version of your LLM application may ship.

The public names are those of `gaugeline.public`. They are imported when first used, so that commands start quickly.
"""

from importlib import import_module

TYPE_CHECKING = False  # not that of `typing`, which would be imported before a command can hear Ctrl-C
if TYPE_CHECKING:
    from typing import Any

    from gaugeline.public import *  # noqa: F403


def __getattr__(name: str) -> "Any":
    public = import_module("gaugeline.public")
    names = [each for each in vars(public) if not each.startswith("_")]
    if name == "__all__":
        return names
    if name not in names:
        raise AttributeError(f"module 'gaugeline' has no attribute {name!r}")
    return getattr(public, name)


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
