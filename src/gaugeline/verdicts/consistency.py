"""What repeats show: pass@k, all-k-pass, and the cases that pass only sometimes."""

import numpy as np

from gaugeline.lib.stats import means
from gaugeline.lib.stats.estimates import Mask
from gaugeline.verdicts.arrays import Layout, Observed
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.figures import Figure
from gaugeline.verdicts.pairing import Pairing
from gaugeline.verdicts.shapes import Consistency, FlakyCase


def consistency(layout: Layout, observed: Observed) -> Consistency | None:
    passes, fails = observed.fair(layout.everything).outcomes(layout.applies)
    whole = passes + fails == observed.repeats
    if observed.repeats < 2 or not whole.any():
        return None
    _, unit, sizes = np.unique(layout.unit[whole], return_inverse=True, return_counts=True)

    def share(cases: Mask) -> Figure:
        found = means.mean(np.bincount(unit, cases[whole]) / sizes, sizes / sizes.sum())
        score, low, high = (round(100 * each, 11) for each in (found.value, found.low, found.high))
        return Figure(score=score, low=low, high=high)

    return Consistency(
        k=observed.repeats,
        cases=int(whole.sum()),
        pass_at_k=share(passes > 0),
        all_k_pass=share(fails == 0),
        flaky=int((whole & (passes > 0) & (fails > 0)).sum()),
    )


def flaky_cases(evidence: Evidence, pairing: Pairing) -> list[FlakyCase]:
    layout = evidence.layout
    (passed, failed), (passes, fails) = (side.outcomes(layout.applies) for side in (evidence.base, evidence.candidate))
    before, now = passed + failed, passes + fails
    rows = layout.listed[(((passed * failed > 0) | (passes * fails > 0)) & (before * now > 0))[layout.listed]]
    rows = rows[np.argsort(passes[rows] / now[rows] - passed[rows] / before[rows], kind="stable")]
    return [
        FlakyCase(
            case_id=layout.ids[row],
            task=layout.tasks[layout.task[row]],
            base_passes=int(passed[row]),
            base_answers=int(before[row]),
            candidate_passes=int(passes[row]),
            candidate_answers=int(now[row]),
            base_slot=pairing.base_slots[row],
            candidate_slot=row,
        )
        for row in rows.tolist()
    ]
