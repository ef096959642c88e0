"""Ids for cases that have none. They come from content alone, so they survive reordering."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from gaugeline.core.case import FIELDS
from gaugeline.core.jsonio import Json, digest, digest_bytes
from gaugeline.datasets.names import ANSWER_NAMES

LENGTH = 16
ASKED = ("input", "context", "history")

Marks = dict[str, str]  # a digest of each of a case's other values, in the order of its columns


def question_id(fields: Json) -> str:
    if "context" in fields or "history" in fields:
        return digest([fields.get(field) for field in ASKED])[:LENGTH]
    return digest_bytes(b"input:" + fields.get("input", "").encode())[:LENGTH]


def marks(fields: Json) -> Marks:
    return {name: digest(value) for name, value in fields.items() if name not in ASKED}


def tell_apart(shared_id: str, twins: Mapping[int, Marks]) -> Iterator[tuple[int, str]]:
    """Ids by position, for different cases that ask the same.

    Each column in turn splits those that are still alike, so an id rests on no more columns than it needs.
    """
    alike = {shared_id: list(twins)}
    for column in _in_order(twins):
        for case_id, positions in list(alike.items()):
            parts = defaultdict(list)
            for position in positions:
                parts[twins[position].get(column)].append(position)
            if len(parts) == 1:
                continue
            del alike[case_id]
            for mark, part in parts.items():
                part_id = case_id if mark is None else digest([case_id, column, mark])[:LENGTH]
                if len(part) == 1:
                    yield part[0], part_id
                else:
                    alike[part_id] = part


def _in_order(twins: Mapping[int, Marks]) -> list[str]:
    """Fields first, then the other columns from the left, and last those that look like recorded answers."""
    places: dict[str, int] = {}
    for case in twins.values():
        for place, name in enumerate(name for name in case if name not in FIELDS):
            places[name] = max(place, places.get(name, 0))
    others = sorted(places, key=lambda name: (bool(ANSWER_NAMES.search(name)), places[name], name))
    return [field for field in FIELDS if any(field in case for case in twins.values())] + others
