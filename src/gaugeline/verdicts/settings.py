"""What was run: the settings that tell one run from another."""

from collections.abc import Sequence

from gaugeline.core.run import Run
from gaugeline.verdicts.explanation_shapes import Setting

Key = tuple[str, str]  # a kind of setting, and which one of that kind
KINDS = ("dataset", "selection", "repeats", "target", "models", "system", "user", "scorer", "commit")


def settings(runs: Sequence[tuple[Run, Sequence[str]]]) -> list[Setting]:
    """Each run comes with the model versions that its service reported. Scorers are listed only where they differ."""
    of_runs = [_settings(run, models) for run, models in runs]
    keys = sorted(dict.fromkeys(key for each in of_runs for key in each), key=lambda key: KINDS.index(key[0]))
    rows = (
        Setting(kind=kind, name=name, texts=[each.get((kind, name), "") for each in of_runs]) for kind, name in keys
    )
    return [row for row in rows if any(row.texts) and (row.kind != "scorer" or row.differs)]


def _settings(run: Run, models: Sequence[str]) -> dict[Key, str]:
    identity = {"provider": run.suite.targets[run.target].provider} | run.target_identity
    if saved := run.suite.saved_prompts(run.target):
        identity["prompt"] = ", ".join(saved)
    if isinstance(price := run.suite.targets[run.target].options.get("price"), dict):
        identity["price"] = ", ".join(f"{name} {value}" for name, value in price.items() if value not in (None, []))
    return {
        ("dataset", ""): "\n".join(f"{version} ({version.digest[:8]})" for version in run.datasets),
        ("selection", ""): _selection(run),
        ("repeats", ""): str(run.repeats),
        **{("target", name): value for name, value in identity.items()},
        ("models", ""): ", ".join(sorted(models)),
        **_prompts(run),
        **{("scorer", metric): signature for metric, signature in run.signatures.items()},
        ("commit", ""): run.commit or "",
    }


def _selection(run: Run) -> str:
    chosen = run.selection
    options = [f"--tier {chosen.tier}"] if chosen.tier else []
    options += [f"--where {name}={value}" for name, values in chosen.where.items() for value in values]
    options += [f"--failed-in {chosen.failed_in}"] if chosen.failed_in else []
    return " ".join(options + ([f"--limit {chosen.limit}"] if chosen.limit else []))


def _prompts(run: Run) -> dict[Key, str]:
    """The target's templates, and each task's where it has its own."""
    common = run.suite.prompt_for(run.target, None).model_dump()
    prompts = {(role, ""): template or "" for role, template in common.items()}
    for task in run.suite.task_tree:
        own = run.suite.prompt_for(run.target, task).model_dump()
        prompts |= {(role, task): template or "" for role, template in own.items() if template != common[role]}
    return prompts
