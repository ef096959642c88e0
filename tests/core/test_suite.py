import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.suite_file import load_suite
from gaugeline.core.template import Template
from support.service import Service

HEAD = """\
dataset: cases.jsonl
targets:
  logged: {provider: recorded, column: answer}
metrics:
  correct: {scorer: exact}
"""


@pytest.fixture(autouse=True)
def cases(project):
    project.cases([{"input": "version?", "reference": "1.10", "answer": "1.10", "city": "Oslo"}])


def refused(project, text):
    project.write("suite.yaml", text)
    outcome = project.cli("check", "suite.yaml")
    assert outcome.code == 2, outcome.out
    assert "Traceback" not in outcome.err
    return outcome.err


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("repaets: 3", "suite.yaml:6: the suite has no key 'repaets'\n  Did you mean 'repeats'?"),
        ("repeats: 0", "suite.yaml:6: the suite: repeats: should be greater than or equal to 1"),
        ("dataset: other.jsonl", "suite.yaml:6: the key 'dataset' appears twice"),
        ("prompt:\n  user: {{ input }}", "suite.yaml:7: a key must be plain text"),
        ("prompt:\n\tuser: x", "suite.yaml:7: not valid YAML"),
        ("prompt:\n  user: '{{ input '", "suite.yaml:7: the template is not valid"),
        ("prompt:\n  user: '{{ citty }}'", "suite.yaml:7: the prompt reads 'citty'"),
        ("prompt:\n  user: '{{ input.__class__.__mro__ }}'", "the template does not render"),
        ("gate:\n  - {metric: correct}", "suite.yaml:7: the suite: gate item 1: a rule needs one of"),
        ("gate:\n  - {metric: corect, min: 9}", "Did you mean 'correct'?"),
        ("gate:\n  - {task: faq, max_drop: 1}", "suite.yaml:7: gate rule 1 names the task 'faq'"),
        ("gate:\n  - {where: {town: Oslo}, max_failed: 0}", "suite.yaml:7: the rule reads 'town'"),
        ("task_tree:\n  faq:\n    capabilities: {corect: 1}", "suite.yaml:8: task 'faq' has the capability 'corect'"),
        ("task_tree:\n  a: {}\n  b: {}", "cases.jsonl:1: the case names no task"),
        ("task_tree: tree.yaml", "tree.yaml: cannot read the file"),
        ("name: ${NOT_SET_ANYWHERE}", "suite.yaml:6: the environment variable NOT_SET_ANYWHERE is not set"),
        ("prompt: {system: '${MY_API_KEY}'}", "suite.yaml:6: MY_API_KEY is named like a key"),
        ("  other: {scorer: contians}", "suite.yaml:6: there is no scorer 'contians'\n  Did you mean 'contains'?"),
        ("  other: {scorer: contains, ignorecase: true}", "Did you mean 'ignore_case'?"),
        ("  other: {scorer: exact, requires: [other]}", "require each other in a circle"),
        ("  other: {scorer: exact, where: {city: Rome}}", "suite.yaml:6: metric 'other' applies to no case"),
        ("  overall: {scorer: exact}", "a metric cannot be named 'overall'"),
    ],
)
def test_a_fault_is_told_by_place_and_cause(project, more, expected):
    assert expected in refused(project, HEAD + more)


@pytest.mark.parametrize("text", ["", "just words", "- a\n- b", "a: 1\n---\nb: 2", "\x00", "a: &a [*a]", "[" * 5000])
def test_what_is_no_suite_is_refused(project, text):
    assert "suite.yaml" in refused(project, text)


def test_cases_with_no_reference_are_told_how_to_name_its_column(project):
    project.cases([{"input": "a", "answer": "b", "what_we_want": "b"}])
    project.suite()
    assert "map: {reference: COLUMN}" in project.cli("check", "suite.yaml").err


def test_an_alias_bomb_is_refused(project):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "over the limit of 200,000 values" in refused(project, "\n".join(["l0: &l0 [x]", *levels]))


def test_all_problems_are_reported_at_once_and_nothing_is_stored_or_sent(project):
    project.cases([{"input": "a", "reference": "b", "task": "fqa"}, {"input": "c", "metrics": ["nope"], "task": "faq"}])
    with Service(lambda call: "ok") as service:
        project.suite(
            repaets=2,
            prompt={"user": "{{ question_text }}"},
            targets={"model": service.target(), "other": {"provider": "opnai"}},
            metrics={"correct": {"scorer": "exact"}, "shape": {"scorer": "regex", "value": "("}},
            task_tree={"faq": {"capabilities": {"correct": 1, "cited": 1}}},
            gate=[{"metric": "speed", "max": 3}],
        )
        outcome = project.cli("run", "suite.yaml", "--against", "prod")
    assert outcome.code == 2
    for named in ("repaets", "question_text", "opnai", "shape", "cited", "speed", "fqa", "nope", "prod"):
        assert named in outcome.err
    assert not service.calls and not service.probes
    assert project.cli("runs", "list", "--json").json == {"runs": []}


