"""The ways of changing a text. Each looks only at the mask, so it cannot touch what must be kept."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random

from gaugeline.generation.perturbing import wording
from gaugeline.generation.perturbing.masking import KEPT, KEPT_WORD

CHARACTERS_PER_EDIT = {True: 15, False: 40}  # by whether the text is Chinese
MAX_EDITS = 20

_LETTER = "A-Za-z\u00c0-\u024f'’"
_LONG_WORD = re.compile(rf"(?<![{_LETTER}{KEPT}])[A-Za-z][a-z]{{3,}}+(?![{_LETTER}{KEPT}])")
_NEGATING_PREFIX = re.compile(r"(?i)(?:un|in|im|il|ir|de|dis|non|mis)?")
_GAP = re.compile(r"(?<=[a-z]) (?=[a-z])|(?<=[\u4e00-\u9fff])(?=[\u4e00-\u9fff])")
_PAUSE = re.compile(r"(?<=[a-z\u4e00-\u9fff])(?:[，？！]|[,?!](?=\s|\Z))")

Edit = tuple[int, int, str]


@dataclass(frozen=True, slots=True)
class Original:
    text: str
    mask: str
    chinese: bool

    def edited(self, edits: Sequence[Edit], random: Random) -> str:
        """With a few of the edits, more in a longer text."""
        wanted = min(1 + len(self.text) // CHARACTERS_PER_EDIT[self.chinese], MAX_EDITS, len(edits))
        pieces, done = [], 0
        for start, end, instead in sorted(random.sample(edits, wanted)):
            if start >= done:
                pieces += [self.text[done:start], instead]
                done = end
        return "".join(pieces) + self.text[done:]

    def opened(self, opening: str) -> str:
        """Unchanged if it starts with code or data, which must keep its line."""
        return (
            opening + self.text
            if self.text[:1].isalnum() and (self.mask[0] != KEPT or "\n" not in self.text)
            else self.text
        )


class _Swaps:
    def __init__(self, table: dict[str, list[str]]) -> None:
        self._table = table
        entries = sorted(table, key=len, reverse=True)
        english = "|".join(each for each in entries if each.isascii()) or "(?!)"
        chinese = "|".join(each for each in entries if not each.isascii())
        self._pattern = re.compile(rf"(?<![{_LETTER}{KEPT}])(?ai:{english})(?![{_LETTER}{KEPT}])|{chinese}")

    def edits(self, original: Original, random: Random) -> Iterable[Edit]:
        for match in self._pattern.finditer(original.mask):
            start, end = match.span()
            instead = random.choice(self._table[match[0].lower()])
            if instead.isascii() and not match[0].isascii():  # else it could join an identifier beside it
                instead = f"{' ' if start else ''}{instead} "
            yield start, end, instead


_HOMOPHONES, _COLLOQUIAL, _FOREIGN = map(_Swaps, (wording.HOMOPHONES, wording.COLLOQUIAL, wording.OTHER_LANGUAGE))


def typo(original: Original, random: Random) -> str:
    slips = [(*word.span(), _slip(word[0], random)) for word in _LONG_WORD.finditer(original.mask)]
    harmless = [edit for edit in slips if edit[2] != original.text[edit[0] : edit[1]] and not KEPT_WORD.match(edit[2])]
    return original.edited([*harmless, *_HOMOPHONES.edits(original, random)], random)


def _slip(word: str, random: Random) -> str:
    """The first letter stays, and so does a prefix such as un-."""
    prefix = _NEGATING_PREFIX.match(word)
    at = random.randrange(min(max(prefix.end() if prefix else 0, 1), len(word) - 2), len(word) - 1)
    letter, following = word[at], word[at + 1]
    neighbour = random.choice(wording.KEYBOARD[letter])
    slips = [following + letter, letter * 2 + following]
    if len(word) > 4:  # in a shorter word these mostly make another word
        slips += [following, neighbour + following]
    return word[:at] + random.choice(slips) + word[at + 2 :]


def colloquial(original: Original, random: Random) -> str:
    if edits := list(_COLLOQUIAL.edits(original, random)):
        return original.edited(edits, random)
    return original.opened(random.choice(wording.CASUAL_OPENINGS[original.chinese]))


def noise(original: Original, random: Random) -> str:
    edits = [(*gap.span(), gap[0] + " ") for gap in _GAP.finditer(original.mask)]
    edits += [(*pause.span(), pause[0] * random.randint(2, 3)) for pause in _PAUSE.finditer(original.mask)]
    text = original.edited(edits, random)
    if original.mask.rstrip().endswith(KEPT):
        return text if edits else text + wording.SIGNATURES[original.chinese][0]
    return text + random.choice(wording.STRAY_ENDINGS[original.chinese] + wording.SIGNATURES[original.chinese])


def mixed(original: Original, random: Random) -> str:
    edits = [edit for edit in _FOREIGN.edits(original, random) if edit[2].isascii() == original.chinese]
    if edits:
        return original.edited(edits, random)
    return original.opened(random.choice(wording.FOREIGN_OPENINGS[original.chinese]))


METHODS: dict[str, Callable[[Original, Random], str]] = {
    "typo": typo,
    "colloquial": colloquial,
    "noise": noise,
    "mixed": mixed,
}
