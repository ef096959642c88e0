"""Stores a new run, and keeps its summary."""

import secrets
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from gaugeline.core.case import FIELDS
from gaugeline.core.run import Run
from gaugeline.core.suite import Suite, TargetSpec
from gaugeline.db.store import Store
from gaugeline.runs.planning import in_asking_order
from gaugeline.runs.queries.runs import RunQueries

if TYPE_CHECKING:
    from gaugeline.runs.preflight import Preflight
    from gaugeline.scorers.scoring import Scoring
    from gaugeline.targets.base import Provider


def record_runs(store: Store, checked: "Preflight", name: str | None, reused: dict[str, str]) -> list[Run]:
    """One for each target, all with the same plan and time. `reused` has the id of the run that a target reuses."""
    suite = checked.suite
    seed = secrets.randbelow(2**31) if suite.seed is None else suite.seed
    plan = in_asking_order(checked.cases, seed)
    datasets = [dataset.save() for dataset in checked.datasets]
    commit, now = git_commit(suite.folder), datetime.now(UTC)
    ids = {target: new_run_id() for target in checked.targets}
    several = len(ids.keys() - {suite.anchor}) > 1
    runs = []
    for target in sorted(checked.targets.values(), key=lambda target: target.name != suite.anchor):  # never `latest`
        run = Run(
            id=ids[target.name],
            anchor=ids.get(suite.anchor or ""),
            name=f"{name}/{target.name}" if name and (several or target.name == suite.anchor) else name,
            target=target.name,
            created_at=now,
            suite=_suite_to_store(checked, target.name),
            suite_path=str(suite.path.absolute()),
            datasets=datasets,
            frozen=[source.frozen for _, source in suite.dataset_sources],
            cases=len(plan),
            selection=checked.scope.selection,
            seed=seed,
            signatures=checked.scoring.signatures,
            target_identity={"provider": suite.targets[target.name].provider, **target.provider.identity()},
            currency=target.provider.currency,
            columns_read=columns_read(target.columns(), checked.scoring),
            columns_asked=sorted(target.asked_columns()),
            recorded_columns=sorted(checked.recorded_columns()),
            commit=commit,
            reused_from=reused.get(target.name),
        )
        RunQueries.of(store).add(run, plan)
        runs.append(run)
    return sorted(runs, key=lambda run: run.is_anchor)


def _suite_to_store(checked: "Preflight", target: str) -> Suite:
    """Write looked-up options, such as list prices, into the suite, so that `resume` uses the same ones."""

    def filled(spec: TargetSpec, provider: "Provider") -> TargetSpec:
        missing = {name: value for name, value in provider.looked_up_options().items() if name not in spec.options}
        return spec.model_copy(update=missing)

    suite = checked.suite_for({target: filled(checked.suite.targets[target], checked.targets[target].provider)})
    judges = {name: filled(spec, checked.scoring.callers[name]) for name, spec in suite.judges.items()}
    return suite.model_copy(update={"judges": judges})


def new_run_id() -> str:
    return secrets.token_hex(6)


def columns_read(to_ask: set[str] | None, scoring: "Scoring") -> list[str] | None:
    columns: set[str] = set()
    for read in (to_ask, *(metric.scorer.columns() for metric in scoring.metrics.values())):
        if read is None:
            return None
        columns |= read
    columns.update(*(metric.scorer.optional_columns for metric in scoring.metrics.values()))
    return sorted(columns.difference(FIELDS))


def git_commit(folder: Path) -> str | None:
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        described = subprocess.run(command, cwd=folder, capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return described.stdout.decode().strip() or None
