"""The dataset commands on 100,000 cases: CPU beside parsing and hashing the file, and peak memory.

python benchmarks/importing.py     (set GAUGELINE_DB to an empty PostgreSQL database to measure its client)
"""

import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 100_000
OTHERS = 5  # datasets of the same size that the store holds for the last import
WORDS = ["".join(random.Random(seed).choices("abcdefghijklmnop", k=5)) for seed in range(5000)]
CHARACTERS = [chr(0x4E00 + number) for number in range(3000)]


def write(path, numbers, ending=""):
    """Half are in Chinese."""
    with path.open("w", encoding="utf-8") as file:
        for number in numbers:
            rng = random.Random(number)
            text = "".join(rng.choices(CHARACTERS, k=70)) if number % 2 else " ".join(rng.choices(WORDS, k=35))
            cut = len(text) * 2 // 5
            case = {"id": f"c{number}", "input": text[:cut] + "？", "reference": text[cut:] + ending}
            file.write(json.dumps(case | {"task": f"t{number % 9}", "tags": ["a"]}, ensure_ascii=False) + "\n")


def parse_and_hash(path):
    start = time.process_time()
    with path.open("rb") as file:
        for line in file:
            json.loads(line)
            hashlib.sha256(line).digest()
    return time.process_time() - start


def command(folder, text):
    """CPU seconds and megabytes, start-up included."""
    arguments = [sys.executable, "-m", "gaugeline", "dataset", *text.split()]
    environment = os.environ | {"GAUGELINE_HOME": str(folder / "home")}
    with subprocess.Popen(arguments, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`dataset {text}` failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(folder):
    def report(label, text, target=""):
        seconds, megabytes = command(folder, text)
        ratio = seconds / parse_and_hash(folder / "a.jsonl")
        print(f"{label:32} {seconds:5.2f} s {ratio:5.1f}x {megabytes:4.0f} MB  {target}", flush=True)

    write(folder / "a.jsonl", range(CASES))
    write(folder / "edited.jsonl", range(CASES), "!")
    write(folder / "more.jsonl", range(-1000, 0))
    target = "target: at most 12x and 300 MB"
    report("import", "import a.jsonl --name a", target)
    report("import again", "import a.jsonl --name a")
    for other in range(1, OTHERS + 1):
        write(folder / "b.jsonl", range(other * CASES // 2, other * CASES // 2 + CASES))
        report(f"import beside {other} such datasets", f"import b.jsonl --name b{other}", target)
    report("append 1,000", "import more.jsonl --name a --append")
    report("diff of versions", "diff a@1 a@2")
    report("diff with a file, all changed", "diff a@1 edited.jsonl")
    for text in ("list", "show a", "tag a frozen", "lineage a.jsonl", "export a --out out.jsonl"):
        report(text.split()[0], text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
