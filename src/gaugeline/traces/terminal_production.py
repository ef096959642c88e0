"""Production's scores in the terminal."""

from gaugeline.core.errors import counted
from gaugeline.traces.production import Scored
from gaugeline.traces.production_models import Alert
from gaugeline.traces.production_trends import Reading
from gaugeline.ui import numbers
from gaugeline.ui.output import say, show_table

HEADERS = ("score", "95% interval", "traces", "failed", "unscored")


def cells(each: Reading) -> tuple[str, ...]:
    counts = (f"{count:,}" for count in (each.scored, each.failed, each.unscored))
    return numbers.score(each.score), numbers.score_interval(each.low, each.high), *counts


def show_scored(scored: Scored) -> None:
    say(f"{scored.series}: scored {scored.traces:,} of {counted(scored.waiting, 'new trace')}")
    if scored.traces:
        show_table(("metric", *HEADERS), ((name, *cells(each)) for name, each in scored.metrics.items()), empty="")
    for cause, count in scored.skipped.items():
        say(f"Skipped {counted(count, 'trace')}: {cause}")
    for name, reason in scored.unscored.items():
        say(f"Unscored on {name}: mostly {reason}. `gaugeline traces show {scored.unscored_traces[name]}` says why.")
    for name, cause in scored.left_out.items():
        say(f"Left out {name}: it {cause}")
    if (usage := scored.judge_usage).calls:
        cost = "" if usage.cost is None else f", {usage.cost:.4g} {usage.currency or ''}".rstrip()
        say(f"Judges: {counted(usage.calls or 0, 'call')}{cost}")
    show_alerts(scored.alerts)


def show_alerts(alerts: list[Alert]) -> None:
    for each in alerts:
        fall = f"{each.metric} fell from {each.before:.1f} to {each.score:.1f}"
        say(f"ALERT: {fall} on {each.traces:,} traces since {each.since.astimezone():%Y-%m-%d %H:%M}")
