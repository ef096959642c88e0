"""How far a judge that turns 6 points harsher or kinder moves the reported difference.

Each answer has a quality from 0 to 1, and the judge passes those that reach its bar. The candidate rewrites a third of
the answers. Every seed runs the product three times: with a steady judge, a harsher one and a kinder one.

A judge with another bar also sees another true difference, since other answers lie near that bar. "The true difference"
is counted from the qualities alone, and is what any method that judges both runs alike must report.
"""

import json
import os
import random
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import mean

import gaugeline

CASES, SEEDS, BAR, DRIFT = 1_000, 10, 0.3, 0.06

JUDGE = """
import json, os, re
async def judge(case):
    passed = float(re.search(r"quality=([0-9.]+)", case.input)[1]) >= float(os.environ["JUDGE_BAR"])
    return json.dumps({"label": "pass" if passed else "fail", "reason": "by its quality"})
"""
RUBRIC = "{metric: good, scope: Quality, label_values: [pass, fail], pass_rule: [Good], fail_rule: [Bad]}"
SUITE = """
dataset: cases.jsonl
targets: {old: {provider: recorded, column: old}, new: {provider: recorded, column: new}}
judges: {main: {provider: python, function: "judge.py:judge"}}
metrics: {good: {scorer: judge, rubric: rubric.yaml}}
"""


def trial(seed):
    """By the judge's drift: the reported difference, that of the two runs' own scores, and the true one."""
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as name, closing(gaugeline.Workspace.local(name)) as workspace:
        folder, lines, qualities = Path(name), [], []
        for n in range(CASES):
            old = chance.random()
            new = chance.random() if n % 3 == 0 else old
            qualities.append((round(old, 4), round(new, 4)))
            lines.append(json.dumps({"input": f"q{n}", "old": f"quality={old:.4f}", "new": f"quality={new:.4f}"}))
        files = {"cases.jsonl": "\n".join(lines), "judge.py": JUDGE, "rubric.yaml": RUBRIC, "suite.yaml": SUITE}
        for file, text in files.items():
            (folder / file).write_text(text)
        os.environ["JUDGE_BAR"] = str(BAR)
        base = gaugeline.run(folder / "suite.yaml", target="old", workspace=workspace).run
        differences = {}
        for drift in (0, DRIFT, -DRIFT):
            os.environ["JUDGE_BAR"] = str(BAR + drift)
            run = gaugeline.run(folder / "suite.yaml", target="new", against=base, workspace=workspace).run
            true = 100 * mean((new >= BAR + drift) - (old >= BAR + drift) for old, new in qualities)
            differences[drift] = (run.comparison.overall.delta, run.overall.score - base.overall.score, true)
        return differences


def main():
    trials = [trial(seed) for seed in range(SEEDS)]
    print(f"{CASES:,} cases, {SEEDS} seeds. Movement of the difference, in points (target: at most 1)")
    for label, drift in (("harsher", DRIFT), ("kinder", -DRIFT)):
        for side, name in enumerate(("Gaugeline", "scores as first judged", "the true difference")):
            moved = [each[drift][side] - each[0][side] for each in trials]
            print(f"  {label:8} {name:24} mean {mean(moved):+.2f}, largest {max(moved, key=abs):+.2f}")


if __name__ == "__main__":
    main()
