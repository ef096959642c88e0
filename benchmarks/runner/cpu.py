"""CPU of the whole process for 20,000 cases: one instant call each, 64 at once, `contains`, all stored.

python benchmarks/runner/cpu.py [--peers FOLDER] [--row plain|streamed]
"""

from statistics import median

from harness import enter_namespace, load, options_parser, run

CASES = 20_000
PEERS = ("pydantic-evals", "promptfoo", "Inspect")
SERVICE = (64, "queue", 0)
SMALL = 20  # cases of a run that caches bytecode, and of one that shows a peer's fixed cost


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--row", choices=["plain", "streamed"])
    parser.add_argument("--pairs", type=int, default=3, help="runs of Gaugeline and the bare loop, in turn")
    parser.add_argument("--peer-cases", type=int, default=2000, help="fewer than 20,000 are scaled up")
    parser.add_argument("--peer", choices=PEERS, action="append", help="run only this one")
    options = parser.parse_args()
    enter_namespace(options.peers)
    run("Gaugeline", [0] * SMALL, SERVICE)
    for row in [options.row] if options.row else ["plain", "streamed"]:
        settings = {"works": [0] * CASES, "service": SERVICE, "at_once": 64, "streamed": row == "streamed"}
        pairs = [(run("Gaugeline", **settings), run("bare loop", **settings)) for _ in range(options.pairs)]
        ours, bare = (median(each.cpu for each in side) for side in zip(*pairs, strict=True))
        memory = max(each.megabytes for each, _ in pairs)
        print(f"{row}: Gaugeline {ours:.2f} s, bare loop {bare:.2f} s ({load()})")
        print(f"  {ours / bare:.2f}x the bare loop (target: at most 2.5x) in {memory:.0f} MB (target: 150 MB)")
        if options.peers and row == "plain":
            for peer in options.peer or PEERS:
                beside(peer, ours, options.peers, options.peer_cases)


def beside(peer, ours, peers, cases):
    measured = run(peer, [0] * cases, SERVICE, peers, at_once=64)
    assert measured.seen["answered"] >= cases, f"{peer} did not ask every case"
    cpu, note = measured.cpu, ""
    if cases != CASES:
        fixed = run(peer, [0] * SMALL, SERVICE, peers, at_once=64).cpu
        cpu = fixed + (measured.cpu - fixed) * (CASES - SMALL) / (cases - SMALL)
        note = f"; scaled from {fixed:.1f} s for {SMALL} cases and {measured.cpu:.1f} s for {cases:,}"
    print(f"  {peer}: {cpu:.0f} s, {cpu / ours:.1f}x Gaugeline (target: 7x), {measured.megabytes:.0f} MB{note}")


if __name__ == "__main__":
    main()