def test_one_fault_in_many_cases_is_told_once(project):
    project.cases(
        [{"input": f"q{n}", "reference": "a", "answer": "a", **({"city": "x"} if n < 1 else {})} for n in range(500)]
    )
    errors = refused(project, HEAD + "prompt: {user: '{{ city }}'}")
    assert errors.count("error:") == 1
    assert "cases.jsonl:2:" in errors and "and 498 more cases" in errors


def test_numbers_in_options_stay_as_typed(project):
    project.write("suite.yaml", HEAD + "  version: {scorer: exact, value: 1.10, weight: 2.50}")
    assert project.cli("run", "suite.yaml", "--json").run["metrics"]["version"]["score"] == 100


def test_variables_merge_keys_a_tree_file_and_gbk(project, monkeypatch):
    monkeypatch.setenv("TIMES", "2")
    project.write("sub/tree.yaml", "task_tree:\n  常见问题: {risk: high}\n".encode("gb18030"))
    project.write(
        "sub/suite.yaml",
        """
        name: $${literal}
        dataset: ../cases.jsonl
        repeats: ${TIMES}
        targets:
          a: &logged {provider: recorded, column: city}
          b: {<<: *logged, column: answer}
        metrics: {correct: {scorer: exact}}
        task_tree: tree.yaml
        """,
    )
    runs = project.cli("run", "sub/suite.yaml", "--json").json["runs"]
    assert [(run["suite"], run["repeats"], run["tasks"]["常见问题"]["score"]) for run in runs] == [
        ("${literal}", 2, 0),
        ("${literal}", 2, 100),
    ]


def test_the_schema_accepts_a_real_suite_and_knows_each_scorers_options(project):
    validator = jsonschema_rs.validator_for(json.loads(project.cli("schema").out))
    project.cli("init", "new")
    suite = YAML(typ="safe").load(project.folder / "new/suite.yaml")
    assert validator.is_valid(suite)
    assert validator.is_valid(suite | {"metrics": {"m": {"scorer": "contains", "ignore_case": False, "core": True}}})
    assert not validator.is_valid(suite | {"metrics": {"m": {"scorer": "contains", "ignorecase": False}}})
    assert not validator.is_valid(suite | {"targets": {"t": {"provider": "python"}}})
    assert not validator.is_valid(suite | {"repaets": 3})


@given(st.text(st.characters() | st.sampled_from("{}%#$"), max_size=30))
def test_a_cases_text_is_rendered_once(text):
    assert Template("<{{ input }}>\n").render(Case({"input": "{{ 7*7 }}" + text})) == "<{{ 7*7 }}" + text + ">\n"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ items | join('+') }}", "tea+米"),
        ("{{ items }}", '["tea", "米"]'),
        ("{{ order.items }}{{ order.note }}", "2"),
        ("{{ order.id }}", "9007199254740993"),
        ("{{ context }}", "[1] a\n\n[d7] b"),
        ("{{ context | tojson }}", '[{"id": "1", "text": "a"}, {"id": "d7", "text": "b"}]'),
        ("{{ city | default('Oslo') }}{{ task }}", "Oslo"),
    ],
)
def test_values_print_as_a_reader_expects(template, expected):
    order = {"items": 2, "note": None, "id": 9007199254740993}
    case = Case({"items": ["tea", "米"], "order": order, "context": ["a", {"id": "d7", "text": "b"}]})
    assert Template(template).render(case) == expected


@pytest.mark.parametrize("template", ["{{ [typo] }}", "{{ typo | tojson }}", "{{ 'a' * 10**8 }}", "{{ items.pop() }}"])
def test_a_template_cannot_hide_a_typo_fill_the_memory_or_alter_a_case(template):
    with pytest.raises(InputError):
        Template(template).render(Case({"items": [1]}))


def test_a_file_of_one_variable_is_no_suite(project):
    project.write("suite.yaml", "${PATH}")
    outcome = project.cli("check", "suite.yaml")
    assert outcome.code == 2 and "this is not a suite" in outcome.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```yaml\nname: a\n```", "``` lines"),
        ("name: a\nmetrics:\n\tm: {}", "with a tab"),
        ("name: a\ndataset\uff1acases.jsonl\nmetrics: {}", "full-width colon"),
        ("name:\xa0a\nmetrics: {}", "space follows a key"),
    ],
)
def test_a_character_that_only_looks_right_is_named(project, text, cause):
    project.write("suite.yaml", text.encode())
    outcome = project.cli("check", "suite.yaml")
    assert outcome.code == 2 and cause in outcome.err


@pytest.mark.parametrize("text", ['name: "\\UFFFFFFFF"', "%YAML 1.3\n---\nname: a"])
def test_yaml_that_trips_the_parser_is_refused(project, text):
    outcome = project.cli("check", project.write("suite.yaml", text))
    assert outcome.code == 2 and "suite.yaml: not valid YAML" in outcome.err


@pytest.mark.parametrize("name", ["BOT_KEY_2", "BOT_TOKEN_PROD", "COZE_PAT", "QIANFAN_SK"])
def test_a_key_under_such_a_name_is_not_filled_in(project, monkeypatch, name):
    monkeypatch.setenv(name, "0123456789")
    path = project.suite(targets={"bot": {"provider": "http", "body": {"sign": f"${{{name}}}"}}})
    assert load_suite(path).targets["bot"].options["body"] == {"sign": f"${{{name}}}"}
