"""Explains reason codes and translates scorers' comments, for people who read the results.

Scores store a code and an English comment, so this happens only when they are shown. The texts are in
`locales/reasons.toml`.
"""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_PLACEHOLDERS = {
    **dict.fromkeys("ab", rf"{_QUOTED}(?:, {_QUOTED})*+(?:, …)?"),
    **dict.fromkeys("nm", r"\d[\d,.e+-]*(?<!,)"),
    **dict.fromkeys("xy", "[A-J]+(?: or [A-J]+)*"),
    **dict.fromkeys(("code", "unit"), "[a-z_]+"),
    **dict.fromkeys(("text", "name", "comment"), ".+?"),
}
_CLAUSE = rf"(?:{_QUOTED}|[^;]|;(?! ))++"  # A semicolon inside quotes does not end it.
MAX_NESTING = 3  # As in "turn 2: content_filtered: not_found: missing: 'tea'".


def explain_reason(code: str, language: str = "en") -> str | None:
    """Return what the reason code of a score means, or None if the code is not built in."""
    group, colon, _ = code.partition(":")
    if texts := _catalogue()["reasons"].get(group + colon):
        return str(texts[language])
    return _rubric_reasons(language).get(code)


def explain_error(code: str, language: str = "en") -> str | None:
    """Return what the code of a failed call to the target means, or None if the code is not built in."""
    texts = _catalogue()["errors"].get(code)
    return str(texts[language]) if texts else None


def translate_comment(comment: str, reason: str, language: str) -> str:
    """Return a built-in scorer's comment in another language. A judge's or a user's own words are left as they are."""
    if language == "en" or not comment:
        return comment
    return _translate(comment, reason, language, MAX_NESTING)


def _translate(comment: str, reason: str, language: str, depth: int) -> str:
    """Translate a comment as a whole, or else each of the clauses that a scorer joined with semicolons."""
    if comment == reason and depth < MAX_NESTING:  # A turn without a comment is described by its reason.
        return explain_reason(reason, language) or comment
    templates = _templates(language, reason) + _templates(language, None)
    clauses = re.findall(rf"(?:\A|; )({_CLAUSE})", comment)
    # Only a template with a semicolon of its own may match several clauses at once.
    spanning = [(pattern, translation) for pattern, translation in templates if "；" in translation]
    if whole := _fill(comment, reason, language, depth, spanning if len(clauses) > 1 else templates):
        return whole
    translated = [_fill(clause, reason, language, depth, templates) or clause for clause in clauses]
    return comment if translated == clauses else "；".join(translated)


def _fill(text: str, reason: str, language: str, depth: int, templates: list[tuple[re.Pattern[str], str]]) -> str:
    """Return the translation of the first template that matches the text, or an empty string."""
    for pattern, translation in templates if depth >= 0 else ():
        if not (found := pattern.fullmatch(text)):
            continue
        values = found.groupdict()
        if code := values.get("code"):
            if code not in _catalogue()["reasons"]:
                continue
            values["code"] = explain_reason(code, language)
        for name in values.keys() & {"comment", "unit"}:
            values[name] = _translate(values[name], code or reason, language, depth - 1)
        return translation.format_map(values)
    return ""


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "locales/reasons.toml").read_text(encoding="utf-8"))


def _templates(language: str, reason: str | None) -> list[tuple[re.Pattern[str], str]]:
    """Return the patterns and translations of one reason's own comments, or with None those of any reason."""
    by_reason = _catalogue()["comments_by_reason"][language]
    templates = _catalogue()["comments"][language] if reason is None else by_reason.get(reason, {})
    return [(_as_pattern(template), translation) for template, translation in templates.items()]


@cache
def _as_pattern(template: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(\w+)\\\}", lambda it: f"(?P<{it[1]}>{_PLACEHOLDERS[it[1]]})", re.escape(template)))


@cache
def _rubric_reasons(language: str) -> dict[str, str]:
    """Return the meanings that the built-in rubrics give to their reason codes."""
    from gaugeline.core.yaml_file import YamlFile  # Most reports need no rubric.

    paths = sorted((Path(__file__).parent / "judging/rubrics").glob(f"*.{language}.yaml"))
    meanings = (each for path in paths for each in (YamlFile(path).data or {}).get("reasons", {}).items())
    return {code: text[:1].upper() + text[1:] for code, text in meanings}
