"""The scorers that measure word or character overlap with a reference: token F1, ROUGE, BLEU, chrF and METEOR."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from operator import add
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import field_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Location, suggest
from gaugeline.core.files import open_bytes, open_text
from gaugeline.core.jsonio import Json, digest
from gaugeline.core.messages import msg
from gaugeline.core.options import SuitePath
from gaugeline.core.suite import Suite
from gaugeline.lib.text.normalize import fold_width
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.tokens import (
    ASCII_WORDS,
    WORDNET_FILES,
    Groups,
    Synonyms,
    WordNet,
    characters,
    count_overlap,
    is_chinese,
    rouge_words,
    stemmer,
    words,
    words_and_numbers,
)
from gaugeline.scorers.base import InferringScorer, SetLevelScorer, scorer
from gaugeline.scorers.matching import Threshold, ThresholdScorer, threshold_score

_ARTICLES = frozenset({"a", "an", "the"})
_FENCE = lazy_re(r"^[ \t]*+(?:`{3,}+|~{3,}+)[\w+-]*+[ \t\r]*+$", re.M)
_PREAMBLE = lazy_re(
    r"\A[\s*#>]*+(?:(?:sure|okay|好的|当然)[,.!。][\s*#]*+)?"
    r"(?:(?:the )?(?:final |correct )?answer(?: is\b|\**:)|(?:最终|正确)?答案?(?:是|为|\**:))",
    re.I,
)


@scorer("token_f1")
class TokenF1(ThresholdScorer):
    """F1 of the words shared with the nearest reference, without letter case, punctuation and English articles."""

    def score(self, case: Case, answer: Answer) -> Score:
        actual, best = _f1_tokens(answer.output), 0.0
        for wanted in map(_f1_tokens, self.expected(case)):
            best = max(best, 2 * count_overlap(wanted, actual) / (len(actual) + len(wanted) or 1))
        return self.score_value(best)


def _f1_tokens(text: str) -> list[str]:
    """Return the tokens to compare. Something is always kept, even if the text is only the option `A` or a tick."""
    found = words_and_numbers(_PREAMBLE.sub("", _FENCE.sub("", fold_width(text))))
    return [word for word in found if word not in _ARTICLES] or found or list(characters(text))


Tokens = Sequence[str | bytes]


class Rouge(ThresholdScorer):
    """The options and tokenising that the ROUGE scorers share."""

    tokens: Literal["auto", "words", "characters"] = "auto"
    """By default characters, punctuation included, against a Chinese reference, and rouge-score's words otherwise."""

    def score(self, case: Case, answer: Answer) -> Score:
        return self._score(case, answer)

    @cached_property
    def _score(self) -> Callable[[Case, Answer], Score]:
        """The scoring function. Options are read once here, since that took a fifth of the time for a sentence."""
        f1, unit, threshold, failure = self.f1, self.tokens, self.threshold, self.failure
        by_reference = self.value is None and self.column is None

        def score(case: Case, answer: Answer) -> Score:
            best, single = 0.0, case.fields.get("reference")
            for reference in (single,) if by_reference and type(single) is str else self.expected(case):
                actual, wanted = _rouge_tokens(answer.output, reference, unit)
                if (value := f1(actual, wanted)) > best:
                    best = value
            return threshold_score(best, threshold, failure)

        return score

    @staticmethod
    def f1(actual: Tokens, wanted: Tokens) -> float:
        raise NotImplementedError


@scorer("rouge1")
class Rouge1(Rouge):
    """F1 of the tokens shared with the nearest reference."""

    @staticmethod
    def f1(actual: Tokens, wanted: Tokens) -> float:
        return 2 * count_overlap(wanted, actual) / (len(actual) + len(wanted))


@scorer("rouge2")
class Rouge2(Rouge):
    """F1 of the pairs of neighbouring tokens shared with the nearest reference."""

    threshold: Threshold = 0.3

    @staticmethod
    def f1(actual: Tokens, wanted: Tokens) -> float:
        if len(actual) < 2 or len(wanted) < 2:
            return 0.0
        distinct = set(pairwise(wanted))
        if len(distinct) == len(wanted) - 1:  # as in most sentences, and then no counting is needed
            shared = len(distinct.intersection(pairwise(actual)))
        else:
            shared = count_overlap(list(pairwise(wanted)), list(pairwise(actual)))
        return 2 * shared / (len(actual) + len(wanted) - 2)


