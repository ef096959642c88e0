"""Near-duplicate search: growth to 100,000 cases, speed beside datasketch, and what it finds in MuCGEC.

pip install --no-deps --target /tmp/peers datasketch
PYTHONPATH=/tmp/peers GAUGELINE_REFERENCE_DATA=... python benchmarks/near_duplicates.py
"""

import csv
import json
import os
import random
import time
from itertools import combinations
from pathlib import Path

from datasketch import MinHash, MinHashLSH
from rapidfuzz import fuzz

from gaugeline.core.case import Case
from gaugeline.datasets.quality.duplicates import DuplicateFinder

DATA = Path(os.environ["GAUGELINE_REFERENCE_DATA"])
PEER_CASES = 20_000


def ours(texts):
    repeats = DuplicateFinder()
    for number, text in enumerate(texts):
        repeats.add(Case({"id": str(number), "input": text}))
    founders = {str(number): str(number) for number in range(len(texts))}
    return [list(map(int, ids)) for _, ids in repeats.near_duplicates(90, founders)]


def peer(texts):
    """By its quickest route, `bulk`, with as many hashes as ours and the same shingles and confirmation."""
    widths = [3 if text.isascii() else 2 for text in texts]
    shingles = (
        [text[at : at + width].encode() for at in range(len(text))] for text, width in zip(texts, widths, strict=True)
    )
    index, pairs = MinHashLSH(threshold=0.5, num_perm=64), []
    for number, signature in enumerate(MinHash.bulk(shingles, num_perm=64)):
        for other in index.query(signature):
            if fuzz.ratio(texts[number], texts[other]) >= 90:
                pairs.append([other, number])
        index.insert(number, signature)
    return pairs


def timed(search, texts):
    start = time.process_time()
    groups = search(texts)
    return time.process_time() - start, groups


def pairs_of(groups):
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def varied(count, chinese, english):
    """Real words in a random order, half in each language. Every tenth case is the one before it with an edit."""
    rng, texts = random.Random(1), []
    for number in range(count):
        if number % 10 == 9:
            at = rng.randrange(len(texts[-1]))
            texts.append(texts[-1][:at] + "x" + texts[-1][at + 1 :])
        elif rng.random() < 0.5:
            texts.append(" ".join(rng.choices(english, k=rng.randint(8, 20))))
        else:
            texts.append("".join(rng.choices(chinese, k=rng.randint(8, 20))))
    return texts


def templated(count, chinese, english):
    rng = random.Random(2)
    return [
        f"Please tell me the status of my order {rng.randrange(10**9)} about {' '.join(rng.choices(english, k=3))}"
        for _ in range(count)
    ]


def main():
    rows = [json.loads(line) for line in (DATA / "mucgec/cases.jsonl").read_bytes().splitlines()]
    texts = [text for row in rows for text in (row["input"], row["reference"][0])]
    edited = {(at, at + 1) for at in range(0, len(texts), 2) if fuzz.ratio(texts[at], texts[at + 1]) >= 90}
    for name, search in (("gaugeline", ours), ("datasketch", peer)):
        found = pairs_of(search(texts))
        unrelated = sum(first // 2 != second // 2 for first, second in found)
        print(f"{name} on MuCGEC: finds {len(found & edited)} of {len(edited)} (target 95%);", end=" ")
        print(f"{unrelated} of {len(found)} reported pairs join different sentences (target under 1%)")

    chinese = [text[at : at + 2] for text in texts for at in range(0, len(text), 2)]
    with (DATA / "banking77/test.csv").open(newline="", encoding="utf-8") as file:
        english = [word for row in csv.DictReader(file) for word in row["text"].lower().split() if word.isascii()]
    for make in (varied, templated):
        cases = make(100_000, chinese, english)
        (small, _), (large, groups) = timed(ours, cases[:25_000]), timed(ours, cases)
        print(
            f"{make.__name__}: 100,000 cases take {large:.1f} s, {large / small:.1f}x the CPU of 25,000 (linear is 4x)"
        )
        if make is varied:
            planted = {(at - 1, at) for at in range(9, len(cases), 10)}
            print(f"  finds {len(planted & pairs_of(groups)):,} of {len(planted):,} planted pairs")
        # The peer's time on templates grows with the square of the cases.
        few = cases[: PEER_CASES if make is varied else PEER_CASES // 10]
        (mine, _), (theirs, _) = timed(ours, few), timed(peer, few)
        print(f"  on {len(few):,} cases, {theirs / mine:.1f}x as fast as datasketch (target 5x)")


if __name__ == "__main__":
    main()
