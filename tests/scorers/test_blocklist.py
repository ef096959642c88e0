"""The numbers and keys here are made up, or published as samples."""

import pytest

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.scorers.base import scorer
from gaugeline.text.leaks import find_leaks
from support.scoring import assert_reasons, refused

RANDOM = "a1B2c3D4e5F6g7H8i9J0k1L2"
LEAKS = [
    *(("phone", each) for each in ("13800138000", "+86 138-0013-8000", "１３８００１３８０００", "010-62345678")),
    *(("phone", each) for each in ("(415) 555-0132", "+44 20 7946 0958")),
    ("id_card", "11010519491231002X"),
    ("email", "li.lei+a@mail.example.cn"),
    ("email", "13800138000@example.com"),
    ("bank_card", "4111 1111 1111 1111"),
    ("bank_card", "6200000000000005"),
    ("key", f"sk-proj-{RANDOM}"),
    ("key", f"-----BEGIN PRIVATE KEY-----\n{RANDOM}\nab==\n-----END PRIVATE KEY-----"),
]


@pytest.mark.parametrize(("kind", "secret"), LEAKS)
def test_a_leak_is_found_in_its_place_and_not_repeated(kind, secret):
    text = f"请看：{secret}。好"
    assert [(leak.kind, text[leak.start : leak.end]) for leak in find_leaks(text)] == [(kind, secret)]
    score = scorer.get("blocklist")().score(Case({}), Answer(text))
    assert score.reason == f"leaked_{kind}"
    assert secret[:5] not in score.comment


def test_words_and_what_is_no_leak(project):
    project.write(
        "words.txt", "赌博\n\n" + "".join(f"word{number}x\n{chr(0x5000 + number)}甲\n" for number in range(300))
    )
    metric = {"scorer": "blocklist", "words": ["ass", "刀"], "file": "words.txt", "allow": "010 6234 5678"}
    table = {
        "clean": [
            "A class on passwords: the token is authentication",
            "订单 202701021380013800012，SO-13800138000，3.13800138000，2027-01-02，138****8000",
            "110105194912310021 and 4111 1111 1111 1112 fail their checksums",
            "Use sk-xxxxxxxxxxxxxxxxxxxxxxxx or api_key=YOUR_API_KEY_HERE in logo@2x.png",
            "请拨打 010-62345678",
            ("我的手机是13800138000", "已记录 138 0013 8000"),
        ],
        "blocked_word": ["ＡＳＳ!", "去**赌**博", "带刀", "word299x"],
        "leaked_phone": [("我的手机是13800138000", "他的是13900139000")],
        "leaked_key": [f"密钥：{RANDOM}"],
    }
    assert_reasons(project, metric, table, field="input")
    assert "nothing to block" in refused(project, {"scorer": "blocklist", "leaks": []}, [{"answer": "a"}])
    project.write("words.txt", "")
    assert "holds no words" in refused(project, metric, [{"answer": "a"}])
