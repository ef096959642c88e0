"""Buffers parsed cases in a temporary file, drops repeated rows, and gives each case an id and a fingerprint.

Generated ids depend on content alone, so they survive reordering.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory

from gaugeline.core.case import FIELDS, Document
from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import Json, digest, digest_bytes, dumps, loads
from gaugeline.core.messages import N_, msg
from gaugeline.datasets.parsing.names import ANSWER_NAMES, how_to_map
from gaugeline.lib.tables.table import Line, Row
from gaugeline.lib.text.normalize import fold_width

ID_LENGTH = 16
QUESTION_FIELDS = ("input", "context", "history")

ColumnDigests = dict[str, str]  # a digest of each of a case's other values, in the order of its columns
MAX_CASES = 2_000_000
FINGERPRINT_BYTES = 8
NO_QUESTION = bytes(FINGERPRINT_BYTES)


def question_id(fields: Json) -> str:
    """Derive an id from a case's input, context and history."""
    if "context" in fields or "history" in fields:
        return digest([fields.get(field) for field in QUESTION_FIELDS])[:ID_LENGTH]
    return digest_bytes(b"input:" + fields.get("input", "").encode())[:ID_LENGTH]


def column_digests(fields: Json) -> ColumnDigests:
    return {name: digest(value) for name, value in fields.items() if name not in QUESTION_FIELDS}


def disambiguate_ids(shared_id: str, same_question: Mapping[int, ColumnDigests]) -> Iterator[tuple[int, str]]:
    """Yield (position, id) for different cases that ask the same question.

    Each column in turn splits the cases that are still alike, so an id depends on no more columns than it needs.
    """
    alike = {shared_id: list(same_question)}
    for column in _columns_by_priority(same_question):
        for case_id, positions in list(alike.items()):
            parts = defaultdict(list)
            for position in positions:
                parts[same_question[position].get(column)].append(position)
            if len(parts) == 1:
                continue
            del alike[case_id]
            for mark, part in parts.items():
                part_id = case_id if mark is None else digest([case_id, column, mark])[:ID_LENGTH]
                if len(part) == 1:
                    yield part[0], part_id
                else:
                    alike[part_id] = part


def _columns_by_priority(same_question: Mapping[int, ColumnDigests]) -> list[str]:
    """Order the columns: fields, then the others from the left, and last those that look like answers."""
    places: dict[str, int] = {}
    for case in same_question.values():
        for place, name in enumerate(name for name in case if name not in FIELDS):
            places[name] = max(place, places.get(name, 0))
    others = sorted(places, key=lambda name: (bool(ANSWER_NAMES.search(name)), places[name], name))
    return [field for field in FIELDS if any(field in case for case in same_question.values())] + others


