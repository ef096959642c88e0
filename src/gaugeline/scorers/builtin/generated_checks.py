from typing import ClassVar

from gaugeline.core.case import GENERATION_METHOD, Case
from gaugeline.core.messages import msg
from gaugeline.scorers.base import scorer
from gaugeline.scorers.builtin.instructions import Instructions


@scorer("generated_checks")
class GeneratedChecks(Instructions):
    """Holds a case from `dataset generate` to its own checks, such as the one against a planted instruction."""

    needs: ClassVar[str] = msg("checks from `dataset generate`")

    def applies(self, case: Case) -> bool:
        return bool(case.checks and case.fields.get(GENERATION_METHOD))
