"""How well `traces coverage` finds the intents that a dataset lacks, beside picking questions at random.

Usage: python benchmarks/coverage_gaps.py BANKING77_TEST_CSV
Ten of the 77 intents get no case; the others get 15 each. The remaining 25 questions of every intent are the traffic.
"""

import csv
import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from gaugeline.traces.coverage import find_uncovered

CASES_EACH, SEEDS = 15, range(100, 110)


def trial(by_intent: dict[str, list[str]], absent: int, seed: int) -> tuple[int, int, int, int]:
    """How many questions are flagged rightly, are flagged, should be, and are asked."""
    chance, cases, asked = random.Random(seed), [], {}
    left_out = chance.sample(sorted(by_intent), absent)
    for intent, texts in by_intent.items():
        mixed = chance.sample(texts, len(texts))
        cases += [] if intent in left_out else mixed[:CASES_EACH]
        asked |= dict.fromkeys(mixed[CASES_EACH:], intent in left_out)
    truth = list(asked.values())
    flagged = [truth[at] for group in find_uncovered(list(asked), [1] * len(asked), cases) for at in group.members]
    return sum(flagged), len(flagged), sum(truth), len(truth)


def main() -> None:
    by_intent = defaultdict(list)
    with Path(sys.argv[1]).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            by_intent[row["category"]].append(row["text"])
    right, flagged, lacking, asked = map(fmean, zip(*(trial(by_intent, 10, seed) for seed in SEEDS), strict=True))
    print(f"precision {right / flagged:.0%} (at random {lacking / asked:.0%}), recall {right / lacking:.0%}")
    _, flagged, _, asked = map(fmean, zip(*(trial(by_intent, 0, seed) for seed in SEEDS), strict=True))
    print(f"with no intent left out, {flagged / asked:.0%} of the traffic is still flagged")


if __name__ == "__main__":
    main()
