"""Every command, in the order of `--help`. Only the module of the one that was typed is imported."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cyclopts import App, Group, Parameter


class Family(NamedTuple):
    """A command that has commands of its own."""

    help: str
    commands: Mapping[str, "str | Family"]  # each a `module:function`


RUNS = Family(
    "List, show, export, import and delete runs.",
    {
        "list": "gaugeline.evaluation.commands.runs:list_runs",
        "show": "gaugeline.evaluation.commands.runs:show_run",
        "export": "gaugeline.evaluation.commands.runs:export_run",
        "import": "gaugeline.evaluation.commands.runs:import_run",
        "delete": "gaugeline.evaluation.commands.runs:delete_runs",
    },
)
BASELINE = Family(
    "Name the run that others are compared with.",
    {
        "set": "gaugeline.evaluation.commands.runs:set_baseline",
        "remove": "gaugeline.evaluation.commands.runs:remove_baseline",
        "list": "gaugeline.evaluation.commands.runs:list_baselines",
        "history": "gaugeline.evaluation.commands.runs:baseline_history",
    },
)
RELEASES = Family(
    "List and show past verdicts and sign-offs.",
    {
        "list": "gaugeline.evaluation.commands.comparing:list_releases",
        "show": "gaugeline.evaluation.commands.comparing:show_release",
    },
)
DATASET = Family(
    "Import, inspect, clean and grow versions of cases.",
    {
        "import": "gaugeline.datasets.commands:import_",
        "export": "gaugeline.datasets.commands:export",
        "list": "gaugeline.datasets.commands:list_",
        "show": "gaugeline.datasets.commands:show",
        "diff": "gaugeline.datasets.commands:diff",
        "tag": "gaugeline.datasets.commands:tag",
        "lineage": "gaugeline.datasets.commands:lineage",
        "lint": "gaugeline.datasets.commands:lint",
        "sample": "gaugeline.datasets.commands:sample",
        "overlap": "gaugeline.datasets.commands:overlap",
        "perturb": "gaugeline.generation.commands:perturb",
        "generate": "gaugeline.generation.commands:generate",
        "draft": "gaugeline.datasets.commands:draft",
        "commit": "gaugeline.datasets.commands:commit",
        "discard": "gaugeline.datasets.commands:discard",
    },
)
PROMPT = Family(
    "Save, list and compare versions of prompts.",
    {
        "save": "gaugeline.playground.commands:save",
        "list": "gaugeline.playground.commands:list_prompts",
        "show": "gaugeline.playground.commands:show",
        "diff": "gaugeline.playground.commands:diff",
    },
)
RUBRIC = Family(
    "List the built-in rubrics, and copy one out to edit.",
    {"list": "gaugeline.review.commands:list_rubrics", "copy": "gaugeline.review.commands:copy_rubric"},
)
REVIEW = Family(
    "Have people label answers, and see how far they agree.",
    {
        "queue": "gaugeline.review.commands:queue",
        "export": "gaugeline.review.commands:export",
        "import": "gaugeline.review.commands:import_labels",
        "agreement": "gaugeline.review.commands:agreement",
    },
)
JUDGE = Family(
    "Check a judge against people's labels, and improve it.",
    {
        "audit": "gaugeline.review.commands:audit",
        "try": "gaugeline.review.commands:try_judge",
        "examples": "gaugeline.review.commands:examples",
    },
)
TRACES = Family(
    "Search and score production, and make cases of it.",
    {
        "list": "gaugeline.traces.commands:list_",
        "show": "gaugeline.traces.commands:show",
        "import": "gaugeline.traces.commands:import_",
        "feedback": "gaugeline.traces.commands:feedback",
        "delete": "gaugeline.traces.commands:delete",
        "expiry": "gaugeline.traces.commands:expiry",
        "to-cases": "gaugeline.traces.commands:to_cases",
        "coverage": "gaugeline.traces.commands:coverage",
        "score": "gaugeline.traces.commands:score",
        "trend": "gaugeline.traces.commands:trend",
    },
)
CHANNEL = Family(
    "Tell groups and webhooks of verdicts, failed jobs and alerts.",
    {
        "add": "gaugeline.integrations.commands:add",
        "list": "gaugeline.integrations.commands:list_channels",
        "test": "gaugeline.integrations.commands:test",
        "remove": "gaugeline.integrations.commands:remove",
    },
)
JOBS = Family(
    "Watch, cancel and retry submitted runs.",
    {
        "list": "gaugeline.jobs.commands:list_jobs",
        "show": "gaugeline.jobs.commands:show",
        "cancel": "gaugeline.jobs.commands:cancel",
        "retry": "gaugeline.jobs.commands:retry",
    },
)
SCHEDULE = Family(
    "Run a suite, score traces or make cases at set times.",
    {
        "add": "gaugeline.jobs.commands:add",
        "score": "gaugeline.jobs.commands:score",
        "to-cases": "gaugeline.jobs.commands:to_cases",
        "list": "gaugeline.jobs.commands:list_schedules",
        "remove": "gaugeline.jobs.commands:remove",
    },
)
ADMIN = Family(
    "Manage accounts, workspaces and tokens; search the audit.",
    {
        "person": Family(
            "Accounts.",
            {
                "add": "gaugeline.auth.commands:add_person",
                "list": "gaugeline.auth.commands:list_people",
                "password": "gaugeline.auth.commands:password",
                "set": "gaugeline.auth.commands:set_person",
            },
        ),
        "workspace": Family(
            "Private workspaces.",
            {
                "add": "gaugeline.auth.commands:add_workspace",
                "list": "gaugeline.auth.commands:list_workspaces",
            },
        ),
        "member": Family(
            "Who has which role in a workspace, and who may sign off.",
            {
                "set": "gaugeline.auth.commands:set_member",
                "list": "gaugeline.auth.commands:list_members",
                "remove": "gaugeline.auth.commands:remove_member",
                "signers": "gaugeline.auth.commands:signers",
            },
        ),
        "token": Family(
            "API tokens.",
            {
                "create": "gaugeline.auth.commands:create_token",
                "list": "gaugeline.auth.commands:list_tokens",
                "revoke": "gaugeline.auth.commands:revoke",
            },
        ),
        "dataset": Family(
            "Datasets that every workspace may read and run.",
            {
                "publish": "gaugeline.auth.commands:publish",
                "withdraw": "gaugeline.auth.commands:withdraw",
                "list": "gaugeline.auth.commands:list_published",
            },
        ),
        "target": "gaugeline.jobs.commands:target",
        "judge": "gaugeline.jobs.commands:judge",
        "audit": "gaugeline.auth.commands:audit",
        "move": "gaugeline.auth.commands:move",
    },
)
SECTIONS: dict[str, dict[str, str | Family]] = {
    "Start here": {
        "demo": "gaugeline.evaluation.commands.running:demo",
        "init": "gaugeline.evaluation.commands.running:init",
        "check": "gaugeline.evaluation.commands.running:check",
        "run": "gaugeline.evaluation.commands.running:run",
        "report": "gaugeline.evaluation.commands.comparing:report",
        "serve": "gaugeline.server.commands:serve",
    },
    "Decide on a release": {
        "compare": "gaugeline.evaluation.commands.comparing:compare",
        "gate": "gaugeline.evaluation.commands.comparing:gate",
        "baseline": BASELINE,
        "signoff": "gaugeline.evaluation.commands.comparing:signoff",
        "releases": RELEASES,
    },
    "Runs, cases and prompts": {
        "runs": RUNS,
        "resume": "gaugeline.evaluation.commands.running:resume",
        "rescore": "gaugeline.evaluation.commands.running:rescore",
        "dataset": DATASET,
        "prompt": PROMPT,
        "schema": "gaugeline.evaluation.commands.running:schema",
    },
    "Judges and people": {"rubric": RUBRIC, "review": REVIEW, "judge": JUDGE},
    "Production and other systems": {
        "traces": TRACES,
        "channel": CHANNEL,
        "connectors": "gaugeline.integrations.commands:connectors",
        "write-back": "gaugeline.integrations.commands:write_back",
    },
    "A team's server": {
        "push": "gaugeline.evaluation.commands.runs:push",
        "pull": "gaugeline.evaluation.commands.runs:pull",
        "submit": "gaugeline.jobs.commands:submit",
        "jobs": JOBS,
        "schedule": SCHEDULE,
        "worker": "gaugeline.jobs.commands:worker",
        "admin": ADMIN,
    },
}


def application(arguments: Sequence[str] = ()) -> App:
    """With only the command that `arguments` name. Help, and the advice after a mistyped name, need all."""
    app = App(
        name="gaugeline",
        help="Tells you whether a new version of your LLM application may ship. Start with `gaugeline demo`.",
        version=_version,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    groups = [Group(title, sort_key=order) for order, title in enumerate((*SECTIONS, "Options"))]
    app["--help"].group = app["--version"].group = groups[-1]
    sections = zip(groups, SECTIONS.values(), strict=False)
    everything = {name: (group, command) for group, commands in sections for name, command in commands.items()}
    _add(app, everything, arguments)
    return app


def _add(app: App, commands: Mapping[str, tuple[Group | None, str | Family]], arguments: Sequence[str]) -> None:
    typed = arguments[0] if arguments and arguments[0] in commands else None
    for order, (name, (group, command)) in enumerate(commands.items()):
        if typed not in (None, name):
            continue
        if isinstance(command, str):
            app.command(command, name=name, group=group, sort_key=order)
            app[name]  # imports it
        else:
            family = app.command(App(name=name, help=command.help, group=group, sort_key=order))
            _add(family, {each: (None, own) for each, own in command.commands.items()}, arguments[1:] if typed else ())


def _version() -> str:
    from importlib.metadata import version

    return version("gaugeline")
