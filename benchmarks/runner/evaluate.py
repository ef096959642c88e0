"""CPU of `evaluate` beside pydantic-evals, with an instant function and one rule. Only Gaugeline stores its results.

python benchmarks/runner/evaluate.py [--peers FOLDER]
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import enter_namespace, load, measure, options_parser

CASES = 10_000
ROUNDS = 5

# Each script prints the CPU of the evaluation itself, after its imports and a small run.
SHARED = """
import sys, time
def plain(asked): return "Your order has shipped."
async def awaited(asked): return "Your order has shipped."
function, size, at_once = globals()[sys.argv[1]], int(sys.argv[2]), int(sys.argv[3]) or None
def rows(size): return [{"input": f"Where is order {n} of {size}?", "reference": "shipped"} for n in range(size)]
def cpu_of(work):
    started = time.process_time()
    work()
    return time.process_time() - started
"""
OURS = """
import gaugeline
def run(size, **more):
    result = gaugeline.evaluate(rows(size), function, ["contains"], **more)
    assert (result.run.cases, result.run.overall.score) == (size, 100)
    return result
"""
THEIRS = """
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains
def run(size):
    cases = [Case(inputs=row["input"], evaluators=[Contains(row["reference"])]) for row in rows(size)]
    report = Dataset(name="bench", cases=cases).evaluate_sync(function, max_concurrency=at_once, progress=False)
    assert (len(report.cases), report.averages().assertions) == (size, 1)
"""
LARGE = "run(2); print(cpu_of(lambda: run(size)))"
GATED = """
base = run(size)
def gated(): assert run(size, against=base).verdict == "pass"
print(sorted(cpu_of(gated) for _ in range(11))[5])
"""


def cpu(python, script, function, size, at_once=0):
    """The CPU of the whole process, and of the evaluation alone."""
    with tempfile.TemporaryDirectory() as folder:
        measured = measure([python, "-c", SHARED + script, function, str(size), str(at_once)], Path(folder))
    return measured.cpu, json.loads(measured.out)


def main():
    options = options_parser(__doc__).parse_args()
    enter_namespace(options.peers)
    tools = {"Gaugeline": (sys.executable, OURS, 0)}
    if options.peers:
        peer = options.peers / "python/bin/python"
        tools |= {"pydantic-evals": (peer, THEIRS, 0), "pydantic-evals, 8 at once": (peer, THEIRS, 8)}
    for python, script, _ in tools.values():
        cpu(python, script + LARGE, "plain", 2)  # caches bytecode
    for function, title in (("plain", "A plain function"), ("awaited", "An async function")):
        rounds = [
            [cpu(python, script + LARGE, function, CASES, at_once) for python, script, at_once in tools.values()]
            for _ in range(ROUNDS)
        ]
        medians = [[median(each) for each in zip(*of_tool, strict=True)] for of_tool in zip(*rounds, strict=True)]
        print(f"{title}, {CASES:,} cases ({load()}); the target is at most 0.5 of the peer")
        for name, (whole, alone) in zip(tools, medians, strict=True):
            ratios = f"Gaugeline takes {medians[0][0] / whole:.2f} and {medians[0][1] / alone:.2f} of that"
            print(f"  {name}: process {whole:.2f} s, evaluation {alone:.2f} s" + f"; {ratios}" * (name != "Gaugeline"))
    _, warm = cpu(sys.executable, OURS + GATED, "plain", 100)
    print(f"100 cases and a verdict in a warm process: {warm:.3f} s (target: under 0.1 s)")


if __name__ == "__main__":
    main()
