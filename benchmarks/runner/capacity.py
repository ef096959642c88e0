"""How well default settings fill a service: the whole command's time against the ideal, which is work / capacity.

python benchmarks/runner/capacity.py [--peers FOLDER] [--row NAME]...

Gaugeline gets work for an ideal time of 30 s. P95 is taken at the service over all calls, probing included.
"""

import json
import random

from harness import enter_namespace, load, options_parser, run

IDEAL = 30  # seconds
ROWS = {"refuse-7": (7, "refuse", 0.1)} | {
    f"{spread}-{capacity}": (capacity, "queue", seconds)
    for capacity, seconds in ((48, 0.1), (2, 0.1), (10, 0.1), (200, 1))
    for spread in ("queue", "tenfold")
}
ROWS_WITH_PEERS = ("refuse-7", "queue-48")


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--row", choices=ROWS, action="append")
    parser.add_argument("--peer-cases", type=int, help="at most so many for peers, which take minutes on all")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    enter_namespace(options.peers)
    run("Gaugeline", [0] * 20, (1, "queue", 0))  # caches bytecode
    for row in options.row or ROWS:
        capacity, overload, seconds = service = ROWS[row]
        works = [seconds] * round(IDEAL * capacity / seconds)
        if tenfold := row.startswith("tenfold"):
            rng = random.Random(options.seed)
            works = [seconds * 10 ** rng.random() / 3.909 for _ in works]  # log-uniform, with the same mean
        target = "under 3% refused" if overload == "refuse" else "P95 within 2x"
        print(f"{row} (target: at most {1.3 if tenfold else 1.2}x, {target})")
        show("Gaugeline", works, service)
        for peer in ("Inspect", "promptfoo") if options.peers and row in ROWS_WITH_PEERS else ():
            show(peer, works[: options.peer_cases], service, options.peers)


def show(tool, works, service, peers=None):
    measured = run(tool, works, service, peers)
    seen, ideal = measured.seen, sum(works) / service[0]
    figures = [f"{measured.wall / ideal:.2f}x the ideal {ideal:.1f} s for {len(works):,} cases"]
    if service[1] == "refuse":
        figures.append(f"{seen['refused'] / (seen['refused'] + seen['answered']):.1%} refused")
    else:
        figures.append(f"P95 {p95(seen['latencies']) / p95(works):.2f}x unloaded")
    if tool == "Gaugeline":
        usage = json.loads(measured.out)["runs"][0]["usage"]
        figures.append(f"reported P95 {usage['latency_p95_ms'] / 1000 / p95(works):.2f}x at {usage['concurrency']}")
    if seen["answered"] < len(works):
        figures.append(f"{len(works) - seen['answered']:,} cases lost")
    print(f"  {tool}: {', '.join(figures)} ({load()})")


def p95(values):
    return sorted(values)[int(0.95 * len(values))]


if __name__ == "__main__":
    main()