@scorer("rougeL")
class RougeL(Rouge):
    """F1 of the longest common subsequence with the nearest reference."""

    @property
    def f1(self) -> Callable[[Tokens, Tokens], float]:  # type: ignore[override]
        from rapidfuzz.distance.LCSseq import similarity as longest_common  # Only this scorer needs it.

        return lambda actual, wanted: 2 * longest_common(actual, wanted) / (len(actual) + len(wanted))


@lru_cache(maxsize=16)  # the three are mostly used together
def _rouge_tokens(answer: str, reference: str, unit: str) -> tuple[Tokens, Tokens]:
    # Plain English is tokenised as bytes, which is a third quicker.
    if unit != "characters" and answer.isascii() and reference.isascii():
        if plain := reference.encode().translate(ASCII_WORDS).split():
            return answer.encode().translate(ASCII_WORDS).split(), plain
    elif unit == "words" or (unit == "auto" and not is_chinese(reference)):
        tokenize = words if unit == "words" else rouge_words
        if wanted := tokenize(reference):
            return tokenize(answer), wanted
    return characters(answer.lower()), characters(reference.lower())


_BLEU_COUNTS = (*(f"{kind}_{order}" for kind in ("shared", "said") for order in (1, 2, 3, 4)), "reference_length")


@scorer("bleu")
class Bleu(ThresholdScorer, SetLevelScorer, InferringScorer):
    """sacrebleu's sentence BLEU against all references, with its corpus BLEU as the figure `corpus`."""

    detail_names: ClassVar[tuple[str, ...]] = ("corpus",)
    infers_from_turns: ClassVar[bool] = False  # Each turn's own references choose its tokenizer.

    threshold: Threshold = 0.3
    tokenize: Literal["13a", "zh", "intl", "char"] | None = None
    """By default `zh` if at least half of the references are Chinese, else `13a`."""
    ignore_case: bool = False

    def infer_options(self, cases: Iterable[Case]) -> Json:
        return {} if self.tokenize else {"tokenize": self._tokenizer_for(cases)}

    def _tokenizer_for(self, cases: Iterable[Case]) -> str:
        chinese = [is_chinese(reference) for case in cases for reference in self.expected(case)]
        return "zh" if chinese and 2 * sum(chinese) >= len(chinese) else "13a"

    def score(self, case: Case, answer: Answer) -> Score:
        metric = _sacrebleu(self.tokenize or self._tokenizer_for([case]), self.ignore_case)
        found = metric.sentence_score(answer.output, self.expected(case))
        # Its tokenizers would keep the last 65,536 texts in memory.
        for tokenizer in filter(None, (metric.tokenizer, getattr(metric.tokenizer, "_post_tokenizer", None))):
            tokenizer.__call__.cache_clear()
        score = self.score_value(found.score / 100)
        score.counts = dict(zip(_BLEU_COUNTS, [*found.counts, *found.totals, found.ref_len], strict=True))
        return score

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        """Compute corpus BLEU here, because sacrebleu needs integers and counts are averaged over repeats."""
        *counts, wanted = (totals.get(name, 0) for name in _BLEU_COUNTS)
        shared, actual = counts[:4], counts[4:]
        if not (any(shared) and all(actual)):
            return {"corpus": 0.0}
        precision, smoothing = 1.0, 1.0
        for matches, total in zip(shared, actual, strict=True):
            smoothing /= 1 if matches else 2
            precision *= min((matches or smoothing) / total, 1)
        return {"corpus": 100 * math.exp(min(1 - wanted / actual[0], 0)) * precision**0.25}


@cache
def _sacrebleu(tokenize: str, lowercase: bool) -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenize, lowercase=lowercase, effective_order=True, force=True)


CHRF_ORDER = 6  # The longest n-gram, in characters.
RECALL_WEIGHT = 4  # beta squared

