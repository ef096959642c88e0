"""Writes the Inspect logs in this folder, with mock models. They were made with inspect-ai 0.3.299."""

import gzip
from pathlib import Path
from tempfile import mkdtemp

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, includes, mean, model_graded_qa, scorer
from inspect_ai.solver._task_state import sample_state

# The question, the reference, and the answer in each epoch. None is a failed call.
CASES = [
    ("Capital of France?", "Paris", "Paris", "Paris"),
    ("退款多久到账？", "三个工作日", "三个工作日内到账", "一周"),
    ("2 + 2?", "4", "5", None),
    ("Largest planet?", "Jupiter", "", "Jupiter"),
]
GRADES = {"Paris": "GRADE: C", "Jupiter": "GRADE: C", "三个工作日内到账": "Close. GRADE: P", "一周": "No idea."}


def reply(text, tokens):
    output = ModelOutput.from_content("mockllm/model", text)
    output.usage = ModelUsage(input_tokens=tokens, output_tokens=len(text), input_tokens_cache_read=2)
    return output


def application(*_):
    state = sample_state()
    if (text := CASES[state.sample_id - 1][1 + state.epoch]) is None:
        raise RuntimeError("the model is down")
    return reply(text, 10)


def grader(messages, *_):
    return reply(GRADES.get(messages[-1].text.removeprefix("Grade: "), "GRADE: I"), 100)


@scorer(metrics={"*": [mean()]})
def shape():
    async def score(state, target):
        return Score(value={"short": len(state.output.completion) < 6, "length": len(state.output.completion)})

    return score


def evaluate(grader_name):
    graded = model_graded_qa(template="Grade: {answer}", instructions="None.", partial_credit=True)
    samples = [Sample(input=question, target=reference) for question, reference, *_ in CASES]
    [log] = eval(
        Task(dataset=samples, scorer=[includes(), graded, shape()], epochs=2, name="quiz"),
        model=get_model("mockllm/model", custom_outputs=application),
        model_roles={"grader": get_model(grader_name, custom_outputs=grader)},
        fail_on_error=False,
        display="none",
        log_dir=mkdtemp(),
    )
    log = read_eval_log(log.location)
    log.eval.revision = None
    for sample in log.samples:  # tracebacks hold the paths of this machine
        for holder in (sample, *sample.events):
            for each in (holder, getattr(holder, "error", None)):
                if getattr(each, "traceback", None):
                    each.traceback = each.traceback_ansi = ""
    return log


write_eval_log(evaluate("mockllm/grader"), "quiz.eval")
write_eval_log(evaluate("mockllm/grader"), "quiz.json")
write_eval_log(evaluate("mockllm/other"), "other_grader.eval")
Path("quiz.json.gz").write_bytes(gzip.compress(Path("quiz.json").read_bytes()))
Path("quiz.json").unlink()
