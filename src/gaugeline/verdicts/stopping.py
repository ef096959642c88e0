"""`--stop-early` on stored runs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gaugeline.core.run import Run, Signatures
from gaugeline.db.store import Store
from gaugeline.verdicts.implicit_rules import read_kinds
from gaugeline.verdicts.loading import load, load_evidence, load_layout
from gaugeline.verdicts.pairing import Pairing
from gaugeline.verdicts.safety import must_ask
from gaugeline.verdicts.scores import Scores
from gaugeline.verdicts.stopping_rule import next_answers

NOTABLE_SHARE = 0.05  # of the planned answers; a run takes about as many in any case


class EarlyStop:
    """The baseline is read once, so it must have all its scores by now."""

    def __init__(
        self, store: Store, base: Run, candidate: Run, pairing: Pairing, base_signatures: Signatures | None = None
    ) -> None:
        self._store, self._run, self._rules = store, candidate, candidate.suite.rules
        self._evidence = load_evidence(
            store, base, candidate, pairing.slots, candidate.signatures, base_signatures, self._rules
        )
        read_kinds(store, candidate, self._evidence.layout)

    def notice(self) -> str | None:
        """Says so if the answers that a pass needs in any case are a large part of the run."""
        needed = must_ask(self._evidence)
        if needed.mean() < NOTABLE_SHARE:
            return None
        return (
            "--stop-early saves less here: before it passes, it asks every negative case, new case and case under a"
            f" leak check, which takes {int(needed.sum()):,} of the {needed.size:,} answers"
        )

    def next_answers(self, room: float | None) -> list[tuple[int, int]]:
        """The slot and repeat of each answer to ask before the next look; none once the verdict is settled."""
        layout = self._evidence.layout
        observed, _ = load(self._store, self._run, layout, self._run.signatures)
        evidence = replace(self._evidence, candidate=observed.as_sample(layout), worked_out={})
        repeats, slots = np.nonzero(next_answers(evidence, self._rules, room).T)
        return list(zip(slots.tolist(), (repeats + 1).tolist(), strict=True))


def change_between(store: Store, candidate: Run, *runs: tuple[Run, Signatures, Mapping[int, int]]) -> float | None:
    """Of `overall` from one earlier run to another, on the candidate's cases and by its weights."""
    layout = load_layout(store, candidate, runs[0][1])
    sides = (load(store, run, layout, signatures, slots)[0] for run, signatures, slots in runs)
    change = Scores(layout, layout.everything, every_task=True).change(*sides)
    return change.delta if change else None
