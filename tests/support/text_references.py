"""Real texts, and the tools that the overlap scorers must equal."""

import csv
import json
import shutil
import warnings
from itertools import pairwise
from pathlib import Path

from Stemmer import Stemmer

WORDNET = Path("/usr/share/wordnet")


def english_pairs(data):
    """An answer and its references: questions of one intent, then GPT-4's answers beside their prompts."""
    with (data / "banking77/test.csv").open(newline="", encoding="utf-8") as file:
        questions = [row["text"] for row in csv.DictReader(file)]
    rows = map(json.loads, (data / "ifeval/gpt4_responses.jsonl").read_bytes().splitlines())
    english = [row for row in rows if all(ord(each) < 0x250 or each in "‘’“”–—…" for each in "".join(row.values()))]
    sentences = [(questions[at], questions[at + 1 : at + 2 + at % 3]) for at in range(0, len(questions) - 4, 7)]
    paragraphs = [(row["response"], [row["prompt"], other["response"]]) for row, other in pairwise(english)]
    return sentences, paragraphs


class Snowball:
    """For NLTK, whose own Porter stemmer differs."""

    stem = staticmethod(Stemmer("english").stemWord)


class NoWordNet:
    def synsets(self, word):
        return []


def nltk_wordnet(folder):
    """NLTK's reader over a copy of Debian's files, which lack the list of lexicographer files."""
    import nltk
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class Reader(WordNetCorpusReader):
        def map_wn(self, version="wordnet"):
            return None

    root = shutil.copytree(WORDNET, folder / "wordnet", ignore=shutil.ignore_patterns("bin", "pixmaps", "wnres"))
    (root / "lexnames").write_text("".join(f"{number:02} file{number} 0\n" for number in range(45)))
    nltk.data.path.append(str(folder))
    with warnings.catch_warnings(action="ignore"):
        return Reader(str(root), None)