_CHRF_COUNTS = [f"{kind}_{order}" for order in range(1, CHRF_ORDER + 1) for kind in ("said", "wanted", "shared")]


@scorer("chrf")
class Chrf(ThresholdScorer, SetLevelScorer):
    """chrF2 of character n-grams up to 6, against the nearest reference. `corpus` is the figure for all cases."""

    detail_names: ClassVar[tuple[str, ...]] = ("corpus",)

    ignore_case: bool = False

    def score(self, case: Case, answer: Answer) -> Score:
        actual = self._characters(answer.output)
        best = max((_chrf_counts(actual, self._characters(reference)) for reference in self.expected(case)), key=_chrf)
        score = self.score_value(_chrf(best) / 100)
        score.counts = dict(zip(_CHRF_COUNTS, best, strict=True))
        return score

    def _characters(self, text: str) -> str:
        return characters(text.lower() if self.ignore_case else text)

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        return {"corpus": _chrf([totals.get(name, 0) for name in _CHRF_COUNTS])}


def _chrf_counts(actual: str, wanted: str) -> list[float]:
    """Count each order's n-grams in the answer, in the reference and in both.

    Only the shorter text's n-grams are held in memory, one order at a time.
    """
    shorter, longer = sorted((actual, wanted), key=len)
    ngrams: Sequence[str] = shorter
    shifted: list[str] = []
    counts: list[float] = []
    for start in range(CHRF_ORDER):
        if start:
            ngrams = list(map(add, ngrams, shorter[start:]))
        shifted.append(longer[start:])
        ours, theirs = max(len(actual) - start, 0), max(len(wanted) - start, 0)
        counts += [ours if theirs else 0, theirs, count_overlap(ngrams, map("".join, zip(*shifted, strict=False)))]
    return counts


def _chrf(counts: Sequence[float]) -> float:
    """Compute chrF from 0 to 100, leaving out the orders that either text is too short for."""
    orders = [each for each in zip(counts[::3], counts[1::3], counts[2::3], strict=True) if each[0] and each[1]]
    if not any(shared for _, _, shared in orders):
        return 0.0
    precision = sum(shared / actual for actual, _, shared in orders) / len(orders)
    recall = sum(shared / wanted for _, wanted, shared in orders) / len(orders)
    return 100 * ((1 + RECALL_WEIGHT) * precision * recall / (RECALL_WEIGHT * precision + recall))


ALPHA, BETA, GAMMA = 0.9, 3, 0.5  # The weight of recall, and the exponent and maximum of the word-order penalty.
MAX_SYNONYM_BYTES = 50_000_000

_GROUPS_HINT = "Give a WordNet folder, or a text file with a group on each line, as in `refund, money back`."

Positions = dict[str, list[int]]  # the positions of a reference's unmatched words, in order


