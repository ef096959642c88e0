"""How many people's names masking replaces in public text, and how much other text it changes.

    python benchmarks/names.py FOLDER [--part dev|test] [--errors N]

The rules were developed on the `dev` part, and `test` is held out. FOLDER holds these files from GitHub, whose labels
are the work of the people who made each data set:

    hltcoe/golden-horse                  weiboNER_2nd_conll.{dev,test}
    OYE93/Chinese-NLP-Corpus             example.{dev,test}, from NER/People's Daily
    UniversalNER/UNER_English-EWT        en_ewt-ud-{dev,test}.iob2
    leondz/emerging_entities_17          emerging.dev.conll, emerging.test.annotated
    google-research-datasets/dstc8-schema-guided-dialogue    sgd/{dev,test}/dialogues_*.json

GAUGELINE_REFERENCE_DATA adds customers' questions without labels (Banking77 and CrossWOZ), where any change counts as
false. Their even rows are `dev`, and their odd rows `test`.

A name counts as masked if none of its words is left. For a Chinese name, it is enough that the whole is gone.
"""

import argparse
import csv
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gaugeline.lib.text.names import find_names
from gaugeline.traces.masking import Masker

PRIVATE_PEOPLE = {"recipient_name", "receiver", "contact_name", "therapist_name", "stylist_name"}
PUBLIC_PEOPLE = {"actors", "artist", "cast", "directed_by", "director", "starring"}


class Sample(NamedTuple):
    texts: list[str]  # masked together, as the turns of one trace are
    names: list[str]  # each mention that should be masked
    optional: tuple[str, ...] = ()  # people whose masking is neither asked for nor false


def tagged(path: Path, word: int, tag: int, person: str, *, chinese: bool = False) -> Iterator[Sample]:
    """A sentence at a time, from a file with one token a line."""
    for block in re.split(r"\n\s*\n", path.read_text(encoding="utf-8")):
        rows = [line.split() for line in block.splitlines() if not line.startswith("# ")]
        tokens = [(row[word][0] if chinese else row[word], row[tag]) for row in rows if len(row) > tag]
        joint, names = "" if chinese else " ", list[str]()
        for token, label in tokens:
            if label == f"B-{person}":
                names.append(token)
            elif label == f"I-{person}" and names:
                names[-1] += joint + token
        written = re.search(r"^# text = (.*)", block, re.MULTILINE)
        if tokens:
            yield Sample([written[1] if written else joint.join(token for token, _ in tokens)], names)


def dialogues(folder: Path) -> Iterator[Sample]:
    for path in sorted(folder.glob("dialogues_*.json")):
        for dialogue in json.loads(path.read_bytes()):
            slots = [
                (slot["slot"], turn["utterance"][slot["start"] : slot["exclusive_end"]])
                for turn in dialogue["turns"]
                for frame in turn["frames"]
                for slot in frame["slots"]
            ]
            yield Sample(
                [turn["utterance"] for turn in dialogue["turns"]],
                [value.partition(",")[0] for slot, value in slots if slot in PRIVATE_PEOPLE],
                tuple(value for slot, value in slots if slot in PUBLIC_PEOPLE),
            )


def data_sets(folder: Path, part: str) -> Iterator[tuple[str, Iterator[Sample]]]:
    wnut = "emerging.dev.conll" if part == "dev" else "emerging.test.annotated"
    yield "Schema-Guided Dialogue", dialogues(folder / "sgd" / part)
    yield "English Web Treebank", tagged(folder / f"en_ewt-ud-{part}.iob2", 1, 2, "PER")
    yield "WNUT 2017", tagged(folder / wnut, 0, 1, "person")
    yield "People's Daily", tagged(folder / f"example.{part}", 0, 1, "PER", chinese=True)
    yield "Weibo", tagged(folder / f"weiboNER_2nd_conll.{part}", 0, 1, "PER.NAM", chinese=True)
    if reference := os.environ.get("GAUGELINE_REFERENCE_DATA"):
        half = slice(part == "test", None, 2)
        with Path(reference, "banking77/test.csv").open(encoding="utf-8", newline="") as file:
            yield "Banking77", (Sample([row["text"]], []) for row in list(csv.DictReader(file))[half])
        lines = Path(reference, "crosswoz/test_100.jsonl").read_bytes().splitlines()[half]
        yield "CrossWOZ", (Sample([turn["content"] for turn in json.loads(line)["messages"]], []) for line in lines)


def is_left(name: str, text: str) -> bool:
    if not name.isascii() and " " not in name:
        return name in text
    words = [word for word in re.findall(r"\w{2,}", name) if word not in ("Dr", "Mr", "Ms", "Mrs")]
    return any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) for word in words)


def measure(title: str, samples: Iterator[Sample], errors: int) -> None:
    mentions = texts = changed = 0
    missed, false = list[str](), list[str]()
    for sample in samples:
        masked = "\n".join(Masker(labels=True)(sample.texts))
        mentions += len(sample.names)
        missed += [name for name in sample.names if is_left(name, masked)]
        people = [each.lower().replace(" ", "") for each in (*sample.names, *sample.optional)]
        for text in sample.texts:
            found = {each: each.lower().replace(" ", "") for each in find_names(text)}
            wrong = [name for name, plain in found.items() if not any(plain in it or it in plain for it in people)]
            texts, changed, false = texts + 1, changed + bool(wrong), false + wrong
    recall = f"{100 * (1 - len(missed) / mentions):.1f}% of {mentions:,}" if mentions else "-"
    print(f"{title:<24} masked: {recall:<16} texts with a false name: {100 * changed / texts:.2f}% of {texts:,}")
    if errors:
        print("  missed:", list(dict.fromkeys(missed))[:errors], "\n  false:", list(dict.fromkeys(false))[:errors])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=("dev", "test"), default="dev")
    parser.add_argument("--errors", type=int, default=0, help="show this many misses and false names")
    options = parser.parse_args()
    for title, samples in data_sets(options.folder, options.part):
        measure(title, samples, options.errors)


if __name__ == "__main__":
    main()
