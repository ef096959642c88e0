"""Importing 100,000 cases from each kind of file, beside just parsing that file and hashing its rows.

python benchmarks/file_kinds.py [csv json xlsx parquet yaml images]
"""

import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from importing import CASES, command, write

PARSERS = {
    "jsonl": "map(json.loads, open(path, encoding='utf-8'))",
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


def main(folder, kinds):
    write(folder / "a.jsonl", range(CASES))
    imported(folder, "a.jsonl")
    for kind in (kind for kind in kinds if kind != "images"):
        command(folder, f"export a --out b.{kind}")
        bare = float(subprocess.check_output([sys.executable, "-c", BARE.format(PARSERS[kind]), folder / f"b.{kind}"]))
        seconds, megabytes = imported(folder, f"b.{kind}")
        print(f"{kind:8} {seconds:5.2f} s {seconds / bare:5.1f}x {megabytes:4.0f} MB  target: 12x, 300 MB", flush=True)
    if "images" in kinds:
        images(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or ["jsonl", "json", "csv", "xlsx", "parquet", "images"])
