"""The verbs that sign a release off, and look at the record of verdicts."""

from pathlib import Path

from gaugeline.analysis.shapes import Comparison, Shape
from gaugeline.api.comparing import decide
from gaugeline.api.workspace import Need, Workspace, opened
from gaugeline.core.errors import InputError, Problems
from gaugeline.core.release import Release, Signoff
from gaugeline.pipelines.releasing import announce, sign
from gaugeline.runner.progress import Watcher
from gaugeline.store.finding import RunRef, find_run

MAX_WORDS = 10_000  # characters


class Releases(Shape):
    releases: list[Release]


class ReleaseRecord(Release):
    signoffs: list[Signoff]  # all that cover it, newest first


def signoff(
    base: RunRef,
    candidate: RunRef,
    *,
    by: str,
    reason: str,
    rollback: str,
    suite: str | Path | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Comparison:
    """Lets the candidate ship whatever its verdict. It holds for these two runs and these rules only."""
    by = workspace.actor if workspace and workspace.logged_in else by
    words = {"by": by, "reason": reason, "rollback": rollback}
    problems = Problems()
    for name, text in words.items():
        if not any(character.isalnum() for character in text):
            problems.add(InputError(f"--{name} is blank: a sign-off says who, why, and how to roll back"))
        elif len(text) > MAX_WORDS:
            problems.add(InputError(f"--{name} is over the limit of {MAX_WORDS:,} characters"))
    problems.raise_any()
    with opened(workspace, Need.SIGN_OFF, "release.signoff") as place:
        old, new = find_run(place.store, base), find_run(place.store, candidate)
        if old.id == new.id:
            raise InputError(f"both are run {old.label}", hint="Name the baseline, and then the candidate.")
        # What is signed goes on record too, and must be the verdict that the signer saw.
        comparison = decide(place.store, old, new, suite, watcher, rejudge=False)
        comparison.signoff = sign(place.store, old, new, comparison, place.actor, **words)
        announce(place.store, old, new, comparison)
        return comparison


def list_releases(*, limit: int | None = 20, workspace: Workspace | None = None) -> Releases:
    """The verdicts of `gate` and `run --against`, newest first."""
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1")
    with opened(workspace, Need.READ) as place:
        return Releases(releases=place.store.releases.newest(limit))


def show_release(release: RunRef, *, workspace: Workspace | None = None) -> ReleaseRecord:
    """By its id or the beginning of that; or the newest verdict on a candidate run."""
    with opened(workspace, Need.READ, "release.read", release) as place:
        kept = place.store.releases
        found = kept.with_id_prefix(release) if release and isinstance(release, str) else []
        if len(found) > 1:
            raise InputError(f"{len(found)} release ids begin with {release!r}", hint="Type more of the id.")
        if not found:
            run = find_run(place.store, release)
            if not (found := kept.of([run.id])):
                raise InputError(f"run {run.label} has no verdict", hint="`gaugeline gate RUN RUN` gives one.")
        signoffs = [each for each in kept.signoffs([found[0].candidate]) if each.binding == found[0].binding]
        return ReleaseRecord(**dict(found[0]), signoffs=signoffs)
