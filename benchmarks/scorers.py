"""Every rule scorer on short, 10 KB and 100 KB answers, ordinary and awkward: ten times the text, how much more CPU?

python benchmarks/scorers.py [SCORER ...]
"""

import json
import sys
import time

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.scorers.base import scorer
from gaugeline.scorers.ifeval import INSTRUCTIONS, arguments_of

SIZES = (100, 10_000, 100_000)  # bytes
LINEAR = 20  # linear growth is 10 and quadratic 100; the rest is for noise
NOT_RULES = {"python", "judge", "pairwise", "similarity", "robustness"}  # they time a function, a service or a parent
TOO_QUICK = 0.0005  # seconds at 100 KB, under which a ratio is noise

ORDINARY = {
    "English": "Your **order** 1,204 ships in 3 days [1]. Sorry, option B is not a refund; call us.\n\n",
    "Chinese": "您的订单将在 3 天内发货【1】，共 1.5 万元。抱歉，选项 B 不支持退款！\n",
}
REPEATED = [" ", "\n", "a", "A", "1", "好", "一", ".", "*", "`", "[", "{", "(", '"', "<", "-", "@", "\\", ":", "|"]
REPEATED += ["A ", "A,", "1,", "1.", "1 ", "1=", "a@", "a.", "a:", "[1]", "sk-", "```\n", '{"a":', ",a:1", "one "]
REPEATED += ["refund ", "not refund ", "answer: ", "I do not know but ", "我不能", "13800138000 ", "token="]
TEXTS = ORDINARY | {repr(each): each for each in REPEATED}

ARGUMENTS = {"relation": "at least", "language": "en", "keywords": ["refund"], "forbidden_words": ["tea"]}


def argument(name):
    if name.startswith(("num_", "nth_")) or name.endswith("frequency"):
        return 2
    return ARGUMENTS.get(name.removeprefix("let_").removeprefix("capital_"), "a")


CHECKS = [{"id": name} | {each: argument(each) for each in arguments_of(name).model_fields} for name in INSTRUCTIONS]
CHECKS += [
    "不超过 20 个字，至少 3 句话，必须包含“退款”",
    "no markdown, 2 paragraphs, 3 bullets, in JSON",
    {"equals": "a"},
]
SETTINGS = {  # options, and the case's fields
    "regex": ({"value": r"\bSO-\d{6}\b"}, {}),
    "number": ({}, {"reference": "3 days"}),
    "math": ({}, {"reference": "3"}),
    "choice": ({}, {"reference": "B", "input": "What is it?\nA. refund\nB. order"}),
    "label": ({"labels": ["refund", "order", "退款", *(f"card_topic_{n}" for n in range(74))]}, {"reference": "order"}),
    "fields": ({}, {"reference": json.dumps({"a": 1, "city": "北京"})}),
    "citations": ({"min_coverage": 1}, {"context": ["a"]}),
    "tool_calls": ({}, {"expected_calls": [{"name": "save", "arguments": {"note": "a"}}]}),
    "retrieval": ({}, {"relevant": ["1"]}),
    "instructions": ({"checks": CHECKS}, {}),
    "length": ({"max": 20}, {}),
    "blocklist": ({"words": ["refund", "保证"]}, {}),
}


def seconds(rule, case, unit, size):
    text = (unit * size).encode()[: size - 1].decode(errors="ignore") + "x"
    answer = Answer(text, tool_calls=[{"name": "save", "arguments": {"note": text}}] if case.expected_calls else [])
    times = []
    while len(times) < 2 or (sum(times) < 0.01 and len(times) < 20):
        started = time.process_time()
        rule.score(case, answer)
        times.append(time.process_time() - started)
    return min(times)


def main(names):
    print(f"{'':13}{'ordinary answers, ms':^27}  slowest at 100 KB, ms        steepest growth (target: under {LINEAR})")
    print(f"{'':13}{'short':>9}{'10 KB':>9}{'100 KB':>9}")
    missed = False
    for name in names or sorted(scorer.all().keys() - NOT_RULES):
        options, fields = SETTINGS.get(name, ({}, {}))
        rule = scorer.get(name)(**options)
        case = Case({"id": "1", "reference": "Your order ships in 3 days. 订单三天内发货。"} | fields)
        times = {kind: [seconds(rule, case, unit, size) for size in SIZES] for kind, unit in TEXTS.items()}
        ordinary = "".join(f"{1000 * max(times[kind][at] for kind in ORDINARY):9.3f}" for at in range(len(SIZES)))
        slowest, its_kind = max((each[-1], kind) for kind, each in times.items())
        ratios = [(large / max(medium, TOO_QUICK / 10), kind) for kind, (_, medium, large) in times.items()]
        growth, steepest = max(ratios)
        missed |= growth >= LINEAR
        print(f"{name:13}{ordinary}  {1000 * slowest:7.1f} {its_kind:21}{growth:5.1f}x {steepest}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