class Spool:
    """Cases in a temporary file. Memory holds only an id, a line number and a digest for each."""

    def __init__(self, origin: Path | str) -> None:
        self.origin = origin
        self.lines: list[Line] = []
        self.duplicates = 0
        self._ids: list[str] = []
        self._contents: list[str] = []  # digests of all but the id
        self._unnamed: set[int] = set()
        self._cleanup = ExitStack()  # the folder, and readers that stopped early: Windows cannot delete an open file
        folder = self._cleanup.enter_context(TemporaryDirectory(prefix="gaugeline-"))
        self._path = Path(folder, "cases")
        self.blobs = Path(folder, "blobs")  # a file for each image, named by its digest
        self.blobs.mkdir()

    def fill(self, rows: Iterable[Row], problems: Problems, outside: Container[str] = ()) -> None:
        """Write the rows and validate their ids. `outside` holds further ids that a `parent` may name."""
        given: dict[str, int] = {}  # positions by id
        unnamed: dict[str, int] = {}  # positions by content
        parents: dict[int, str] = {}
        with self._path.open("w", encoding="utf-8", newline="\n") as file:
            for line, fields in rows:
                position = len(self._ids)
                case_id = fields.pop("id", None)
                content = digest(fields)
                first = given.setdefault(case_id, position) if case_id else unnamed.setdefault(content, position)
                if first != position:
                    if self._contents[first] == content:
                        self.duplicates += 1
                    else:
                        problems.add(self._duplicate_id_error(first, line))
                    continue
                if position == MAX_CASES:
                    message = "there are more than {limit:,} cases"
                    raise InputError(message, code="too_many_cases", limit=MAX_CASES, where=Location(self.origin))
                if "parent" in fields:
                    parents[position] = fields["parent"]
                self._ids.append(case_id or question_id(fields))
                self._contents.append(content)
                self.lines.append(line)
                file.write(dumps(fields) + "\n")
        self._unnamed = set(unnamed.values())
        self._disambiguate()
        for position in unnamed.values():
            if (first := given.setdefault(self._ids[position], position)) != position:
                problems.add(self._duplicate_id_error(first, self.lines[position]))
        if not problems:  # or else a parent may only be missing because its row is bad
            self._check_parents(parents, given, outside, problems)

    def digest(self, *, any_order: bool = False) -> str:
        whole, pairs = hashlib.sha256(), zip(self._ids, self._contents, strict=True)
        for case_id, content in sorted(pairs) if any_order else pairs:
            whole.update(f"{case_id}\0{content}".encode())
        return whole.hexdigest()[:32]

    def entries(self) -> Iterator[tuple[str, str, bool]]:
        """Yield each case's id, the digest of its other fields, and whether the id was generated."""
        for position, case_id in enumerate(self._ids):
            yield case_id, self._contents[position], position in self._unnamed

    def bodies(self) -> Iterator[str]:
        """Yield each case as JSON."""
        for case_id, rest in zip(self._ids, self._written(), strict=True):
            yield f'{{"id":{dumps(case_id)},{rest[1:-1]}'

    def close(self) -> None:
        self._cleanup.close()

    def _written(self) -> Iterator[str]:
        with self._cleanup.enter_context(self._path.open(encoding="utf-8", newline="\n")) as file:
            yield from file

    def _duplicate_id_error(self, first: int, line: Line) -> InputError:
        other = self.lines[first]
        place = msg("on line {line}", line=other) if isinstance(other, int) else msg("at {position}", position=other)
        message, where = "the id {id!r} is also that of another case, {place}", Location(self.origin, line)
        advice = N_("Give each case an id of its own. To have ids made from the questions, use {value}.")
        hint = msg(advice, value=how_to_map("id"))
        return InputError(message, code="duplicate_case_id", id=self._ids[first], place=place, where=where, hint=hint)

    def _disambiguate(self) -> None:
        counts = Counter(self._ids[position] for position in self._unnamed)
        shared = {position for position in self._unnamed if counts[self._ids[position]] > 1}
        if not shared:
            return
        groups: dict[str, dict[int, ColumnDigests]] = defaultdict(dict)
        for position, body in enumerate(self._written()):
            if position in shared:
                shared_id = self._ids[position]
                groups[shared_id][position] = column_digests(loads(body))
                if len(groups[shared_id]) == counts[shared_id]:
                    for other, case_id in disambiguate_ids(shared_id, groups.pop(shared_id)):
                        self._ids[other] = case_id

    def _check_parents(
        self, parents: dict[int, str], positions: dict[str, int], outside: Container[str], problems: Problems
    ) -> None:
        reached_from: dict[int, int] = {}
        for start, parent in parents.items():
            if parent not in positions and parent not in outside:
                where = Location(self.origin, self.lines[start])
                message = "the parent {parent!r} is not the id of any case"
                problems.add(InputError(message, code="unknown_parent_case", parent=parent, where=where))
            at = start
            while at in parents and at not in reached_from:
                reached_from[at] = start
                at = positions.get(parents[at], -1)
            if reached_from.get(at) == start:
                where = Location(self.origin, self.lines[at])
                message = "the case {id!r} is a variant of itself, by `parent`"
                problems.add(InputError(message, code="parent_cycle", id=self._ids[at], where=where))


def fingerprint(fields: Json) -> bytes:
    """Hash a question with its documents, turns and images, to find it in other datasets.

    Letter case, width, spaces and closing punctuation are ignored.
    """
    text = _normalize_question(fields.get("input", ""))
    if "context" in fields or "history" in fields or "images" in fields:
        documents = [document.text for document in Document.many(fields.get("context", []))]
        turns = [str(turn.get("content", "")) for turn in fields.get("history", [])]
        text = "\n".join([text, *map(_normalize_question, documents + turns), *fields.get("images", [])])
    return blake2b(text.encode(), digest_size=FINGERPRINT_BYTES).digest() if text else NO_QUESTION


def _normalize_question(text: str) -> str:
    return "".join(fold_width(text).casefold().split()).rstrip("?!.。~…")
