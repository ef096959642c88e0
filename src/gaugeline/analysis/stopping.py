"""`--stop-early` on stored runs."""

from dataclasses import replace

import numpy as np

from gaugeline.analysis.loading import load, load_evidence
from gaugeline.analysis.outlook import next_answers
from gaugeline.analysis.pairing import Pairing
from gaugeline.core.run import Run, Signatures
from gaugeline.store import Store


class EarlyStop:
    """The baseline is read once, so it must have all its scores by now."""

    def __init__(
        self, store: Store, base: Run, candidate: Run, pairing: Pairing, base_signatures: Signatures | None = None
    ) -> None:
        self._store, self._run, self._rules = store, candidate, candidate.suite.rules
        self._evidence = load_evidence(
            store, base, candidate, pairing.slots, candidate.signatures, base_signatures, self._rules
        )

    def next_answers(self) -> list[tuple[int, int]]:
        """The slot and repeat of each answer to ask before the next look; none once the verdict is settled."""
        layout = self._evidence.layout
        observed, _ = load(self._store, self._run, layout, self._run.signatures)
        evidence = replace(self._evidence, candidate=observed.as_sample(layout), worked_out={})
        repeats, slots = np.nonzero(next_answers(evidence, self._rules).T)
        return list(zip(slots.tolist(), (repeats + 1).tolist(), strict=True))
