"""Retrieves by shared words and quotes the best document. Replace `answer` with a call to your application."""

import json
import re
from pathlib import Path

LINES = Path(__file__).with_name("documents.jsonl").read_text(encoding="utf-8").splitlines()
DOCUMENTS = [json.loads(line) for line in LINES]


def terms(text):
    """Longer English words, and pairs of Chinese characters."""
    return {*re.findall(r"[a-z]{4,}", text.lower()), *re.findall(r"(?=([一-鿿]{2}))", text)}


def answer(case):
    def shared(document):
        return len(terms(case.input) & terms(document["text"]))

    found = sorted(filter(shared, DOCUMENTS), key=shared, reverse=True)[:2]
    if found:
        output = f"{found[0]['text']} [{found[0]['id']}]"
    else:
        output = "The handbook does not say." if case.input.isascii() else "资料中没有提到这一点。"
    return {"output": output, "documents": found}
