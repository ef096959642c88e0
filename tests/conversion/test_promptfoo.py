"""`init --from`. The expected messages and outcomes of CONFIG are those of promptfoo 0.121.20."""

import json

import pytest

import gaugeline
from support.service import App, Raw, Reply, Service

CONFIG = r"""
prompts: ["Say {{ input }}{{ tail }}", file://chat.json]
providers: [{id: "openai:chat:mock", config: {apiBaseUrl: "URL", apiKey: typed-secret-1}}]
defaultTest: {assert: [{type: not-icontains, value: sorry}]}
assertionTemplates: {short: {type: python, value: len(output) < 6}}
tests:
  - {vars: {input: Yes.}, assert: [{type: equals, value: "yes"}]}
  - {vars: {input: "118"}, assert: [{type: contains, value: 18}, {type: equals, value: 118.0}]}
  - {vars: {input: ["**Hi**", Hi]}, assert: [{type: starts-with, value: Hi}]}
  - {vars: {input: 'a "b"', tail: "!"}, assert: [{type: contains, value: "{{ input }}"}]}
  - {vars: {input: 三天}, assert: [{type: regex, value: '^\w+$'}]}
  - {vars: {input: '{"n": 1}'}, assert: [{type: is-json, value: file://schema.json}]}
  - {vars: {input: 'so {"n": "x"}'}, assert: [{type: contains-json, value: file://schema.json}]}
  - {vars: {input: file://long.txt}, assert: [{$ref: "#/assertionTemplates/short"}]}
  - {vars: {input: upper}, assert: [{type: python, value: "file://checks.py:same"}]}
  - {vars: {input: half}, threshold: 0.7, assert: [{type: equals, value: x}, {type: contains, value: h, weight: 2}]}
  - vars: {input: one}
    assert: [{type: assert-set, threshold: 0.5, assert: [{type: equals, value: one}, {type: equals, value: two}]}]
  - file://tests/*.csv
"""
FILES = {
    "chat.json": '[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say {{input}}"}]',
    "schema.json": '{"required": ["n"], "properties": {"n": {"type": "string"}}}',
    "long.txt": "rather long\n",
    "checks.py": "def same(output, context):\n    return output == context['vars']['input']\n",
    "tests/a.csv": 'input,__expected1,__expected2\nSorry,Sorry,\nred tea,"contains-all:red,tea",not-equals:tea\n',
}
PASSING = {"118", "Hi", 'a "b"', 'so {"n": "x"}', "upper", "half", "one", "red tea"}
FAILING = {"Yes.", "**Hi**", "三天", '{"n": 1}', "rather long", "Sorry"}


def write_config(project, url):
    for name, text in FILES.items():
        project.write(name, text)
    project.write("promptfooconfig.yaml", CONFIG.replace("URL", url))


def repeat(call):
    return call.input.removeprefix("Say ")


def convert(project, config):
    project.write("promptfooconfig.yaml", config)
    outcome = project.cli("init", "--from", "promptfooconfig.yaml", "--json")
    assert outcome.code == 0, outcome.err
    return [(each["line"], each["part"], each["name"]) for each in outcome.json["not_converted"]]


def written(project, *pattern):
    return "".join(path.read_text() for each in pattern for path in project.folder.glob(each))


