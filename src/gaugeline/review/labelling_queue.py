"""Hands out a queue's items, so that people who work at once neither double nor overwrite each other."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from gaugeline.core.errors import InputError, NotFound
from gaugeline.core.label import (
    Label,
    LabelSubject,
    QueueItem,
    ScoreRef,
    consensus_of,
    current_labels,
    reviewer_key,
)
from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.review.models import Queue, QueuedItem
from gaugeline.review.subjects import Subject, Subjects, reviewer_name, token
from gaugeline.runs.queries.labels import Hold, LabelQueries

HOLD_SECONDS = 15 * 60  # then an item that someone left open goes to the next reviewer


@dataclass
class Turn:
    """What one reviewer sees next."""

    subject: Subject | None
    token: str
    given: int
    wanted: int
    own: int  # labels that they have given
    skipped: int  # of what they could still label
    last: str | None  # the id of the label that undo would take back
    taken_back: Label | None  # what they had said of this answer
    opinions: list[Label]  # the reviewers' labels, for an adjudicator only


class Desk:
    def __init__(self, store: Store, run: Run) -> None:
        self._store = store
        self._run = run
        self.subjects = Subjects(store, run)

    def queue(self) -> Queue:
        items, answers = (
            LabelQueries.of(self._store).queue(self._run),
            current_labels(LabelQueries.of(self._store).all(self._run)),
        )
        lacking = self._lacking(items, answers)
        wanted = sum(item.reviewers for item in items if self.subjects.at_hand(item))
        return Queue(
            run=self._run.id,
            answers=len({(item.source, item.slot, item.repeat) for item in items}),
            random=sum(item.is_random for item in items),
            disputed=sum(not (item.is_random or item.source) for item in items),
            rechecks=sum(bool(item.source) for item in items),
            shared=sum(item.reviewers > 1 for item in items),
            wanted=wanted,
            given=wanted - lacking.total(),
            to_adjudicate=sum(not consensus_of(labels) for labels in answers.values()),
            items=[QueuedItem(**item.model_dump(include=set(QueuedItem.model_fields))) for item in items],
        )

    def open_items(self, reviewer: str | None) -> list[QueueItem]:
        items, answers = (
            LabelQueries.of(self._store).queue(self._run),
            current_labels(LabelQueries.of(self._store).all(self._run)),
        )
        lacking = self._lacking(items, answers)
        return [item for item in items if lacking[item.key] and not _theirs(answers.get(item.key, []), reviewer or "")]

    def turn(self, reviewer: str, *, adjudicating: bool = False, skipped_too: bool = False) -> Turn:
        """The item that they have open, or else the first that is free. It is then held for them."""
        who = _seat(reviewer, adjudicating)
        with LabelQueries.of(self._store).changing(self._run) as ledger:
            history = ledger.labels()
            answers, holds = current_labels(history), ledger.holds()
            waiting: list[LabelSubject]
            if adjudicating:
                waiting = [
                    each[0] for each in answers.values() if not consensus_of(each) and self.subjects.at_hand(each[0])
                ]
                lacking = Counter(about.key for about in waiting)
                wanted = len(waiting) + sum(any(label.adjudication for label in each) for each in answers.values())
            else:
                items = [item for item in ledger.items() if self.subjects.at_hand(item)]
                lacking, wanted = self._lacking(items, answers), sum(item.reviewers for item in items)
                waiting = [item for item in items if not _theirs(answers.get(item.key, []), reviewer)]
            free = lacking - Counter(hold.item for hold in holds if _blocks(hold, who, answers))
            own = {hold.item: hold for hold in holds if hold.reviewer == who}
            skipped = {key: hold.since for key, hold in own.items() if hold.skipped}
            mine = own.keys() - skipped.keys()
            taken_back = _taken_back(history, reviewer, adjudicating)
            # What they took back is theirs to give again, even if someone else has labelled it since.
            waiting = [about for about in waiting if free[about.key] or about.key in mine & taken_back.keys()]
            offered = (about for about in waiting if skipped_too or about.key not in skipped)
            about = min(offered, key=lambda about: (about.key not in mine, skipped.get(about.key, 0)), default=None)
            if about:
                ledger.hold(Hold(about.key, who, time.time(), skipped=False))
        given = [label.id for each in answers.values() for label in _theirs(each, reviewer, adjudicating)]
        return Turn(
            subject=self.subjects.one(about) if about else None,
            token=token(self._run, about) if about else "",
            given=wanted - lacking.total(),
            wanted=wanted,
            own=len(given),
            skipped=sum(each.key in skipped for each in waiting),
            last=max(given, default=None),
            taken_back=taken_back.get(about.key) if about else None,
            opinions=answers[about.key] if about and adjudicating else [],
        )

    def give(self, reviewer: str, item: str, passed: bool, reason: str, comment: str, *, adjudicating: bool) -> None:
        label = self.subjects.one(self._find(item)).label(reviewer, passed, reason, comment)
        label.adjudication = adjudicating
        with LabelQueries.of(self._store).changing(self._run) as ledger:
            held = current_labels(ledger.labels()).get(label.key, [])
            for other in held if adjudicating else ():
                if other.adjudication and reviewer_key(other.author) != reviewer_key(reviewer):
                    raise InputError(f"{other.author} has adjudicated this answer in the meantime")
            if not any(map(label.says_the_same, _theirs(held, reviewer, adjudicating))):
                ledger.add([label])

    def skip(self, reviewer: str, item: str, *, adjudicating: bool) -> None:
        hold = Hold(self._find(item).key, _seat(reviewer, adjudicating), time.time(), skipped=True)
        with LabelQueries.of(self._store).changing(self._run) as ledger:
            ledger.hold(hold)

    def undo(self, reviewer: str, label_id: str) -> None:
        """Only their own, and only once, however often the form is sent."""
        with LabelQueries.of(self._store).changing(self._run) as ledger:
            for label in (label for each in current_labels(ledger.labels()).values() for label in each):
                if label.id == label_id and reviewer_key(label.author) == reviewer_key(reviewer):
                    kept = label.model_dump(exclude={"id", "at", "passed"})
                    ledger.add([Label(**kept, passed=None)])
                    ledger.hold(Hold(label.key, _seat(reviewer, label.adjudication), time.time(), skipped=False))

    def _find(self, wanted: str) -> LabelSubject:
        for about in (*LabelQueries.of(self._store).queue(self._run), *LabelQueries.of(self._store).all(self._run)):
            if token(self._run, about) == wanted and self.subjects.at_hand(about):
                return about
        raise NotFound(f"there is no item {wanted!r} in this run's queue")

    @cached_property
    def _carried(self) -> set[ScoreRef]:
        """Identical answers that were labelled by this very rubric."""
        versions = self.subjects.instructions.versions
        verdicts = LabelQueries.of(self._store).settled(self._run).items()
        return {at for at, each in verdicts if each.carried_from and each.labels[-1].rubric in versions(at.metric)}

    def _lacking(self, items: list[QueueItem], answers: dict[str, list[Label]]) -> Counter[str]:
        """How many more labels each item wants. A shared one is always asked, since it measures agreement."""
        asked = (item for item in items if item.source or item.reviewers > 1 or item.place not in self._carried)
        given = Counter(key for key, labels in answers.items() for label in labels if not label.adjudication)
        return Counter({item.key: item.reviewers for item in asked if self.subjects.at_hand(item)}) - given


def _seat(reviewer: str, adjudicating: bool) -> str:
    return f"{'adjudicator' if adjudicating else 'reviewer'} {reviewer_key(reviewer_name(reviewer))}"


def _blocks(hold: Hold, principal: str, answers: dict[str, list[Label]]) -> bool:
    """Whether someone else in the same role is still at work on the item."""
    role, _, name = hold.reviewer.partition(" ")
    if (
        hold.skipped
        or hold.reviewer == principal
        or not principal.startswith(role)
        or time.time() - hold.since > HOLD_SECONDS
    ):
        return False
    return not _theirs(answers.get(hold.item, []), name, role == "adjudicator")


def _theirs(labels: list[Label], reviewer: str, adjudicating: bool = False) -> list[Label]:
    return [
        each
        for each in labels
        if reviewer_key(each.author) == reviewer_key(reviewer) and each.adjudication == adjudicating
    ]


def _taken_back(history: list[Label], reviewer: str, adjudicating: bool) -> dict[str, Label]:
    newest = {label.key: label for label in _theirs(history, reviewer, adjudicating)}
    return {key: label for key, label in newest.items() if label.passed is None}
