"""The dataset commands on 100,000 cases: CPU beside parsing and hashing the file, and peak memory.

python benchmarks/importing.py [commands json csv xlsx parquet yaml images]

With `commands` alone, set GAUGELINE_DB to an empty PostgreSQL database to measure its client.
"""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 100_000
OTHERS = 5  # datasets of the same size that the store holds for the last import
WORDS = ["".join(random.Random(seed).choices("abcdefghijklmnop", k=5)) for seed in range(5000)]
CHARACTERS = [chr(0x4E00 + number) for number in range(3000)]
TARGET = "target: at most 12x and 300 MB"
PARSERS = {
    "json": "json.load(open(path, encoding='utf-8'))",
    "csv": "csv.DictReader(open(path, encoding='utf-8-sig', newline=''))",
    "xlsx": "python_calamine.load_workbook(path).get_sheet_by_name('Sheet1', load_merged_cells=False).iter_rows()",
    "parquet": "pyarrow.parquet.read_table(path).to_pylist()",
    "yaml": "ruamel.yaml.YAML(typ='base').load(open(path, encoding='utf-8'))",
}
# In a process of its own: a child's peak memory starts from its parent's.
BARE = """
import csv, hashlib, json, sys, time, pyarrow.parquet, python_calamine, ruamel.yaml
path, start = sys.argv[1], time.process_time()
for row in {}:
    hashlib.sha256(repr(row).encode()).digest()
print(time.process_time() - start)
"""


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


def imported(folder, name):
    shutil.rmtree(folder / "home", ignore_errors=True)
    return command(folder, f"import {name} --name a")


def images(folder):
    for number in range(300):
        (folder / f"{number}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + random.randbytes(1_000_000))
    for count in (30, 300):
        (folder / "images.csv").write_text("input,images\n" + "".join(f"q{n},{n}.png\n" for n in range(count)))
        coming, going = imported(folder, "images.csv")[1], command(folder, "export a --out images.jsonl")[1]
        print(f"{count} cases with 1 MB images: import {coming:.0f} MB, export {going:.0f} MB  target: flat")


def file_kind(folder, kind):
    imported(folder, "a.jsonl")
    command(folder, f"export a --out b.{kind}")
    bare = float(subprocess.check_output([sys.executable, "-c", BARE.format(PARSERS[kind]), folder / f"b.{kind}"]))
    seconds, megabytes = imported(folder, f"b.{kind}")
    show(f"import {kind}", seconds, bare, megabytes, TARGET)


def show(label, seconds, bare, megabytes, target):
    print(f"{label:32} {seconds:5.2f} s {seconds / bare:5.1f}x {megabytes:4.0f} MB  {target}", flush=True)


def commands(folder):
    def report(label, text, target=""):
        seconds, megabytes = command(folder, text)
        show(label, seconds, parse_and_hash(folder / "a.jsonl"), megabytes, target)

    shutil.rmtree(folder / "home", ignore_errors=True)
    write(folder / "edited.jsonl", range(CASES), "!")
    write(folder / "more.jsonl", range(-1000, 0))
    report("import", "import a.jsonl --name a", TARGET)
    report("import again", "import a.jsonl --name a")
    for other in range(1, OTHERS + 1):
        write(folder / "b.jsonl", range(other * CASES // 2, other * CASES // 2 + CASES))
        report(f"import beside {other} such datasets", f"import b.jsonl --name b{other}", TARGET)
    report("append 1,000", "import more.jsonl --name a --append")
    report("diff of versions", "diff a@1 a@2")
    report("diff with a file, all changed", "diff a@1 edited.jsonl")
    for text in ("list", "show a", "tag a frozen", "lineage a.jsonl", "export a --out out.jsonl"):
        report(text.split()[0], text)


def main(folder, parts):
    write(folder / "a.jsonl", range(CASES))
    for part in parts:
        if part in PARSERS:
            file_kind(folder, part)
        else:
            {"commands": commands, "images": images}[part](folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or ["commands", "json", "csv", "xlsx", "parquet", "images"])
