"""The score of a part of the cases: by a field's values, frozen or rolling, and without the contaminated ones."""

from array import array
from collections.abc import Mapping, Sequence
from math import hypot, inf

import numpy as np

from gaugeline.core.jsonio import dumps
from gaugeline.core.run import Run
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.db.store import Store
from gaugeline.lib.stats.estimates import Ints, Mask
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.verdicts.arrays import Layout, Observed
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.explanation_shapes import Contamination, ContaminationDifference, FrozenAndRolling, Slices
from gaugeline.verdicts.figures import Difference
from gaugeline.verdicts.scores import Scores

CONTAMINATED = "contaminated"  # the tag that `dataset overlap` gives
MAX_VALUES = 100  # of one field
LONGEST_VALUE = 120  # characters

Groups = dict[str, Ints]  # the slots of each value of a field


def grouped(store: Store, run: Run, layout: Layout, fields: Sequence[str]) -> dict[str, Groups]:
    layout.groups |= _read_groups(store, run, [field for field in fields if field not in layout.groups])
    return layout.groups


def _read_groups(store: Store, run: Run, fields: Sequence[str]) -> dict[str, Groups]:
    """In one pass over the cases, or none if they have none of these columns. Letter case does not split a group."""
    columns = {*run.columns, "task", "id"}
    found: dict[str, dict[str, tuple[str, array[int]]]] = {field: {} for field in fields if field in columns}
    for slot, case in enumerate(ResultQueries.of(store).cases(run) if found else ()):
        for field, groups in found.items():
            value = case.kind if field == "kind" else case.fields.get(field, "")
            for item in (value or [""]) if isinstance(value, list) else (value,):
                text = (item if isinstance(item, str) else dumps(item)).strip()[:LONGEST_VALUE]
                if (key := text.casefold()) not in groups:
                    groups[key] = text, array("i")
                if not (slots := groups[key][1]) or slots[-1] != slot:
                    slots.append(slot)
    return {
        field: {text: np.array(slots, dtype=np.intp) for text, slots in found[field].values()}
        if field in found
        else {"positive" if field == "kind" else "": np.arange(run.cases)}
        for field in fields
    }


def sliced(evidence: Evidence, groups: Mapping[str, Ints]) -> Slices:
    paired = [(value, rows) for value, every in groups.items() if len(rows := every[evidence.paired[every]])]
    commonest = sorted(paired, key=lambda group: (-len(group[1]), group[0]))[:MAX_VALUES]
    found = [(value, _difference(evidence, rows)) for value, rows in commonest]
    found.sort(key=lambda each: inf if each[1].delta is None else each[1].delta)
    return Slices(values=dict(found), left_out=len(paired) - len(found))


def frozen_and_rolling(store: Store, run: Run, evidence: Evidence) -> FrozenAndRolling | None:
    if all(run.frozen) or not any(run.frozen):
        return None
    frozen = np.array([run.frozen[case.dataset] for case in RunQueries.of(store).plan(run)])
    if frozen.all() or not frozen.any():
        return None
    task = evidence.layout.task
    sets = [evidence.paired & frozen, evidence.paired & ~frozen]
    # A gain in a task that only the frozen set has says nothing about the rolling one.
    in_both = np.isin(task, np.intersect1d(task[sets[0]], task[sets[1]]))
    on_frozen, on_rolling = (_difference(evidence, np.flatnonzero(cases)) for cases in sets)
    flagged = overfits(*(_difference(evidence, np.flatnonzero(cases & in_both)) for cases in sets))
    return FrozenAndRolling(frozen=on_frozen, rolling=on_rolling, overfitting=flagged)


def overfits(frozen: Difference, rolling: Difference) -> bool:
    """The frozen set gained, the rolling one did not, and the gap between the two is itself beyond noise."""
    if frozen.delta is None or frozen.low is None or rolling.delta is None or None in (rolling.low, rolling.high):
        return False
    noise = hypot(frozen.delta - frozen.low, (rolling.high or 0) - rolling.delta)  # the two sets are independent
    return frozen.low > 0 >= (rolling.low or 0) and frozen.delta - rolling.delta > noise


def contamination(store: Store, run: Run, layout: Layout, observed: Observed) -> Contamination | None:
    tagged = _contaminated(store, run)
    if not tagged.any():
        return None
    without, only = (Scores(layout, np.flatnonzero(cases)) for cases in (~tagged, tagged))
    return Contamination(
        cases=int(tagged.sum()),
        others=without.cases(observed),
        without=without.figure(observed),
        only=only.figure(observed),
    )


def contamination_difference(store: Store, run: Run, evidence: Evidence) -> ContaminationDifference | None:
    tagged = _contaminated(store, run) & evidence.paired
    if not tagged.any():
        return None
    without, only = (_difference(evidence, np.flatnonzero(cases)) for cases in (evidence.paired & ~tagged, tagged))
    return ContaminationDifference(cases=int(tagged.sum()), without=without, only=only)


def _contaminated(store: Store, run: Run) -> Mask:
    """By slot. A frozen version cannot be tagged, so a tag in any of the run's versions of a dataset counts."""
    found = {
        (version.name, case.id)
        for version in run.datasets
        if "tags" in version.columns
        for case in DatasetQueries.of(store).cases_with(version, CONTAMINATED)
        if CONTAMINATED in map(str.casefold, case.fields.get("tags", ()))
    }
    if not found:
        return np.zeros(run.cases, dtype=bool)
    return np.array(
        [(run.datasets[case.dataset].name, case.case_id) in found for case in RunQueries.of(store).plan(run)]
    )


def _difference(evidence: Evidence, rows: Ints) -> Difference:
    return evidence.difference(Scores(evidence.layout, rows))