@scorer("meteor")
class Meteor(ThresholdScorer):
    """METEOR: words that match the nearest reference exactly, by stem or as synonyms, with a penalty for word order."""

    language: str = "english"
    """The language of the Snowball stemmer."""
    synonyms: SuitePath | None = None
    """A WordNet folder, or a text file with a group of synonyms on each line."""

    @field_validator("language")
    @classmethod
    def _has_a_stemmer(cls, language: str) -> str:
        import Stemmer

        if language.lower() not in Stemmer.algorithms():
            hint = suggest(language, Stemmer.algorithms())
            problem = msg("there is no stemmer for {name!r} (Chinese needs none). {advice}", name=language, advice=hint)
            raise ValueError(problem)
        return language.lower()

    def prepare(self, suite: Suite) -> None:
        _ = self._synonyms_and_digest

    @cached_property
    def _synonyms_and_digest(self) -> tuple[Synonyms, str | None]:
        if self.synonyms is None:
            return Synonyms(), None
        files = [self.synonyms / name for name in WORDNET_FILES] if self.synonyms.is_dir() else [self.synonyms]
        return _parse_synonyms(self.synonyms, tuple(map(_read_synonyms, files)), self.language)

    def signature(self) -> Any:
        return self.model_dump() | {"synonyms": self._synonyms_and_digest[1]}

    def score(self, case: Case, answer: Answer) -> Score:
        tokenize = self._synonyms_and_digest[0].tokens
        actual, best = tokenize(answer.output), 0.0
        for reference in self.expected(case):
            if wanted := tokenize(reference):
                best = max(best, self._meteor(actual, wanted))
            else:
                best = max(best, self._meteor(list(characters(answer.output)), list(characters(reference))))
        return self.score_value(best)

    def _meteor(self, actual: list[str], wanted: list[str]) -> float:
        """Compute METEOR as NLTK does: each stage runs backwards and takes the last free match.

        Synonyms are looked up for stems, also as in NLTK.
        """
        pairs: dict[int, int] = {}
        free: Positions = {}
        for there, word in enumerate(wanted):
            if word in free:
                free[word].append(there)
            else:
                free[word] = [there]
        left = []
        for here in range(len(actual) - 1, -1, -1):
            if positions := free.get(actual[here]):
                pairs[here] = positions.pop()
            else:
                left.append(here)
        if left and len(pairs) < len(wanted):
            self._match_loosely(actual, left, free, pairs)
        if not pairs:
            return 0.0
        chunks = len([1 for here, there in pairs.items() if pairs.get(here - 1) != there - 1])
        mean = len(pairs) / (ALPHA * len(wanted) + (1 - ALPHA) * len(actual))
        return mean * (1 - GAMMA * (chunks / len(pairs)) ** BETA)

    def _match_loosely(self, actual: list[str], left: list[int], by_word: Positions, pairs: dict[int, int]) -> None:
        """Add to `pairs` the remaining words that match by stem, and then those that match as synonyms."""
        stem = stemmer(self.language)
        free: Positions = {}
        for word, unused in by_word.items():
            if unused:
                root = stem(word)
                free[root] = sorted(free[root] + unused) if root in free else unused
        for here in left:
            if positions := free.get(stem(actual[here])):
                pairs[here] = positions.pop()
        if self.synonyms:
            synonyms_of = self._synonyms_and_digest[0].of
            for here in left:
                if here in pairs:
                    continue
                if found := list(filter(None, map(free.get, synonyms_of(stem(actual[here]))))):
                    pairs[here] = max(found, key=lambda positions: positions[-1]).pop()


def _read_synonyms(path: Path) -> str:
    where, folder = Location(path), Location(path.parent)
    if not path.is_file():
        message = "the WordNet folder has no file {name}"
        raise InputError(message, code="wordnet_file_missing", name=path.name, where=folder, hint=_GROUPS_HINT)
    if path.suffix.lower() in (".json", ".jsonl", ".yaml", ".yml", ".xlsx", ".xls", ".ods", ".zip"):
        message = "synonyms cannot be read from {suffix} files"
        raise InputError(message, code="unsupported_synonym_file", suffix=path.suffix, where=where, hint=_GROUPS_HINT)
    if path.stat().st_size > MAX_SYNONYM_BYTES:
        message = "a file of synonyms may have {limit} MB at most"
        raise InputError(message, code="synonym_file_too_large", limit=MAX_SYNONYM_BYTES // 10**6, where=where)
    with open_bytes(path) as file, open_text(file, path) as text:
        return "\n".join(text.read().removeprefix("\ufeff").splitlines())


@lru_cache(maxsize=2)  # a command prepares its metrics more than once
def _parse_synonyms(path: Path, texts: tuple[str, ...], language: str) -> tuple[Synonyms, str]:
    if len(texts) > 1:
        try:
            return WordNet(dict(zip(WORDNET_FILES, texts, strict=True))), digest(texts)
        except (ValueError, IndexError):
            message = "these files are not WordNet's"
            raise InputError(message, code="invalid_wordnet_files", where=path, hint=_GROUPS_HINT) from None
    if not (groups := Groups(texts[0], language)).groups:
        message = "no line has two or more synonyms"
        raise InputError(message, code="no_synonym_groups", where=path, hint=_GROUPS_HINT)
    return groups, digest(texts)
