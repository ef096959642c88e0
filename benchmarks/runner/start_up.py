"""`--help` beside `import openai` and the peers' own `--help`: the best of several runs, taken in turn.

python benchmarks/runner/start_up.py [--peers FOLDER]
"""

import tempfile

from harness import GAUGELINE, enter_namespace, load, measure, options_parser, promptfoo


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    enter_namespace(options.peers)
    commands = {"gaugeline --help": [GAUGELINE, "--help"]}
    if peers := options.peers:
        commands["import openai"] = [peers / "python/bin/python", "-c", "import openai"]
        commands["inspect --help"] = [peers / "python/bin/inspect", "--help"]
        commands["promptfoo --help"] = [promptfoo(peers), "--help"]
    with tempfile.TemporaryDirectory() as folder:
        turns = [[measure(command, folder) for command in commands.values()] for _ in range(options.runs)]
    best = [(min(run.wall for run in runs), min(run.cpu for run in runs)) for runs in zip(*turns, strict=True)]
    print(f"target: no slower than `import openai` ({load()})")
    for name, (wall, cpu) in zip(commands, best, strict=True):
        print(f"  {name}: {wall:.2f} s, {cpu:.2f} s of CPU; Gaugeline takes {best[0][0] / wall:.2f}x of that time")


if __name__ == "__main__":
    main()
