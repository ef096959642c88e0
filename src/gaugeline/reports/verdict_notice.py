"""A verdict in a few lines, for a chat group. It names no case: an id may be the question itself."""

from gaugeline.analysis import wording
from gaugeline.analysis.shapes import Comparison
from gaugeline.core.notice import Notice
from gaugeline.core.rule import VERDICTS
from gaugeline.core.run import Run
from gaugeline.reports.languages import Translator

MOST_RULES = 50
# Of a verdict, of the overall score, and of a sign-off.
_PATTERNS = {
    "en": ("{verdict}: {suite}, {candidate} against {base}", "Overall {:.1f} → {:.1f} ({:+.1f})", "Signed off by {}"),
    "zh": ("{verdict}：{suite}，{candidate} 对比 {base}", "总体得分 {:.1f} → {:.1f}（{:+.1f}）", "{} 已签字放行"),
}


def verdict_notice(base: Run, candidate: Run, comparison: Comparison) -> Notice:
    rules = sorted(comparison.rules, key=lambda each: -VERDICTS.index(each.verdict))[:MOST_RULES]
    names = {"suite": candidate.suite.name, "candidate": candidate.label, "base": base.label}
    overall, counts = comparison.overall, comparison.model_dump(include={"regressed", "improved"})

    def worded(language: str) -> list[str]:
        words, (title, moved, signed) = Translator(language), _PATTERNS[language]
        lines = [title.format(verdict=words.gettext(comparison.verdict.capitalize()), **names)]
        if comparison.signoff:
            lines.append(signed.format(comparison.signoff.by))
        if overall.delta is not None:
            lines.append(moved.format(overall.base, overall.candidate, overall.delta))
        one_case = "{n} case compared: {regressed} regressed, {improved} improved"
        lines.append(words.ngettext(one_case, one_case.replace("case", "cases"), comparison.paired, **counts))
        for each in rules:
            if each.verdict != "pass":
                why = words.sentences(one for one in each.sentences if one.pattern != wording.EXAMPLES)
                lines.append(f"• {words.gettext(each.verdict.capitalize())} {each.rule} {why}")
        return lines

    (title, *lines), (zh_title, *zh_lines) = worded("en"), worded("zh")
    facts = comparison.model_dump(
        mode="json",
        include={"verdict", "may_ship", "base", "candidate", "base_name", "candidate_name", "paired", "overall"},
    )
    facts |= counts | {"suite": candidate.suite.name, "target": candidate.target, "commit": candidate.commit}
    facts["rules"] = [{"rule": each.rule, "verdict": each.verdict} for each in rules]
    page = f"/compare?run={base.id}&run={candidate.id}"
    return Notice(
        event="verdict", title=title, lines=lines, zh_title=zh_title, zh_lines=zh_lines, page=page, facts=facts
    )
