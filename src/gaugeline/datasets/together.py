"""The cases of several datasets, as one suite sees them."""

from collections.abc import Collection, Iterator, Sequence

from gaugeline.core.case import Case
from gaugeline.core.jsonio import digest
from gaugeline.datasets.sources import OpenDataset

Part = tuple[str | None, OpenDataset]  # with the task that names it, if one does


def distinct_cases(parts: Sequence[Part], tasks: Collection[str]) -> Iterator[tuple[int, int, Case]]:
    """Each with its task, its part's index and its position. Of a case that parts share, the first copy counts."""
    only_task = next(iter(tasks)) if len(tasks) == 1 else None
    seen: set[str] = set()
    for index, (owner, dataset) in enumerate(parts):
        task = owner or only_task
        for position, case in enumerate(dataset.cases()):
            if task:
                case.fields.setdefault("task", task)
            if len(parts) > 1:
                # `overlap` may have tagged only one of the copies.
                if (content := digest(case.without("tags").fields)) in seen:
                    continue
                seen.add(content)
            yield index, position, case
