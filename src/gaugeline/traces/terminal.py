"""Traces in a terminal."""

from rich.cells import cell_len, set_cell_size

from gaugeline.traces.exchange import exchange_of
from gaugeline.traces.models import Span, Trace, TraceSummary
from gaugeline.traces.service.traces import TracePage
from gaugeline.traces.tree import branches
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
    exchange, tree = exchange_of(trace), branches(trace.spans)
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
