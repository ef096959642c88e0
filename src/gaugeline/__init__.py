"""Gaugeline tells you whether a new version of your LLM application may ship.

The public names are those of `gaugeline.public`. They are imported when first used, so that commands start quickly.
"""

from importlib import import_module

TYPE_CHECKING = False  # not that of `typing`, which would be imported before a command can hear Ctrl-C
if TYPE_CHECKING:
    from typing import Any

    from gaugeline.public import *  # noqa: F403


def __getattr__(name: str) -> "Any":
    modules = _public_modules()
    if name == "__all__":
        return list(modules)
    if name not in modules:
        raise AttributeError(f"module 'gaugeline' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(modules[name]), name)
    return value


def __dir__() -> list[str]:
    return list(_public_modules())


def _public_modules() -> dict[str, str]:
    """Return the module of each public name. `public.py` is only read, since running it would import every feature."""
    import ast
    from pathlib import Path

    statements = ast.parse(Path(__file__).with_name("public.py").read_bytes()).body
    imports = (each for each in statements if isinstance(each, ast.ImportFrom))
    return {alias.name: str(each.module) for each in imports for alias in each.names}
