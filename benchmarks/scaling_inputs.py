"""The inputs of scaling.py: a seeded project of any shape, in Chinese."""

import csv
import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate, cycle, islice

SCORERS = ["contains", "token_f1", "refusal", "blocklist", "rougeL", "chrf", "exact", "bleu"]
JUDGE = (
    'def judge(case):\n    return \'{"reason": "x", "label": "%s"}\' % ("fail" if "无法" in case.input else "pass")\n'
)
RUBRIC = {"metric": "kind", "scope": "Kindness.", "label_values": ["pass", "fail"]}
RUBRIC |= {"pass_rule": ["It helps."], "fail_rule": ["It does not."]}


@dataclass(frozen=True)
class Shape:
    cases: int = 40
    characters: int = 60  # of an answer; a question has a quarter as many
    metrics: int = 2
    tasks: int = 2
    runs: int = 0  # earlier ones, of which every second is gated
    judged: bool = True


def write_project(folder, shape):
    def write(name, value):
        (folder / name).write_text(value if isinstance(value, str) else json.dumps(value))

    with (
        (folder / "cases.jsonl").open("w") as first,
        (folder / "edited.jsonl").open("w") as second,
        (folder / "corpus.txt").open("w") as corpus,
        (folder / "log.jsonl").open("w") as log,
        (folder / "labels.csv").open("w", newline="") as labels,
    ):
        labelled = csv.writer(labels)
        labelled.writerow(["case_id", "metric", "label"])
        for number, case in enumerate(_cases(shape)):
            print(json.dumps(case, ensure_ascii=False), file=first)
            print(json.dumps(case | ({} if number % 10 else {"reference": "已退款"}), ensure_ascii=False), file=second)
            print(case["b"] if number % 50 else case["input"], file=corpus)
            said = {"time": datetime.now(UTC).isoformat(), "input": case["input"], "output": case["b"]}
            print(json.dumps(said | ({} if number % 10 else {"feedback": "down"})), file=log)
            if number % 10 == 0:
                labelled.writerow(
                    [case["id"], "kind" if shape.judged else "correct", "pass" if number % 70 else "fail"]
                )
    others = enumerate(islice(cycle(SCORERS), 1, shape.metrics))
    metrics = {"correct": {"scorer": "contains"}} | {f"m{number}": {"scorer": scorer} for number, scorer in others}
    targets = {f"release-{column}": {"provider": "recorded", "column": column} for column in "ab"}
    suite = {"name": "shop", "dataset": "stock@1", "targets": targets, "metrics": metrics}
    write("queued.yaml", suite)
    write("live.yaml", suite | {"metrics": {"safe": {"scorer": "blocklist"}}})
    if shape.judged:
        suite["judges"] = {"main": {"provider": "python", "function": "judge.py:judge"}}
        metrics["kind"] = {"scorer": "judge", "rubric": "kind.yaml"}
    write("suite.yaml", suite)
    write("kind.yaml", "".join(f"{key}: {json.dumps(value)}\n" for key, value in RUBRIC.items()))
    write("judge.py", JUDGE)
    write("prompt.txt", "请礼貌地回答。\n" * shape.characters)
    write("model.yaml", {"provider": "openai", "base_url": "http://127.0.0.1:9/v1", "model": "never-called"})


def _cases(shape):
    chance = random.Random(0)
    letters = [chr(code) for code in chance.sample(range(0x4E00, 0x9FA0), 3000)]
    words = ["，", "。", *("".join(chance.choices(letters, k=2)) for _ in range(20_000))]
    weights = list(accumulate(1 / rank for rank in range(10, len(words) + 10)))

    def text(characters):
        return "".join(chance.choices(words, cum_weights=weights, k=characters // 2))

    for number in range(shape.cases):
        case = {"id": f"c{number}", "task": f"task{number % shape.tasks}", "tags": [f"t{number % 11}"]}
        case |= {"input": f"订单 {number} {text(shape.characters // 4)}？", "reference": "已发货"}
        said = text(shape.characters)
        ends = {"a": chance.random() < 0.9, "b": chance.random() < 0.8}
        yield case | {column: said + ("，已发货。" if right else "，无法查询。") for column, right in ends.items()}
