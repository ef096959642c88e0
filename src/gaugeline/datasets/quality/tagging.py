"""From cases to what is searched for in a corpus, and from what was found back to the cases."""

from collections.abc import Container, Iterable, Iterator, Set

from gaugeline.core.case import Case
from gaugeline.core.jsonio import digest
from gaugeline.datasets.quality.families import founders

TAGS = ("contaminated", "high_risk")


def questions(cases: Iterable[Case], column: str) -> Iterator[tuple[str, str, str]]:
    """Each case's id, its text, and a mark of what it is asked about, if anything."""
    for case in cases:
        value = case.context if column == "context" else case.fields.get(column, "")
        text = max(map(str, value), key=len, default="") if isinstance(value, list) else str(value)
        subject = [case.fields.get(name) for name in ("context", "history", "images")]
        yield case.id, text, digest(subject) if column == "input" and any(subject) and not case.parent else ""


def exposed(cases: Iterable[Case], found: Set[str]) -> list[str]:
    """A model that was trained on one wording of a question has seen its whole family."""
    founder_of = founders({case.id: case.parent for case in cases})
    families = {founder_of[case_id] for case_id in found}
    return [case_id for case_id, founder in founder_of.items() if founder in families]


def tagged(cases: Iterable[Case], ids: Container[str]) -> Iterator[Case]:
    for case in cases:
        yield Case(case.fields | {"tags": list(dict.fromkeys([*case.tags, *TAGS]))}) if case.id in ids else case
