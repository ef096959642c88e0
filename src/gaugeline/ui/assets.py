"""Stylesheets and scripts. They are looked up in a table, so no request names a file."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

from gaugeline.core.jsonio import digest
from gaugeline.ui.areas import SHELL, folders
from gaugeline.ui.preferences import THEMES
from gaugeline.ui.templating import stylesheet

router = APIRouter()

# A chosen theme settles the question that a stylesheet asks of the system, so each colour is written once.
_ASKS_FOR_DARK = "(prefers-color-scheme: dark)"
_ANSWERS = {"system": _ASKS_FOR_DARK, "dark": "(min-width: 0)", "light": "(max-width: 0)"}
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _sources() -> dict[str, str]:
    paths = {path.name: path for folder in folders().values() for path in folder.glob("static/*")}
    paths["gaugeline.css"] = SHELL / "static" / "gaugeline.css"
    sources = {name: path.read_text(encoding="utf-8") for name, path in paths.items() if path.is_file()}
    sources["gaugeline.css"] = stylesheet() + sources["gaugeline.css"]
    return sources


@cache
def asset_content(name: str, theme: str) -> str:
    return _sources()[name].replace(_ASKS_FOR_DARK, _ANSWERS[theme])


@cache
def asset_url(name: str, theme: str) -> str | None:
    """It changes with the content, so a browser may keep the file for good."""
    return f"/static/{theme}/{name}?v={digest(asset_content(name, theme))[:10]}" if name in _sources() else None


@router.get("/static/{theme}/{name}")
async def asset(theme: str, name: str) -> Response:
    if theme not in THEMES or name not in _sources():
        raise HTTPException(404)
    kept = {"cache-control": "private, max-age=31536000, immutable"}
    return Response(asset_content(name, theme), media_type=_TYPES[Path(name).suffix], headers=kept)
