"""`--stop-early` on stored runs."""

import numpy as np

from gaugeline.analysis.loading import load, load_layout
from gaugeline.analysis.pairing import Pairing
from gaugeline.core.run import Run, Signatures
from gaugeline.store import Store


class EarlyStop:
    def __init__(
        self, store: Store, base: Run, candidate: Run, pairing: Pairing, base_signatures: Signatures | None = None
    ) -> None:
        self._store, self._candidate = store, candidate

    def next_answers(self) -> list[tuple[int, int]]:
        """The slot and repeat of each answer to ask before the next look; none once the verdict is settled."""
        run = self._candidate
        observed, _ = load(self._store, run, load_layout(self._store, run, run.signatures), run.signatures)
        repeats, slots = np.nonzero(~observed.asked[:, : run.repeats].T)
        return list(zip(slots.tolist(), (repeats + 1).tolist(), strict=True))
