"""The target of a run that was imported from another tool."""

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json
from gaugeline.targets.base import Provider, provider
from gaugeline.targets.models import Estimate, Question


@provider("imported")
class Imported(Provider):
    """Stands for what another tool evaluated. Only `gaugeline runs import` uses it, and it cannot be called."""

    tool: str
    model: str | None = None

    def check_keys(self) -> None:
        message = "answers that were imported from {tool} have no target that could be called"
        hint = "Run the evaluation again in {tool}, or run a suite with a target of your own."
        raise InputError(message, code="imported_target_not_callable", tool=self.tool, hint=hint)

    def request(self, question: Question) -> Json:
        return {}

    def estimate(self, request: Json) -> Estimate:
        return Estimate(calls=0)

    def identity(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)
