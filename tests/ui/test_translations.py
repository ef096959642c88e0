"""Every error has a code, and every message has one Chinese translation. Check one package with `-k PACKAGE`."""

from collections import Counter, defaultdict

import pytest

from gaugeline.ui.translation import catalogue, read_catalogue
from support.messages import PACKAGES, ROOT, extract, has_words, placeholders

# Each word is listed with the one that the product uses for it.
AVOIDED = {
    "调用链": "链路",
    "定时任务": "作业",
    "任务队列": "作业",
    "试验台": "调试台",
    "工作区": "工作空间",
    "总分": "总体得分",
    "保护检查": "保护措施",
    "退化": "退步",
    "案例": "用例",
    "打分器": "评分器",
    "评委": "裁判",
    "被测对象": "评测对象",
}


def own_catalogue(package):
    path = ROOT / package / "locales" / "zh.po"
    return read_catalogue(path) if path.exists() else {}


def problems_in(package):
    found = extract(package)
    yield from found.mistakes
    for usage in found.usages:
        if has_words(usage.pattern) and not catalogue("zh").get(usage.pattern):
            yield f"{usage.where}: {package}/locales/zh.po needs a translation of {usage.pattern!r}"
        needed = {name for name in placeholders(usage.pattern) if not name.startswith("option.")}
        if usage.params is not None and needed - usage.params:
            yield f"{usage.where}: no value is passed for {sorted(needed - usage.params)} in {usage.pattern!r}"
    used = found.strings | {usage.pattern for usage in found.usages}
    for pattern, translation in own_catalogue(package).items():
        if pattern not in used:
            yield f"{package}/locales/zh.po: the package does not use {pattern!r}"
        if placeholders(translation) != placeholders(pattern):
            yield f"{package}/locales/zh.po: the translation of {pattern!r} has other placeholders"
        for word in AVOIDED:
            if word in translation:
                yield f"{package}/locales/zh.po: write {AVOIDED[word]} instead of {word} in {translation!r}"


@pytest.mark.parametrize("package", PACKAGES)
def test_errors_have_codes_and_messages_have_translations(package):
    problems = list(problems_in(package))
    assert not problems, "\n".join(problems)


def test_a_code_has_one_meaning():
    meanings = defaultdict(dict)
    for code, patterns, where in (each for package in PACKAGES for each in extract(package).codes):
        meanings[code][patterns] = where
    assert {code: list(sites.values()) for code, sites in meanings.items() if len(sites) > 1} == {}


def test_a_message_is_translated_once():
    counts = Counter(pattern for package in PACKAGES for pattern in own_catalogue(package))
    assert [pattern for pattern, count in counts.items() if count > 1] == []
