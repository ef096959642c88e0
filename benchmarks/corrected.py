"""How often the corrected score's interval holds the truth, and how wide it is beside that of the labels alone.

Seeded simulations of 1,000 cases, read by the code that `judge audit` and the gate use.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.labelling import Judge, simulate, simulate_change

JUDGES = {
    "10 points too kind": Judge(truth=0.7, kind=1 / 3, harsh=0),
    "10 points too kind, and noisy": Judge(truth=0.7, kind=0.45, harsh=0.05),
    "10 points too kind, near the top": Judge(truth=0.88, kind=0.833, harsh=0),
    "2 points too kind": Judge(truth=0.7, kind=0.067, harsh=0),
    "never wrong": Judge(truth=0.7, kind=0, harsh=0),
    "guessing": Judge(truth=0.7, kind=0.8, harsh=0.2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("Targets: coverage of at least 93%; with a judge 10 points too kind, a width under 1 of the labels' own.")
    print(f"{'judge':34} labels  coverage   bias  width / labels alone  coverage of a 3-point drop")
    for name, judge in JUDGES.items():
        for labels in (100, 20):
            found, change = simulate(judge, labels, trials), simulate_change(judge, 0.03, labels, trials // 4)
            print(f"{name:34} {labels:6} {found.coverage:9.1%} {found.bias:+6.2f} {found.width:21.2f} {change:27.1%}")


if __name__ == "__main__":
    main()
