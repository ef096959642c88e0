"""SQL for `--cache`, which finds answers by the key that each was stored with.

Only an answer that was asked for in this workspace has a key, so errors and imported answers are never found.
"""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Text, column, exists, func, select, values

from gaugeline.core.jsonio import digest
from gaugeline.core.run import Run
from gaugeline.db.schema import answers, plans, runs, scores
from gaugeline.db.store import Queries
from gaugeline.runs.queries.runs import RunQueries


class Match(NamedTuple):
    """The answers that one run has to one request."""

    run: str  # its id
    slots: dict[str, int]  # by case id


def cache_key(workspace: str, scope: str, request_digest: str) -> str:
    return f"{workspace} {digest([scope, request_digest]) if scope else request_digest}"


class AnswerCacheQueries(Queries):
    def find(self, scope: str, request_digests: Collection[str], repeat: int, besides: Run | None) -> dict[str, Match]:
        """Return the newest run's answers to each request. It takes one seek for each, however many runs have it."""
        digests = {cache_key(self._workspace, scope, each): each for each in request_digests}
        if not digests:
            return {}
        wanted = values(column("key", Text)).data([(key,) for key in digests]).cte("wanted")
        held = answers.alias()
        newest = select(func.max(held.c.run_key)).where(held.c.cache_key == wanted.c.key, held.c.repeat == repeat)
        if besides:
            newest = newest.where(held.c.run_key != RunQueries.of(self._store).key(besides))
        is_match = (answers.c.cache_key == wanted.c.key) & (answers.c.repeat == repeat)
        is_match &= answers.c.run_key == newest.correlate(wanted).scalar_subquery()
        query = select(wanted.c.key, runs.c.id, plans.c.case_id, answers.c.slot).select_from(wanted)
        query = query.join(answers, is_match).join(runs, runs.c.key == answers.c.run_key)
        query = query.join(plans, (plans.c.run_key == answers.c.run_key) & (plans.c.slot == answers.c.slot))
        found: dict[str, Match] = {}
        for key, run_id, case_id, slot in self._database.read(query.order_by(answers.c.slot)):
            found.setdefault(digests[key], Match(run_id, {})).slots[case_id] = slot
        return found

    def not_judged_since(self, base: Run, run: Run, slots: Collection[int]) -> set[int]:
        """Return the run's slots with a cached answer that no judge was paid to score between the two runs."""
        key, held = RunQueries.of(self._store).key(run), answers.alias()
        same_request = (held.c.cache_key == answers.c.cache_key, held.c.repeat == answers.c.repeat)
        between = (held.c.run_key <= key, runs.c.key == held.c.run_key, runs.c.created_at >= base.created_at)
        its_score = [scores.c[name] == held.c[name] for name in ("run_key", "slot", "repeat")]
        paid = scores.c.usage.is_not(None)  # a copied score has none
        found: set[int] = set()
        for metric in run.judged:
            signed = (scores.c.metric == metric, scores.c.signature == run.signatures[metric])
            query = select(answers.c.slot).where(answers.c.run_key == key, answers.c.slot.in_(slots), answers.c.reused)
            query = query.where(~exists().where(*same_request, *between, *its_score, *signed, paid))
            found.update(self._database.read(query).scalars())
        return found
