"""Converts 20 of promptfoo's example configs, checks each against a stand-in, and accounts for every assertion.

    python benchmarks/promptfoo_configs.py FOLDER [NAME ...]

FOLDER is `examples/` of promptfoo at commit 21c6bde0256e8f3683be5bf676a90b3f3244e7b1 (version 0.113.3). 146 folders in
it, at any depth, have a promptfooconfig.yaml. The 18 whose config has a top-level `redteam` key hold no tests to
convert, and were excluded. The other 128 were sorted and shuffled by `random.Random(2027)`, and the first 20 were
taken, before the converter was written.

Every model and judge keeps its settings, and gets the address of a loopback stand-in and a made-up key. None of the
examples' code is run: `adapters.py` is emptied, and the stand-in replaces a Python provider or a web application.
Suites that pass only with such a replacement, or with a placeholder for a provider, are counted apart.
`check` sends only probes, so a pass does not show that a suite scores as promptfoo does. `whole` counts the suites that
pass with their own providers, and of which no provider, prompt, test or assertion is listed as left out or changed.
"""

import csv
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml

import gaugeline

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.project import Project
from support.service import Raw, Service

DRAWN = """
    multiple-translations claude-vs-gpt-image websockets openai-chat-history sql-validation jsonl-test-cases
    redteam-deepseek claude-vs-gpt tau-simulated-user ibm-granite-vs-llama custom-provider-embeddings json-output
    llama-cpp mistral adaline-gateway/adaline-multi-provider image-classification replicate-lifeboat langchain-python
    prompt-labels huggingface-dataset-factuality
""".split()  # noqa: SIM905


def assertions_in(path, home, seen):
    """Yields the place of each assertion in a file and in the files of tests that it names, without the converter."""
    if path in seen:
        return
    seen.add(path)
    name, text = Path(os.path.relpath(path, home)).as_posix(), path.read_text()
    if path.suffix == ".csv":
        rows = csv.reader(text.splitlines(keepends=True))
        header, line = next(rows), 2
        for row in rows:
            cells = zip(header, row, strict=False)
            yield from (f"{name}:{line}" for column, cell in cells if "__expected" in column and cell.strip())
            line = rows.line_num + 1
    elif path.suffix == ".jsonl":
        for line, row in enumerate(text.splitlines(), 1):
            yield from (f"{name}:{line}" for _ in json.loads(row or "{}").get("assert", ()))
    elif path.suffix in (".yaml", ".yml", ".json"):
        yield from _walk(root := yaml.compose(text), None, (root, name, home, seen))


def _walk(node, key, file):
    root, name, home, seen = file
    if isinstance(node, yaml.MappingNode):
        if key == "assert":
            if node.value[0][0].value == "$ref":
                steps, node = node.value[0][1].value.split("/")[1:], root
                for step in steps:
                    written, node = next(pair for pair in node.value if pair[0].value == step)
                yield f"{name}:{written.start_mark.line + 1}"
                return
            yield f"{name}:{node.start_mark.line + 1}"
        for inner, value in node.value:
            yield from _walk(value, inner.value, file)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _walk(item, key, file)
    elif key in ("tests", "defaultTest", "scenarios"):
        for path in home.glob(node.value.removeprefix("file://")):
            yield from assertions_in(path, home, seen)


def converted_in(folder):
    """Counts the assertions that a metric of the suite applies, by their place in the config."""
    metrics, found = yaml.safe_load((folder / "suite.yaml").read_text()).get("metrics", {}), Counter()
    for line in (folder / "cases.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        own = [*case.get("assertions", ()), *case.get("graded", ())]
        applied = [each for each in own if each["metric"] in metrics and each["metric"] in case["scored_by"]]
        found |= Counter(member["from"] for each in applied for member in [each, *each.get("assert", ())])
    return found


def point_at(service, path):
    """Points every target and judge at the stand-in. Returns whether one was a placeholder, a function or a web app."""
    suite, replaced = yaml.safe_load(path.read_text()), False
    for section in ("targets", "judges"):
        for name, entry in suite.get(section, {}).items():
            is_model = entry["provider"] not in ("python", "http")
            replaced |= not is_model or entry.get("base_url") == "${MODEL_BASE_URL}"
            kept = entry if is_model else {key: entry[key] for key in entry.keys() & {"prompt"}}
            suite[section][name] = service.target() | kept | {"base_url": service.url, "api_key_env": "STAND_IN_KEY"}
    path.with_name("adapters.py").write_text("assertions = unconverted = lambda case, answer, metric=None: None")
    path.write_text(yaml.safe_dump(suite, sort_keys=False))
    return replaced


def reply(call):
    if call.path.endswith("/messages"):
        return Raw({"type": "message", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"})
    if call.path.endswith("/responses"):
        message = {"type": "message", "content": [{"type": "output_text", "text": "ok"}]}
        return Raw({"status": "completed", "output": [message]})
    return Raw({"data": [{"index": 0, "embedding": [1.0, 0.5]}]}) if "embeddings" in call.path else "ok"


def main(examples, names):
    totals = Counter()
    os.environ["STAND_IN_KEY"] = "made-up"
    for name in names:
        with tempfile.TemporaryDirectory() as temporary, Service(reply, on_probe=None) as service:
            folder, config = Path(temporary), examples / name / "promptfooconfig.yaml"
            os.environ["GAUGELINE_HOME"] = str(folder / ".gaugeline")
            omissions = gaugeline.init_from(config, folder).not_converted
            written, converted = Counter(assertions_in(config, config.parent, set())), converted_in(folder)
            listed = Counter(f"{each.file}:{each.line}" for each in omissions if each.part == "assertion")
            lost = written - converted - listed
            replaced = point_at(service, folder / "suite.yaml")
            outcome = Project(folder).cli("check", folder / "suite.yaml")
        passed = outcome.code == 0
        counts = {"assertions": written.total(), "converted": (written & converted).total(), "lost": lost.total()}
        totals.update(counts, configs=1, passed=passed, passed_with_own_providers=passed and not replaced)
        totals["whole"] += passed and not replaced and all(each.part == "setting" for each in omissions)
        verdict = "pass, provider replaced" if passed and replaced else "pass" if passed else "FAIL"
        error = "" if passed else outcome.err.partition("error: ")[2].replace(temporary, "")[:200].split("\n")[0]
        print(f"{name:42}{verdict:25}{counts['converted']:>3} of {counts['assertions']:<4}", *lost, error)
    print(dict(totals))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or DRAWN)
