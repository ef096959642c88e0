"""The verbs that sign a release off, and look at the record of verdicts."""

from pathlib import Path

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.access import Permission
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.release import ReleaseStatus, Signoff
from gaugeline.evaluation.releasing import announce, record_release, sign
from gaugeline.evaluation.service.comparing import decide
from gaugeline.evaluation.service.listed_releases import ListedRelease, listed_release
from gaugeline.runs.archive.reading import find_or_import_run
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.progress import Watcher
from gaugeline.runs.queries.releases import ReleaseQueries
from gaugeline.verdicts.figures import Shape
from gaugeline.verdicts.release_status import release_of_pair, with_status, written_rules
from gaugeline.verdicts.shapes import Comparison

MAX_WORDS = 10_000  # characters


class Releases(Shape):
    releases: list[ReleaseStatus]


class ReleaseRecord(ListedRelease):
    signoffs: list[Signoff]  # all that were given to it, newest first


def signoff(
    base: RunRef,
    candidate: RunRef,
    *,
    by: str,
    reason: str,
    rollback: str,
    suite: str | Path | None = None,
    release: str | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Comparison:
    """Lets the candidate ship despite its verdict. It holds for these two runs, as they are now, and these rules.

    The rules are the candidate's own, or those of `suite`, or those of the verdict whose id is `release`.
    """
    words = {"by": by, "reason": reason, "rollback": rollback}
    return sign_off(base, candidate, words, suite, release, watcher, workspace)


def sign_off(
    base: RunRef,
    candidate: RunRef,
    words: dict[str, str],
    suite: str | Path | None,
    release: str | None,
    watcher: Watcher | None,
    workspace: Workspace | None,
    seen: Comparison | None = None,
) -> Comparison:
    """`seen` is the comparison that the signer was shown. If the gate now finds something else, nothing is signed."""
    if workspace and workspace.logged_in:
        words = words | {"by": workspace.actor}
    problems = Problems()
    for name, text in words.items():
        if not any(character.isalnum() for character in text):
            problems.add(InputError(f"--{name} is blank: a sign-off says who, why, and how to roll back"))
        elif len(text) > MAX_WORDS:
            problems.add(InputError(f"--{name} is over the limit of {MAX_WORDS:,} characters"))
    problems.raise_any()
    with authorize(workspace, Permission.SIGN_OFF, "release.signoff") as place:
        old, new = find_or_import_run(place.store, base), find_or_import_run(place.store, candidate)
        if old.id == new.id:
            raise InputError(f"both are run {old.label}", hint="Name the baseline, and then the candidate.")
        before = release_of_pair(place.store, old, new)
        comparison, decided = decide(place.store, old, new, suite, release, watcher, rejudge=False)
        if seen and not decided.failed.items() <= {(each.rule, each.verdict) for each in seen.rules}:
            raise changed_since_opened()
        if watcher and before and not (suite or release) and {*written_rules(before)} != {*written_rules(decided)}:
            watcher.noted(
                f"warning: this signs for the candidate's own rules. The last gate gave {before.verdict} under other"
                f" rules: to sign for those, add --release {before.id}"
            )
        record_release(place.store, decided)
        comparison.signoff = sign(place.store, decided, new, place.actor, **words)
        announce(place.store, old, new, comparison)
        return comparison


def changed_since_opened() -> InputError:
    return InputError("this comparison has changed since you opened it", hint="Look at it again, then sign.")


def list_releases(*, limit: int | None = 20, workspace: Workspace | None = None) -> Releases:
    """The verdicts of `gate` and `run --against`, newest first."""
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1")
    with authorize(workspace, Permission.READ) as workspace:
        return Releases(releases=with_status(workspace.store, ReleaseQueries.of(workspace.store).newest(limit)))


def show_release(release: RunRef, *, workspace: Workspace | None = None) -> ReleaseRecord:
    """By its id or the beginning of that; or the newest verdict on a candidate run."""
    with authorize(workspace, Permission.READ, "release.read", release) as workspace:
        kept = ReleaseQueries.of(workspace.store)
        found = kept.with_id_prefix(release) if release and isinstance(release, str) else []
        if len(found) > 1:
            raise InputError(f"{len(found)} release ids begin with {release!r}", hint="Type more of the id.")
        if not found:
            run = find_or_import_run(workspace.store, release)
            if not (found := kept.for_candidates([run.id])):
                raise InputError(f"run {run.label} has no verdict", hint="`gaugeline gate RUN RUN` gives one.")
        [status] = with_status(workspace.store, found[:1])
        signoffs = [each for each in kept.signoffs([status.candidate]) if each.covers(status)]
        return ReleaseRecord(**dict(listed_release(workspace.store, status)), signoffs=signoffs)
