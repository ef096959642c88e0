"""A reader's language and theme: what they chose, or else what their browser says."""

import re

from fastapi import Request, Response

from gaugeline.ui.languages import LANGUAGES

THEMES = ("system", "light", "dark")
PREFERENCES = {"language": tuple(LANGUAGES), "theme": THEMES}
_ACCEPTED = re.compile(r"(?:^|,)\s*([a-z]+)[a-z0-9-]*\s*(?:;\s*q=([01](?:\.\d+)?))?")


def request_language(request: Request) -> str:
    accepted = _ACCEPTED.findall(request.headers.get("accept-language", "").lower())
    ranked = sorted(accepted, key=lambda each: -float(each[1] or 1))
    known = (name for name, weight in ranked if name in LANGUAGES and float(weight or 1))
    return _chosen(request, "language") or next(known, "en")


def request_theme(request: Request) -> str:
    return _chosen(request, "theme") or "system"


def save_preference(response: Response, name: str, value: str) -> None:
    response.set_cookie(f"gaugeline_{name}", value, max_age=365 * 24 * 3600, httponly=True)


def _chosen(request: Request, name: str) -> str | None:
    value = request.cookies.get(f"gaugeline_{name}")
    return value if value in PREFERENCES[name] else None