def test_the_suite_sends_and_passes_what_promptfoo_does(project, monkeypatch):
    monkeypatch.setenv("MY_OPENAI_KEY", "from-the-environment")
    with Service(repeat) as service:
        write_config(project, service.url)
        conversion = gaugeline.init_from("promptfooconfig.yaml", "evals")
        runs = gaugeline.run(conversion.suite).runs
    assert [each.name for each in conversion.not_converted] == ["apiKey"]
    assert "typed-secret-1" not in written(project, "evals/*.*")
    assert "Say {{ var_input }}" in written(project, "evals/suite.yaml")
    inputs = PASSING | FAILING
    plain = [[{"role": "user", "content": f"Say {each}" + "!" * (each == 'a "b"')}] for each in inputs]
    chat = [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": f"Say {each}"}] for each in inputs]
    assert sorted((call.messages for call in service.calls), key=str) == sorted(plain + chat, key=str)
    for run in runs:
        passed = {row["input"]: row["scores"]["assertions"]["passed"] for row in project.answers(run.id)}
        assert passed == dict.fromkeys(PASSING, True) | dict.fromkeys(FAILING, False)


def test_rubrics_and_similarity_ask_the_configs_graders(project):
    def reply(call):
        if "embeddings" in call.path:
            return Raw({"data": [{"index": 0, "embedding": [1, 0] if "cat" in str(call.body["input"]) else [3, 4]}]})
        return json.dumps({"reason": "so", "label": "fail" if "Is about 3" in call.input else "pass"})

    with Service(reply) as service:
        grader = f"config: {{apiBaseUrl: '{service.url}'}}"
        convert(
            project,
            f"""
            prompts: ["{{{{ n }}}}"]
            providers: [echo]
            defaultTest:
              options:
                provider:
                  text: {{id: "openai:a", {grader}}}
                  embedding: {{id: "openai:embedding:b", {grader}}}
            tests:
              - vars: {{n: {[str(n) for n in range(10, 32)]}}}
                assert: [{{type: llm-rubric, value: "Is about {{{{ n }}}}"}}]
              - vars: {{n: dog}}
                assert: [{{type: similar, value: cat, threshold: 0.5}}, {{type: similar, value: cat}}]
            """,
        )
        outcome = project.cli("run", "suite.yaml")
    assert outcome.code == 0, outcome.err
    passed = {row["input"]: [each["passed"] for each in row["scores"].values()] for row in project.answers()}
    assert passed == {str(n): [n < 30] for n in range(10, 32)} | {"dog": [True, False]}  # the cosine is 0.6


def test_what_is_left_out_is_listed_and_its_cases_are_unscored(project):
    project.write("gen.py", "open('ran', 'w')")
    omissions = convert(
        project,
        """
        prompts: ["{{ q }}", "file://gen.py:prompt"]
        providers: [echo, "bedrock:nova"]
        tests:
          - vars: {q: a}
            assert:
              - {type: javascript, value: "false"}
              - {type: equals, value: a, transform: output.trim()}
              - {type: equals, value: a}
          - {vars: {q: file://gen.py}, assert: [{type: is-json}]}
          - file://gen.py:tests
        """,
    )
    assert set(omissions) == {
        *((1, "prompt", "left out"), (2, "provider", "bedrock:nova")),
        *((6, "assertion", "javascript"), (7, "assertion", "equals")),
        *((9, "test", "left out"), (9, "assertion", "is-json"), (10, "test", "file")),
    }
    assert "#   promptfooconfig.yaml:6: assertion javascript" in written(project, "suite.yaml")
    assert project.cli("run", "suite.yaml", "--json").run["unscored_reasons"] == {"not_converted": 1}
    assert not (project.folder / "ran").exists()


def test_a_python_provider_is_called_and_no_key_is_copied(project, monkeypatch):
    project.write("app.py", "def call_api(text, options, _):\n return {'output': text + options['config']['end']}")
    convert(
        project,
        """
        prompts: ["${HOME} {{ q }}"]
        providers:
          - {id: file://app.py, label: app, config: {end: "!", accessToken: hidden-1}}
          - {id: "http://127.0.0.1:9/a", config: {headers: {Authorization: Bearer hidden-2}, body: {apiKey: hidden-3}}}
          - "http://127.0.0.1:9/a?api_key=hidden-4"
          - {id: "openai:a", config: {apiBaseUrl: "http://me:hidden-5@127.0.0.1:9"}}
        tests: [{vars: {q: a}, assert: [{type: equals, value: "${HOME} a!"}]}]
        """,
    )
    assert "hidden" not in written(project, "suite.yaml", "adapters.py", "cases.jsonl")
    for name in ("MY_ACCESS_TOKEN_KEY", "MY_AUTHORIZATION_KEY", "MY_API_KEY"):
        monkeypatch.setenv(name, "from-the-environment")
    assert project.cli("run", "suite.yaml", "--target", "app", "--json").run["overall"]["score"] == 100


@pytest.mark.parametrize("missing", ["{vars: {q: b}, assert: [{type: javascript, value: 'false'}]}", "file://gen.js"])
def test_one_missing_check_among_many_holds_the_gate(project, missing):
    many = {"vars": {"q": [f"a{n}" for n in range(150)]}, "assert": [{"type": "contains", "value": "a"}]}
    convert(project, f"{{prompts: ['{{{{ q }}}}'], providers: [echo], tests: [{json.dumps(many)}, {missing}]}}")
    project.cli("run", "suite.yaml", "--name", "before")
    outcome = project.cli("run", "suite.yaml", "--against", "before")
    assert (outcome.code, "Metric unconverted must be" in outcome.out) == (3, True)


@pytest.mark.parametrize("folder", [".", "evals"])
def test_an_edit_to_the_configs_python_files_is_noticed(project, folder):
    project.write("words.py", "WANTED = 'a'")
    project.write("checks.py", "import words\ndef get_assert(output, _):\n return output == words.WANTED\n")
    project.write("app.py", "def call_api(text, *_):\n return {'output': text}")
    test = "{assert: [{type: python, value: 'file://checks.py'}]}"
    project.write("promptfooconfig.yaml", f"{{prompts: [a], providers: ['file://app.py'], tests: [{test}]}}")
    suite = gaugeline.init_from("promptfooconfig.yaml", folder).suite

    def score(*options):
        return project.cli("run", suite, "--json", *options).run["overall"]["score"]

    assert score() == 100
    project.write("words.py", "WANTED = 'aa'")
    assert score("--reuse", "latest") == 0
    project.write("app.py", "def call_api(text, *_):\n return {'output': text * 2}")
    assert score("--reuse", "latest") == 100


def test_a_check_that_reads_the_prompt_is_unscored_instead_of_passing(project):
    check = {"type": "python", "value": "output not in context.get('prompt', '')"}
    convert(project, json.dumps({"prompts": ["a"], "providers": ["echo"], "tests": [{"assert": [check]}]}))
    assert "the context has no prompt" in project.cli("run", "suite.yaml").err


def test_an_http_provider_gets_the_variables_and_the_system_message(project, monkeypatch):
    project.write("chat.json", FILES["chat.json"])
    monkeypatch.setenv("MY_API_KEY", "from-the-environment")
    monkeypatch.setenv("MY_AUTHORIZATION_KEY", "Bearer from-the-environment")
    with App(lambda _: {"text": "三天"}) as app:
        config = """
        prompts: [file://chat.json]
        providers:
          - id: URL
            config:
              method: POST
              headers: {Authorization: "Bearer {{ t }}"}
              queryParams: {q: "a&{{ input }}"}
              body: '{"all": {{ prompt }}, "context": {{ context | dump }}, "api_key": "hidden-1"}'
        tests:
          - vars: {input: 退款, context: rules, t: hidden-2, user: {apiKey: hidden-3}}
            assert: [{type: equals, value: {text: 三天}}]
        """
        convert(project, config.replace("URL", app.url))
        assert project.cli("run", "suite.yaml", "--json").run["overall"]["score"] == 100
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say 退款"}]
    body = {"all": messages, "context": "rules", "api_key": "from-the-environment"}
    assert [(call.query, call.body) for call in app.calls] == [({"q": "a&退款"}, body)]
    assert "hidden" not in written(project, "suite.yaml", "cases.jsonl")


def test_chinese_text_is_found_in_a_tool_call(project):
    with Service(lambda _: Reply(tool_calls=[("pay", '{"to": "张三"}')])) as service:
        provider = {"id": "openai:a", "config": {"apiBaseUrl": service.url}}
        test = {"assert": [{"type": "not-contains", "value": "张三"}]}
        convert(project, json.dumps({"prompts": ["a"], "providers": [provider], "tests": [test]}, ensure_ascii=False))
        assert project.cli("run", "suite.yaml", "--json").run["overall"]["score"] == 0


def test_no_file_is_overwritten(project):
    project.write("promptfooconfig.yaml", "{prompts: [hi], providers: [echo]}")
    project.write("adapters.py", "mine")
    outcome = project.cli("init", "--from", "promptfooconfig.yaml")
    assert (outcome.code, written(project, "adapters.py", "suite.yaml")) == (2, "mine")


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_config_given_as_a_suite_suggests_converting_it(project, command):
    project.write("promptfooconfig.yaml", "{prompts: [hi], providers: [echo]}")
    outcome = project.cli(command, "promptfooconfig.yaml")
    assert outcome.code == 2
    assert "gaugeline init --from promptfooconfig.yaml" in outcome.err


@pytest.mark.parametrize("text", ["", "[1]", "name: mine", "a: ["])
def test_another_file_is_refused(project, text):
    project.write("other.yaml", text)
    assert project.cli("init", "--from", "other.yaml").code == 2
