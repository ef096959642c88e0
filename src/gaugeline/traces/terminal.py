"""Traces in a terminal."""

from rich.cells import cell_len, set_cell_size

from gaugeline.core.errors import counted
from gaugeline.traces.exchange import extract_exchange, span_tree
from gaugeline.traces.models import Alert, Span, Trace, TracePage, TraceSummary
from gaugeline.traces.production import ScoringResult
from gaugeline.traces.trends import MetricSummary
from gaugeline.ui import numbers
from gaugeline.ui.output import say, show_table
from gaugeline.ui.terminal import plain

MAX_SPANS = 200
MAX_INDENT = 12


def show_list(page: TracePage, *, filtered: bool) -> None:
    rows = (
        (
            *(trace.id, f"{trace.started_at.astimezone():%Y-%m-%d %H:%M}", _line(trace.service, 20)),
            *(_line(trace.model, 24), _duration(trace), _state(trace), _line(trace.input, 50) or "(not reported)"),
        )
        for trace in page.traces
    )
    start = "No traces yet. Send them to `gaugeline serve`, or run `gaugeline traces import FILE`."
    headers = ("id", "started", "service", "model", "took", "state", "question")
    show_table(headers, rows, empty="No trace matches." if filtered else start)
    if page.next:
        say(f"There are more: add --before {page.next}", aside=True)


def show_trace(trace: Trace) -> None:
    exchange, tree = extract_exchange(trace), span_tree(trace.spans)
    facts = (f"{trace.started_at.astimezone():%Y-%m-%d %H:%M:%S}", trace.service, trace.model, _state(trace))
    say(_line(" · ".join(filter(None, (trace.id, *facts))), 400))
    question = exchange.question.strip() or "Not reported. Turn on the capture of content in the application's tracing."
    lines = [("question", question), ("answer", exchange.answer), ("error", exchange.error or "")]
    for each in trace.feedback:
        verdict = each.thumb or ("" if each.score is None else f"{each.score:g}")
        right = each.reference and f"right answer: {each.reference}"
        lines += [("feedback", " · ".join(filter(None, (verdict, each.label, each.comment, right, each.by))))]
    for score in trace.scores:
        verdict = {True: "pass", False: "fail", None: "unscored"}[score.passed]
        lines += [("score", " · ".join(filter(None, (score.metric, verdict, score.reason, score.comment))))]
    for label, text in lines:
        if text:
            say(f"{label:<9} {_line(text, 2000)}")
    say("")
    rows = (
        (
            *("  " * min(depth, MAX_INDENT) + _line(span.name, 50), span.kind, numbers.duration(start_ms)),
            *(_duration(span), numbers.count(span.input_tokens), numbers.count(span.output_tokens)),
            *(numbers.money(span.cost, trace.currency), _line(span.error, 60)),
        )
        for span, depth, start_ms, _ in tree[:MAX_SPANS]
    )
    show_table(("span", "kind", "start", "took", "tokens in", "out", "cost", "error"), rows, empty="")
    if len(tree) > MAX_SPANS:
        say(f"and {len(tree) - MAX_SPANS:,} more; --json has them all")


def _duration(of: Span | TraceSummary) -> str:
    return numbers.duration(of.duration_ms or None)


def _state(trace: TraceSummary) -> str:
    return ", ".join(filter(None, ("error" if trace.failed else None, trace.rating)))


def _line(text: str | None, width: int) -> str:
    line = plain(" ".join((text or "").split())).plain
    return line if cell_len(line) <= width else set_cell_size(line, width - 1) + "…"


SCORE_HEADERS = ("score", "95% interval", "traces", "failed", "unscored")


def score_cells(each: MetricSummary) -> tuple[str, ...]:
    counts = (f"{count:,}" for count in (each.scored, each.failed, each.unscored))
    return numbers.score(each.score), numbers.score_interval(each.low, each.high), *counts


def show_scoring(scored: ScoringResult) -> None:
    say(f"{scored.series}: scored {scored.traces:,} of {counted(scored.waiting, 'new trace')}")
    if scored.traces:
        show_table(
            ("metric", *SCORE_HEADERS), ((name, *score_cells(each)) for name, each in scored.metrics.items()), empty=""
        )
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
