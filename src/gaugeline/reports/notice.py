"""A verdict in a few lines, for a chat group. It names no case: an id may be the question itself."""

from gaugeline.core.jsonio import Json
from gaugeline.core.run import Run
from gaugeline.reports import models
from gaugeline.ui.translation import Translator
from gaugeline.verdicts.models import Comparison
from gaugeline.verdicts.wording import verdict_word

MOST_RULES = 50
_KEYS = {
    *("verdict", "headline", "may_ship", "base", "candidate", "base_name", "candidate_name"),
    *("paired", "compared", "regressed", "improved", "overall"),
}
# Of a verdict, of the overall score, and of a sign-off.
_PATTERNS = {
    "en": ("{verdict}: {suite}, {candidate} against {base}", "Overall {:.1f} → {:.1f} ({:+.1f})", "Signed off by {}"),
    "zh": ("{verdict}：{suite}，{candidate} 对比 {base}", "总体得分 {:.1f} → {:.1f}（{:+.1f}）", "{} 已签字放行"),
}


def verdict_notice(base: Run, candidate: Run, comparison: Comparison) -> Json:
    rules = models.outcomes(comparison)[:MOST_RULES]
    names = {"suite": candidate.suite.name, "candidate": candidate.label, "base": base.label}
    overall, found = comparison.overall, models.findings(comparison)

    def worded(language: str) -> list[str]:
        words, (title, moved, signed) = Translator(language), _PATTERNS[language]
        lines = [title.format(verdict=words.sentence(verdict_word(comparison.verdict)), **names)]
        lines.append(words.sentence(models.headline(comparison)))
        lines += map(words.sentence, models.record_note(comparison))
        if comparison.signoff:
            lines.append(signed.format(comparison.signoff.by))
        lines += map(words.sentence, found.counts)
        if overall.delta is not None:
            lines.append(moved.format(overall.base, overall.candidate, overall.delta))
        lines.append(" · ".join(words.sentence(each.line) for each in models.statistics(comparison)))
        lines += (words.sentences(models.without_quotations(note.line)) for note in found.caveats)
        for each in rules:
            if each.verdict != "pass":
                why = models.Note(models.title(each), models.without_quotations(models.reasoning(each)))
                lines.append(f"• {words.sentence(verdict_word(each.verdict))} · {words.sentences(why.line)}")
        return lines

    (title, *lines), (zh_title, *zh_lines) = worded("en"), worded("zh")
    body = comparison.model_dump(mode="json", include=_KEYS)
    body |= {"suite": candidate.suite.name, "target": candidate.target, "commit": candidate.commit}
    body["statistics"] = {
        each.name: dict(zip(("base", "candidate"), each.values, strict=True)) for each in models.statistics(comparison)
    }
    body["rules"] = [{"rule": each.rule, "title": each.title, "verdict": each.verdict} for each in rules]
    page = f"/compare?run={base.id}&run={candidate.id}"
    return {"title": title, "lines": lines, "zh_title": zh_title, "zh_lines": zh_lines, "page": page, "facts": body}
