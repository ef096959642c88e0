"""The chat notice of a verdict. It names no case, because a case's id may be the question itself."""

from gaugeline.core.jsonio import Json
from gaugeline.core.run import Run
from gaugeline.reports.models import Note, comparison_report, raw_metric_lines, without_quotations
from gaugeline.ui.translation import Translator
from gaugeline.verdicts.models import Comparison
from gaugeline.verdicts.wording import verdict_word

MAX_RULES = 50
_WEBHOOK_FIELDS = {
    *("verdict", "headline", "may_ship", "base", "candidate", "base_name", "candidate_name"),
    *("paired", "compared", "regressed", "improved", "overall"),
}


def verdict_notice(base: Run, candidate: Run, comparison: Comparison) -> Json:
    """Return the fields of a `Notice`: its text in both languages, and its data for a plain webhook."""
    report, overall = comparison_report(comparison), comparison.overall
    rules = report.rules_worst_first[:MAX_RULES]
    names = {"suite": candidate.suite.name, "candidate": candidate.label, "base": base.label}

    def text(words: Translator) -> list[str]:
        message = "{verdict}: {suite}, {candidate} against {base}"
        lines = [words.gettext(message, verdict=words.sentence(report.verdict_word), **names)]
        lines += map(words.sentence, [report.headline, *report.record_note])
        if report.signoff:
            lines.append(words.gettext("Signed off by {by}", by=report.signoff.by))
        lines += map(words.sentence, report.counts)
        if overall.delta is not None:
            scores = {"base": f"{overall.base:.1f}", "candidate": f"{overall.candidate:.1f}"}
            message = "Overall {base} → {candidate} ({change})"
            lines.append(words.gettext(message, **scores, change=f"{overall.delta:+.1f}"))
        lines += map(words.sentence, raw_metric_lines(comparison)[:MAX_RULES])
        lines.append(" · ".join(words.sentence(each.line) for each in report.statistics))
        lines += (words.sentences(without_quotations(note.line)) for note in report.caveats)
        for rule in rules:
            if rule.verdict != "pass":
                why = Note(rule.title, without_quotations(rule.sentences))
                lines.append(f"• {words.sentence(verdict_word(rule.verdict))} · {words.sentences(why.line)}")
        return lines

    (title, *lines), (zh_title, *zh_lines) = text(Translator("en")), text(Translator("zh"))
    body = comparison.model_dump(mode="json", include=_WEBHOOK_FIELDS)
    body |= {"suite": candidate.suite.name, "target": candidate.target, "commit": candidate.commit}
    body["statistics"] = {
        each.name: dict(zip(("base", "candidate"), each.values, strict=True)) for each in report.statistics
    }
    if raw := {name: each.model_dump(mode="json") for name, each in comparison.metrics.items() if each.scale}:
        body["raw_metrics"] = raw
    body["rules"] = [{"rule": each.rule, "title": str(each.title), "verdict": each.verdict} for each in rules]
    page = f"/compare?run={base.id}&run={candidate.id}"
    return {"title": title, "lines": lines, "zh_title": zh_title, "zh_lines": zh_lines, "page": page, "facts": body}
