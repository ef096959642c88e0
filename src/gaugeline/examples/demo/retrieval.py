"""BM25 search over articles.jsonl."""

import json
import math
import re
from collections import Counter
from pathlib import Path

MIN_SCORE = 2.5  # an article that scores less is not about the question
K1, B = 1.2, 0.75  # BM25's usual constants

STOP_WORD = re.compile(
    r"a|an|and|are|at|be|by|can|do|does|for|from|get|have|how|i|if|in|is|it|me|my|of|on|or|s|t|that|the|to"
    r"|we|what|which|will|with|you|your"
)


def terms(text):
    """English words without their endings, and each pair of neighbouring Chinese characters."""
    words = [word for word in re.findall(r"[a-z]+", text.lower()) if not STOP_WORD.fullmatch(word)]
    stems = [re.sub(r"(?<=...)(ing|ed|es|e|s)$", "", word) for word in words]
    return stems + re.findall(r"(?=([\u4e00-\u9fff]{2}))", text)


LINES = Path(__file__).with_name("articles.jsonl").read_bytes().splitlines()
ARTICLES = [json.loads(line) for line in LINES if line.strip()]
# A word in the title counts twice.
TERM_COUNTS = [Counter(terms(article["title"]) * 2 + terms(article["text"])) for article in ARTICLES]
ARTICLES_WITH = Counter(term for counts in TERM_COUNTS for term in counts)
MEAN_LENGTH = sum(counts.total() for counts in TERM_COUNTS) / len(ARTICLES)


def search(question, limit=3):
    """The articles that match, best first."""
    asked = sorted(set(terms(question)))
    scores = [bm25(asked, counts) for counts in TERM_COUNTS]
    ranked = sorted(zip(scores, ARTICLES, strict=True), key=lambda pair: -pair[0])
    return [article for score, article in ranked[:limit] if score >= MIN_SCORE]


def bm25(asked, counts):
    damping = K1 * (1 - B + B * counts.total() / MEAN_LENGTH)
    return sum(rarity(term) * counts[term] * (K1 + 1) / (counts[term] + damping) for term in asked if term in counts)


def rarity(term):
    return math.log((len(ARTICLES) + 1) / (ARTICLES_WITH[term] + 0.5))
