"""Maps an answer to one of a fixed set of labels."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from gaugeline.lib.text.conclusions import Mention, concluded, narrowed_by_bold, plain
from gaugeline.lib.text.json_answers import NotJsonError, find_json
from gaugeline.lib.text.normalize import CJK
from gaugeline.lib.text.patterns import lazy_re

_JOINT = lazy_re(r"(?<=[^\W_])[\s_-]++(?=[^\W_])")
_WRAPPING = " \n\"'.。!?*[]【】「」"
_LABEL_KEYS = lazy_re(r"label|category|class|intent|sentiment|answer|result|标签|类别|分类|意图|情感|答案|结果", re.I)
_EVERYDAY = lazy_re(rf"no|none|not|others?|all|any|some|both|neither|else|其[他它]|[{CJK}]", re.I)
_EVERYDAY_BEFORE = lazy_re(r"\b(?:each|at|any) \Z", re.I)
_WITHIN_CHINESE = lazy_re(rf"(?<=[{CJK}])(?<![是为為于於选選或不])")
# The sentence goes on after the word, and with no reason, no alternative and no new clause.
_RUNS_ON = lazy_re(
    r"[ -](?!(?:or|because|since|as|but|so|here|category|class|label|i|it|you|we|they|that|this|there|the|is the)\b)\w"
    rf"|(?!的\W|的\Z|[或类類]|[还還]是|因[为為])[{CJK}]",
    re.I,
)


def label_key(text: str) -> str:
    """`Card_arrival` and `"card arrival".` have the same."""
    text = plain(text).casefold()
    return _JOINT.sub(" ", text.strip(_WRAPPING) or text)


class LabelSet:
    def __init__(self, wordings: Mapping[str, Sequence[str]]) -> None:
        """From each label and the other ways to say it. Raises ValueError if two labels cannot be told apart."""
        self._by_key: dict[str, str] = {}
        for label, others in wordings.items():
            for key in map(label_key, (label, *others)):
                if not key:
                    raise ValueError("a label is empty")
                if self._by_key.setdefault(key, label) != label:
                    raise ValueError(f"the labels {self._by_key[key]!r} and {label!r} both read as {key!r}")
        self._longest = max(map(len, self._by_key), default=0)

    def named(self, text: str) -> str | None:
        """The label that the whole text is."""
        return self._by_key.get(label_key(text)) if len(text) < 2 * self._longest + 100 else None

    def found_in(self, answer: str) -> list[str]:
        """One label if the answer settles on it; else none, or those that it leaves open."""
        if label := self.named(answer):
            return [label]
        if "{" in answer and (labels := self._in_json(answer)) is not None:
            return labels
        return narrowed_by_bold(self._in_prose, answer)

    def _in_prose(self, answer: str) -> list[str]:
        text = plain(answer)
        matches = (match for match in self._pattern.finditer(text) if not _is_everyday_use(match))
        found = ((match, self.named(match[0])) for match in matches)
        return concluded(text, (Mention(*match.span(), label) for match, label in found if label))

    def _in_json(self, answer: str) -> list[str] | None:
        with suppress(NotJsonError):
            if isinstance(data := find_json(answer), dict):
                named = {key: self.named(str(value)) for key, value in data.items()}
                stated = [label for key, label in named.items() if _LABEL_KEYS.fullmatch(key)]
                if stated or any(named.values()):
                    return list(dict.fromkeys(filter(None, stated or named.values())))
        return None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """The longest first, so that `card_not_working` is not found in `virtual_card_not_working`."""
        return re.compile("|".join(map(_as_pattern, sorted(self._by_key, key=len, reverse=True))) or "(?!)", re.I)


def _is_everyday_use(match: re.Match[str]) -> bool:
    """Whether a label such as `no`, `other` or 是 is only a word of its sentence, as in "there is no fee"."""
    if not _EVERYDAY.fullmatch(match[0]):
        return False
    text, (start, end) = match.string, match.span()
    ends_a_word = not match[0].isascii() and _WITHIN_CHINESE.match(text, start)
    return bool(ends_a_word or _EVERYDAY_BEFORE.search(text, max(start - 6, 0), start) or _RUNS_ON.match(text, end))


def _as_pattern(key: str) -> str:
    first, rest = re.escape(key[0]), re.escape(key[1:]).replace(r"\ ", "[ _-]?")
    if len(key) == 1 and key.isascii():
        first = f"(?-i:{first.upper()})"  # not the article
    # The look-behind follows the first letter, so that most labels are ruled out by one comparison.
    opens = r"(?<![a-z0-9_].)(?<![a-z0-9][.-].)" if key[0].isascii() else ""
    return first + opens + rest + (r"(?![a-z0-9_]|[.'-][a-z0-9])" if key[-1].isascii() else "")
