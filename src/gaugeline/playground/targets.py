"""What a prompt may be tried on: the targets that a suite's stored runs configured."""

from contextlib import suppress

from pydantic import BaseModel

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.jsonio import dumps
from gaugeline.core.run import Run
from gaugeline.core.suite import PROMPT_ROLES, Prompt, PromptSpec
from gaugeline.db.store import Store
from gaugeline.playground.queries import TrialQueries
from gaugeline.runs.stored_scoring import refuse_imported
from gaugeline.runs.target import Prompts, Target
from gaugeline.targets.models import Question

# They are handed the case itself. Known by name, so that showing a page loads nobody's code.
_PROMPTLESS = ("python", "recorded")


class Offered(BaseModel, defer_build=True):
    target: str
    run: str  # the id of the run whose settings it has
    provider: str
    model: str | None
    ignores: list[str]  # the templates that never reach it


def configured(store: Store, run: Run) -> dict[str, Run]:
    """By target: the run itself, and the newest run of each of its suite's other targets."""
    refuse_imported(store, run)
    found = {run.target: run}
    for other in TrialQueries.of(store).newest_of_each_target(run.suite.name):
        with suppress(InputError):
            refuse_imported(store, other)
            found.setdefault(other.target, other)
    return found


def target_of(run: Run, prompt: Prompt) -> Target:
    """The run's target, with this prompt for every task."""
    spec = run.suite.targets[run.target].model_copy(update={"prompt": PromptSpec(**dict(prompt))})
    suite = run.suite.model_copy(update={"targets": {run.target: spec}, "prompt": None, "task_tree": {}})
    target = Target(suite, run.target, Prompts(suite, Problems()))
    target.provider.match_columns(run.columns)
    return target


def offered(run: Run, case: Case) -> Offered:
    provider = run.suite.targets[run.target].provider
    return Offered(
        target=run.target,
        run=run.id,
        provider=provider,
        model=run.target_identity.get("model"),
        ignores=list(PROMPT_ROLES) if provider in _PROMPTLESS else _ignored(run, case),
    )


def _ignored(run: Run, case: Case) -> list[str]:
    """Sees which of two marks get into a request. Its `state` is what later turns need, and is not sent."""
    marks = {role: f"gaugeline{role}mark" for role in PROMPT_ROLES}
    with suppress(InputError):  # a try would say what is wrong
        request = target_of(run, Prompt()).provider.request(Question(case, marks["system"], marks["user"]))
        sent = dumps(request | {"state": None})
        return [role for role, mark in marks.items() if mark not in sent]
    return []
