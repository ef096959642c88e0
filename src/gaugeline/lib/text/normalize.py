"""Makes texts equal that differ only in how they were typed."""

import re
import unicodedata

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
"""For a character class: the scripts that are written without spaces."""

# Not NFKC as a whole, which would make 10² equal to 102.
_PLAIN_FORMS = {
    **{chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFFEF)},
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
    **dict.fromkeys("\u2010\u2011\u2212", "-"),
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("“”", '"'),
}
_OTHER_FORM = re.compile(f"[{''.join(_PLAIN_FORMS)}]")
_IS_CJK = r"[^\x00-\u2fff]"  # wide enough for spacing, and far quicker to compile than the exact ranges
_SPACE_BETWEEN_SCRIPTS = re.compile(rf" (?:(?<={_IS_CJK} )(?=[!-~])|(?<=[!-~] )(?={_IS_CJK}))")


def fold_width(text: str) -> str:
    """Full-width forms, curly quotes, special spaces and hyphens become the plain ones."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _OTHER_FORM.sub(lambda form: _PLAIN_FORMS[form[0]], text))


def normalize(text: str, *, fold_case: bool = False) -> str:
    """Also drops surrounding space, and the optional space between Chinese and Latin, as in `7 天`."""
    text = fold_width(text).strip().replace("\r\n", "\n")
    if not text.isascii():
        text = _SPACE_BETWEEN_SCRIPTS.sub("", text)
    return text.casefold() if fold_case else text


def without_full_stop(text: str) -> str:
    """An ellipsis stays, and so does a stop that is the whole text."""
    return text[:-1] if len(text) > 1 and text[-1] in ".。" and text[-2] not in ".。" else text


def excerpt(text: str, limit: int = 80) -> str:
    """In quotes and on one line, for a comment."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(texts: list[str], limit: int = 5) -> str:
    return ", ".join(map(excerpt, texts[:limit])) + (", …" if len(texts) > limit else "")
