"""Picks the sentence that shares most words with the others. Replace `answer` with a call to your application."""

import re
from collections import Counter


def words(text):
    return re.findall(r"[a-z]{4,}|\d+|[一-鿿]", text.lower())


def answer(case):
    article = case.context[0].text
    counts = Counter(words(article))
    sentences = re.split(r"(?<=\.) |(?<=。)", article)
    return max(sentences, key=lambda sentence: sum(counts[word] for word in words(sentence)))
