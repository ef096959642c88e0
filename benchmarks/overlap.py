"""`dataset overlap` on a corpus of 1 GB: memory beside a corpus of 50 MB, CPU beside parsing, and what it finds.

GAUGELINE_REFERENCE_DATA=... python benchmarks/overlap.py [MEGABYTES]
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(os.environ["GAUGELINE_REFERENCE_DATA"])
PLANTED = 300  # exact copies, and as many edited ones


def questions():
    with (DATA / "banking77/test.csv").open(newline="", encoding="utf-8") as file:
        english = [row["text"] for row in csv.DictReader(file)]
    return english + [json.loads(line)["input"] for line in (DATA / "mucgec/cases.jsonl").read_bytes().splitlines()]


def documents():
    """Real prose that holds none of the questions: English answers and Chinese encyclopaedia passages."""
    [responses] = (DATA / "ifeval").glob("*response*.jsonl")
    [passages] = (DATA / "cmrc2018").glob("*dev*.json")
    english = [json.loads(line)["response"] for line in responses.read_bytes().splitlines()]
    return english + [passage["context_text"] for passage in json.loads(passages.read_bytes())]


def edited(text, rng):
    """One letter or character in twenty is replaced."""
    characters = list(text)
    for at in rng.sample([at for at, each in enumerate(text) if each.isalpha()], max(1, len(text) // 20)):
        characters[at] = "x" if text.isascii() else "某"
    return "".join(characters)


def write_corpus(path, megabytes, copies, one_line):
    prose, rng = documents(), random.Random(0)
    end = b" " if one_line else b"\n"
    filler = b"".join(json.dumps({"text": text}, ensure_ascii=False).encode() + end for text in prose)
    with path.open("wb") as file:
        while file.tell() < megabytes * 10**6:
            file.write(filler)
        for copy in copies:
            file.write(json.dumps({"text": f"{rng.choice(prose)} {copy} {rng.choice(prose)}"}).encode() + end)


def run(folder):
    """The ids found and those not checked, CPU seconds, and peak memory in MB."""
    command = [sys.executable, "-m", "gaugeline", "dataset", "overlap", "cases.jsonl", "corpus.jsonl", "--json"]
    environment = os.environ | {"GAUGELINE_HOME": str(folder / "home"), "GAUGELINE_DB": ""}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    found = {int(match["case_id"]) for match in result["matches"]}
    return found, set(map(int, result["unchecked"])), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def parsing_time(path):
    start = time.process_time()
    with path.open("rb") as file:
        for line in file:
            json.loads(line)
    return time.process_time() - start


def main(megabytes=1000):
    texts, rng = questions(), random.Random(1)
    chosen = rng.sample(range(len(texts)), 2 * PLANTED)
    exact, near = set(chosen[:PLANTED]), set(chosen[PLANTED:])
    copies = [texts[number] if number in exact else edited(texts[number], rng) for number in chosen]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = folder / "corpus.jsonl"
        cases = (json.dumps({"id": str(number), "input": text}) for number, text in enumerate(texts))
        (folder / "cases.jsonl").write_text("\n".join(cases))
        write_corpus(corpus, 50, [], one_line=False)
        alarms, _, _, small = run(folder)
        print(f"50 MB with no copy: {len(alarms)} false alarms among {len(texts):,} questions; {small:.0f} MB")
        for one_line in (False, True):
            write_corpus(corpus, megabytes, copies, one_line)
            found, unchecked, seconds, memory = run(folder)
            cost = "as one line" if one_line else f"{seconds / parsing_time(corpus):.1f}x the CPU of json.loads alone"
            print(f"{megabytes:,} MB: {seconds:.1f} s, {cost}; {memory / small:.2f}x the memory (target: no growth)")
        for kind, planted in (("exact", exact), ("edited", near)):
            print(f"{kind} copies: {len(planted & found)} of {PLANTED}; {len(planted & unchecked)} too short to check")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
