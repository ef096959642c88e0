from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json
from gaugeline.core.messages import msg
from gaugeline.core.options import as_list
from gaugeline.scorers.base import SetLevelScorer, scorer
from gaugeline.scorers.checks.kinds import Breach, Check
from gaugeline.scorers.checks.reading import IFEVAL_COLUMNS, read_checks, written_checks

Written = list[str | Json]


@scorer("instructions")
class Instructions(SetLevelScorer):
    """Passes if the answer meets every check, both the metric's and the case's own."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("checks")
    detail_names: ClassVar[tuple[str, ...]] = ("prompt_level", "instruction_level")

    checks: Annotated[Written, BeforeValidator(as_list, json_schema_input_type=str | Json | Written)] = Field(
        default_factory=list
    )
    """For every case: texts such as "at most 50 words", or objects such as `{contains: refund}`."""

    @model_validator(mode="after")
    def _checks_are_understood(self) -> Self:
        _ = self._common
        return self

    @cached_property
    def _common(self) -> list[Check]:
        return read_checks(self.checks)

    def columns(self) -> set[str]:
        return set(IFEVAL_COLUMNS)

    def applies(self, case: Case) -> bool:
        return bool(self.checks or case.checks or case.fields.get(IFEVAL_COLUMNS[0]) not in (None, "", "[]", []))

    def check(self, case: Case) -> None:
        read_checks(written_checks(case))

    def score(self, case: Case, answer: Answer) -> Score:
        checks = self._common + read_checks(written_checks(case))
        said = answer.output
        try:
            outcomes = [check.breach(said) if said.strip() else Breach("no_text", "") for check in checks]
        except TimeoutError:
            return Score.unscored("timeout", "a pattern took too long to search for")
        if breaches := list(filter(None, outcomes)):
            score = Score.fails(breaches[0].reason, "; ".join(filter(None, (breach.comment for breach in breaches))))
        else:
            score = Score.passes("followed")
        counts = Counter(f"checks {check.kind}" for check in checks)
        counts.update(f"followed {check.kind}" for check, breach in zip(checks, outcomes, strict=True) if not breach)
        score.counts = {"answers": 1, "passed": int(not breaches), **counts}
        return score

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        kinds = cls.tables(totals)["constraints"].values()
        if not kinds:
            return {}
        return {
            "prompt_level": 100 * totals.get("passed", 0) / totals["answers"],
            "instruction_level": 100 * sum(each["followed"] for each in kinds) / sum(each["checks"] for each in kinds),
        }

    @classmethod
    def tables(cls, totals: Mapping[str, float]) -> Json:
        """How many checks of each kind there were, and how many were followed."""
        kinds = sorted(name.removeprefix("checks ") for name in totals if name.startswith("checks "))
        tallies = ("checks", "followed")
        return {"constraints": {kind: {each: totals.get(f"{each} {kind}", 0) for each in tallies} for kind in kinds}}
