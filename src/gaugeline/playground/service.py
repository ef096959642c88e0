"""The service functions of `playground`."""

from collections.abc import Sequence
from difflib import unified_diff
from pathlib import Path

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, Location, NotFound, Problems, suggest
from gaugeline.core.files import expand_user, read_text
from gaugeline.core.jsonio import loads
from gaugeline.core.options import validate
from gaugeline.core.permissions import Permission
from gaugeline.core.run import Run
from gaugeline.core.suite import PROMPT_ROLES, Prompt, PromptVersion
from gaugeline.core.yaml_file import YamlFile
from gaugeline.db.store import Store
from gaugeline.playground.models import Playground, PromptDiff, PromptInfo, PromptList, SavedPrompt, Try, TryList
from gaugeline.playground.queries import TrialQueries
from gaugeline.playground.trials import MAX_CASES, MAX_TARGETS, configured, offered, try_out
from gaugeline.runs.archive.importing import find_or_import_run
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.resources import refuse_unregistered
from gaugeline.targets.prompts import PromptQueries, compile_prompt, find_prompt, normalize_prompt, save_version


def save_prompt(
    file: str | Path | None = None,
    *,
    name: str,
    system: str | None = None,
    user: str | None = None,
    note: str = "",
    workspace: Workspace | None = None,
) -> SavedPrompt:
    """From the templates given, or from a file: YAML or JSON with `system` and `user`, or else a system template."""
    if file is not None and (system is not None or user is not None):
        raise InputError("give a file or the templates, not both")
    prompt = normalize_prompt(system, user) if file is None else _read(expand_user(file))
    with authorize(workspace, Permission.EDIT, "prompt.save", name) as workspace:
        version, new = save_version(workspace.store, name, prompt, workspace.actor, note)
        newest = find_prompt(workspace.store, name)
    return SavedPrompt(**dict(_info(version)), new=new, newest=str(newest))


def list_prompts(name: str | None = None, *, workspace: Workspace | None = None) -> PromptList:
    with authorize(workspace, Permission.READ) as workspace:
        versions = PromptQueries.of(workspace.store).versions(
            None if name is None else find_prompt(workspace.store, name).name
        )
    return PromptList(prompts=list(map(_info, versions)))


def show_prompt(prompt: str, *, workspace: Workspace | None = None) -> PromptInfo:
    with authorize(workspace, Permission.READ, "prompt.read", prompt) as workspace:
        return _info(find_prompt(workspace.store, prompt))


def diff_prompts(before: str, after: str, *, workspace: Workspace | None = None) -> PromptDiff:
    with authorize(workspace, Permission.READ, "prompt.read", before, after) as workspace:
        old, new = (_info(find_prompt(workspace.store, each)) for each in (before, after))
    changed = {}
    for role in PROMPT_ROLES:
        lines: list[list[str]] = [text.split("\n") if (text := getattr(each, role)) else [] for each in (old, new)]
        if lines[0] != lines[1]:
            changed[role] = "\n".join(unified_diff(lines[0], lines[1], f"{old} {role}", f"{new} {role}", lineterm=""))
    return PromptDiff(before=old, after=new, changed=changed)


def _info(version: PromptVersion) -> PromptInfo:
    return PromptInfo(**dict(version), prompt=str(version))


def _read(path: Path) -> Prompt:
    places = {}
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        file = YamlFile(path)
        places = file.places
        written = validate(
            Prompt,
            file.data,
            subject="the prompt",
            locate=lambda keys: places.get(keys, Location(path)),
            folder=path.parent,
        )
        prompt = normalize_prompt(written.system, written.user)
    else:
        prompt = normalize_prompt(read_text(path), None)
    problems = Problems()
    compile_prompt(prompt, problems)
    for fault in problems.errors:
        fault.where = places.get((str(fault.where),), Location(path))
    problems.raise_any()
    return prompt


FAILING_OFFERED = 8
PASSING_OFFERED = 4  # to see that a fix breaks nothing


def open_playground(run: RunRef, cases: Sequence[str] = (), *, workspace: Workspace | None = None) -> Playground:
    """What there is to try. With no cases, the first few that failed are chosen. It calls nothing."""
    with authorize(workspace, Permission.READ) as workspace:
        store = workspace.store
        found = find_or_import_run(store, run)
        sources = configured(store, found)
        failing = TrialQueries.of(store).first_slots(found, FAILING_OFFERED, passed=False)
        offers = failing + TrialQueries.of(store).first_slots(found, PASSING_OFFERED, passed=True)
        slots = _slots(store, found, cases[: 3 * MAX_CASES]) or failing[:3] or offers[:3] or [0]
        chosen = list(ResultQueries.of(store).records(found, slots))
        others = list(ResultQueries.of(store).records(found, (slot for slot in offers if slot not in slots)))
    case = chosen[0].case
    targets = [offered(source, case) for source in sources.values()]
    return Playground(found, found.suite.prompt_for(found.target, case.task), chosen, others, targets)


def try_prompt(
    run: RunRef,
    *,
    cases: Sequence[str],
    targets: Sequence[str] | None = None,
    system: str | None = None,
    user: str | None = None,
    workspace: Workspace | None = None,
) -> Try:
    """Asks each case once of each target, by default the run's own. The two templates replace all of the suite's."""
    with authorize(workspace, Permission.EDIT, "prompt.try") as workspace:
        store = workspace.store
        found = find_or_import_run(store, run)
        sources = configured(store, found)
        names = list(dict.fromkeys([found.target] if targets is None else targets))
        for count, most, noun in ((len(set(cases)), MAX_CASES, "cases"), (len(names), MAX_TARGETS, "targets")):
            if not 1 <= count <= most:
                raise InputError(f"a try takes 1 to {most} {noun}, not {count:,}")
        for name in (name for name in names if name not in sources):
            raise InputError(f"no run of this suite here has the target {name[:200]!r}", hint=suggest(name, sources))
        refuse_unregistered(store, found, "judge")
        for name in names:
            refuse_unregistered(store, sources[name], "target")
        records = list(ResultQueries.of(store).records(found, _slots(store, found, cases), {}, repeat=0))
        return try_out(
            store, found, normalize_prompt(system, user), records, [sources[name] for name in names], workspace.actor
        )


def show_try(try_id: str, *, workspace: Workspace | None = None) -> Try:
    with authorize(workspace, Permission.READ, "try.read", try_id) as workspace:
        if (body := TrialQueries.of(workspace.store).get(try_id)) is None:
            raise NotFound(f"there is no try {try_id[:200]!r}")
    return Try(**loads(body))


def list_tries(
    run: RunRef | None = None, *, offset: int = 0, limit: int = 20, workspace: Workspace | None = None
) -> TryList:
    with authorize(workspace, Permission.READ) as workspace:
        total, bodies = TrialQueries.of(workspace.store).newest(
            find_or_import_run(workspace.store, run) if run else None, offset, limit
        )
    return TryList(total=total, tries=[Try(**loads(body)) for body in bodies])


def _slots(store: Store, run: Run, cases: Sequence[str]) -> list[int]:
    slots = TrialQueries.of(store).slots(run, cases) if cases else {}
    for unknown in (case for case in cases if case not in slots):
        raise NotFound(f"there is no case {unknown[:200]!r} in run {run.label}")
    return [slots[case] for case in dict.fromkeys(cases)]
