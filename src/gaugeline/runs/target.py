"""A suite's target, ready to be called: its provider and its compiled prompts."""

from functools import cached_property

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import Json, digest
from gaugeline.core.messages import msg
from gaugeline.core.suite import PROMPT_ROLES, Suite
from gaugeline.core.template import Template
from gaugeline.runs.few_shot import FewShot
from gaugeline.targets.base import provider
from gaugeline.targets.models import Question

_NOT_IN_ANSWERS = {"limits", "price"}  # options that do not change what a target says


class Prompts:
    """Every template of a suite, compiled. An invalid one is recorded in `problems` and left out."""

    def __init__(self, suite: Suite, problems: Problems) -> None:
        self.templates: dict[str, Template] = {}  # by source
        self.places: dict[str, Location] = {}
        for keys, owner in suite.prompt_owners:
            for role in PROMPT_ROLES:
                if (source := getattr(owner.prompt, role, None)) is not None:
                    self.places[source] = suite.locate(*keys, "prompt", role)
                    with problems.caught(self.places[source]):
                        self.templates[source] = Template(source)


class Target:
    def __init__(self, suite: Suite, name: str, prompts: Prompts) -> None:
        self.name = name
        try:
            kind = provider.get(suite.targets[name].provider)
        except InputError as error:
            error.where = suite.locate("targets", name, "provider")
            raise
        self.provider = suite.configure(kind, "targets", name)
        self._spec = suite.targets[name]
        self.version = self._spec.stated_version
        if self.version:
            self.provider.ignore_state()
        self._templates: dict[str | None, tuple[Template | None, Template | None]] = {}
        self.few_shot: dict[str | None, FewShot] = {}  # by task
        for task in (None, *suite.task_tree):
            prompt = suite.prompt_for(name, task)
            system, user = (prompts.templates.get(source or "") for source in (prompt.system, prompt.user))
            self._templates[task] = (system, user)
            if examples := suite.examples_for(name, task):
                self.few_shot[task] = FewShot(examples, user)
        if self.few_shot and not self.provider.takes_examples:
            message = "{target} cannot be sent examples, since it takes no prompt with earlier turns"
            hint = msg(
                "Give this target `prompt: {examples: null}`. An `http` target takes them if its request has"
                " {{ messages }} or {{ history }}."
            )
            raise InputError(message, code="examples_unsupported", target=suite.describe("targets", name), hint=hint)

    def request(self, case: Case) -> Json:
        system, user = self._templates.get(case.task) or self._templates[None]
        question = Question(case, system.render(case) if system else None, user.render(case) if user else None)
        if few_shot := self.few_shot.get(case.task if case.task in self._templates else None):
            question = few_shot.add_to(question)
        return self.provider.request(question)

    def identity(self) -> dict[str, str]:
        """Return what tells this version of the target from others, with its examples."""
        examples = ", ".join(dict.fromkeys(str(each.examples) for each in self.few_shot.values()))
        return self.provider.identity() | ({"examples": examples} if examples else {})

    @cached_property
    def cache_scope(self) -> str | None:
        """What must be equal, besides the request, to share cached answers. None if its answers are never cached."""
        if self.provider.answer_columns():  # recorded answers cost nothing
            return None
        if self.version:  # the settings count too: two Dify apps differ only in the variable that holds their key
            settings = self._spec.model_dump(mode="json", include={"provider", *self._spec.options} - _NOT_IN_ANSWERS)
            if self._spec.provider == "python":  # two targets may differ only in the objects behind their functions
                settings["target"] = self.name
            return digest(settings | {"version": self.version})
        is_built_in = type(self.provider).__module__.startswith("gaugeline.")
        return "" if is_built_in and {"model", "base_url"} <= self.provider.identity().keys() else None

    @property
    def templates(self) -> list[Template]:
        return list(dict.fromkeys(template for pair in self._templates.values() for template in pair if template))

    def request_columns(self) -> set[str]:
        """Return the columns that its prompts and settings put into a request."""
        return (self.provider.columns() or set()).union(*(template.variables for template in self.templates))

    def named_columns(self) -> set[str]:
        return self.provider.answer_columns() | self.request_columns()

    def columns(self) -> set[str] | None:
        """Return the columns that it reads to build a request, or None if it may read any."""
        return None if self.provider.columns() is None else self.request_columns()
