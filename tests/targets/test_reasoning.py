"""The tag styles are those of vLLM's and Ollama's reasoning parsers, and of the models' chat templates."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaugeline.core.answer import Answer
from gaugeline.targets.reasoning import separate_reasoning

THOUGHT, SAID = "Perhaps 7. No.", "It is 9."
STYLES = [
    "<think>{}</think>{}",
    "\n<think>\n{}\n</think>\n\n{}",
    "<think> {} </think> {}",
    "{}\n</think>\n\n{}",
    "{}</think>{}",
    "<think></think>\n<think>{}</think>{}",
    "[THINK]{}[/THINK]{}",
    "{}[/THINK]{}",
    "<seed:think>{}</seed:think>{}",
    "{}</mm:think>{}",
    "<think:opensource>{}</think:opensource>{}",
    "<ifm|think_fast>{}</ifm|think_fast>{}",
    "<thought>{}</thought>{}",
    "<thinking>{}</thinking>\n{}",
    "<reasoning>{}</reasoning>{}",
    "◁think▷{}◁/think▷{}",
    "<|channel>thought\n{}<channel|>{}<turn|>",
    "<|plamo:begin_think:plamo|>{}<|plamo:end_think:plamo|>{}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "{}<|END_THINKING|><|START_TEXT|>{}<|END_TEXT|>",
    "<|begin_of_thought|>\n{}\n<|end_of_thought|>\n\n<|begin_of_solution|>\n{}\n<|end_of_solution|>",
    "{}<|close|>think<|sep|><|open|>response<|sep|>{}<|close|>response<|sep|><|close|>message<|sep|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "analysis{}assistantfinal{}",
    "Here is my thought process: {} Here is my response: {}",
    '<details style="color:gray" open> <summary> Thinking... </summary>{}</details>{}',
]


def split(text, **fields):
    answer = separate_reasoning(Answer(text, **fields))
    return answer.reasoning, answer.output


@pytest.mark.parametrize("style", STYLES)
def test_each_style_is_set_apart(style):
    assert split(style.format(THOUGHT, SAID)) == (THOUGHT, SAID)
    assert split(style.format("也许是七。", "是九。")) == ("也许是七。", "是九。")


@pytest.mark.parametrize(
    "text",
    [
        "Write <think>x</think>.",
        "The block ends with </think> and the answer follows.",
        "Split the reply at </think>, then strip it.",
        "The closing tag is </think>",
        "Look for `</think>` in the reply.",
        'Call text.split("</think>")[-1].',
        "Remove this line:\n```\n</think>\n```\nThen parse it.",
        '{"reason": "It printed Done.</think> twice", "verdict": "fail"}',
        "</think> is the closing tag.",
        "<think> tags hold the model's reasoning.",
        "<think> and </think> are special tokens.",
        "Mistral uses [THINK] and [/THINK] instead.",
        "[THINK] opens the block and [/THINK] closes it.",
        "模型会用</think>标签结束思考。",
        "思考过程以 </think> 结尾。",
        "<think>标签和</think>标签之间是思考过程。",
        "analysis of the logs shows nothing.",
        "Here is my thought process: add 4 and 5 to get 9.",
        "<details><summary>Shipping</summary>Two days.</details> Ask us.",
        "It is 9.\n<reasoning>4 + 5</reasoning>",
    ],
)
def test_an_answer_that_mentions_a_tag_stays_whole(text):
    assert split(text) == ("", text)


def test_reasoning_may_quote_its_own_closing_tag_or_be_cut_off():
    assert split("<think>They ask about `</think>`.</think>Use </think>.") == (
        "They ask about `</think>`.",
        "Use </think>.",
    )
    assert split("[THINK]Perhaps 7") == ("Perhaps 7", "")
    assert split("<think>是七还是", finish_reason="length") == ("是七还是", "")
    assert split("Done.</think>ok", reasoning="apart") == ("apart", "Done.</think>ok")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("ab 9.\n是。<>/[]`", max_size=30), st.sampled_from(STYLES[:3] + STYLES[6:7]))
def test_whatever_follows_the_reasoning_is_kept(said, style):
    assert split(said) == ("", said)
    assert split(style.format(THOUGHT, said)) == (THOUGHT, said.lstrip())


def test_other_tags_are_an_option_of_every_kind_of_target(project, run, serve, serve_app):
    said = "<plan>Perhaps 7.</plan>ok"
    project.write("app.py", f"def answer(case):\n    return {said!r}\n")
    app = serve_app(lambda visit: {"said": said})
    targets = {
        "model": serve(lambda call: said).target(),
        "application": {"provider": "http", "url": app.url, "body": {"q": "{{ input }}"}, "reply": "said"},
        "function": {"provider": "python", "function": "app.py:answer"},
        "recorded": {"provider": "recorded"},
    }

    def scores(*arguments, **options):
        project.suite(targets={name: target | options for name, target in targets.items()})
        return [
            each["overall"]["score"] for each in project.cli("run", "suite.yaml", "--json", *arguments).json["runs"]
        ]

    project.cases([{"input": "q", "reference": "ok", "answer": said}])
    assert scores("--name", "plain") == [0] * len(targets)
    assert scores("--reuse", "plain", reasoning_tags=["<plan>", "</plan>"]) == [100] * len(targets)


def test_tags_can_be_left_in_and_a_wrong_option_is_explained(ask, run, serve):
    service = serve(lambda call: "<think>hm</think>ok")
    assert ask(service.target(reasoning_tags=False))[0]["output"] == "<think>hm</think>ok"
    for wrong in ("plan", ["<plan>"], ["", "x"], [["a", "b"]] * 11):
        outcome = run(service.target(reasoning_tags=wrong))
        assert outcome.code == 2 and "an opening and a closing tag" in outcome.err
