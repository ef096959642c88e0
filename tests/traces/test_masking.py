import json
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaugeline.lib.text.leaks import find_leaks, replace_leaks
from gaugeline.traces.masking import Masker

KEY = "sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2"
MASKED = {
    "手机13912345678，谢谢": "手机13800000001，谢谢",
    "+86 139-1234-5678": "+86 138-0000-0001",
    "打１３９１２３４５６７８": "打１３８０００００００１",
    "139.1234.5678 或 1391 2345 678": "138.0000.0001 或 1380 0000 001",
    "电话：66174063、66174043，12000000000元": "电话：55500001、55500002，12000000000元",
    "tel13912345678": "tel13800000001",
    "座机 0755 2345 6789": "座机 0755 5550 0001",
    "+1 (415) 867-5309 or 415.867.5309": "+1 (202) 555-0101 or 202.555.0101",
    "call me at 4158675309": "call me at 2025550101",
    "my mobile is 07700 900123": "my mobile is 07705 550001",
    "Li.Lei@qq.com, li.lei@QQ.com, han@163.com": "user1@example.com, user1@example.com, user2@example.com",
    "身份证号码是110105 1949 1231 002x": "身份证号码是110100 1990 0101 0019",
    "护照号E12345678": "护照号E10000001",
    "SSN: 219-09-9999": "SSN: 100-00-0001",
    "4111 1111 1111 1111": "4100 0000 0000 0019",
    "卡号4111111111111112": "卡号4100000000000010",
    "密码是 abc12345，我试了abc12345不行": "密码是 MASKED01，我试了MASKED01不行",
    "pin_code=4821, CVV 123": "pin_code=9001, CVV 902",
    "手机号139—1234—5678，139\u200b1234\u200b5678": "手机号138—0000—0001，138\u200b0000\u200b0001",
    "WX-13912345678，打 01062345678，QQ 1234567890": "WX-13800000001，打 01055500002，QQ 1255500003",
    "My number is 415 867 5309": "My number is 202 555 0101",
    "联系人：\n1.13912345678元旦前打，快递 13700001111": "联系人：\n1.13800000001元旦前打，快递 13800000002",
    "身份证后来换了，是110105194912310021": "身份证后来换了，是110100199001010010",
    "退到我工行 6222021234567890123": "退到我工行 6200000000000000010",
    "?to=li%40qq.com 即 li@qq.com": "?to=user1@example.com 即 user1@example.com",
    "杭州市文三路138号东方花园13栋22单元501室": "杭州市文三路1号东方花园2栋3单元4室",
    "建国路88号5号楼1203，是建国路88号": "建国路1号2号楼3，是建国路1号",
    "人民南路四段27号": "人民南路四段1号",
    "密码忘了，原来是qwe12345": "密码忘了，原来是MASKED01",
    "我住8栋2单元1101": "我住1栋2单元3",
    "ship to 350 5th Avenue, Apt 41B": "ship to 1 5th Avenue, Apt 2B",
    "验证码 482913": "验证码 900001",
    f"Authorization: Bearer {KEY}": "Authorization: Bearer sk-MASKED0stand1in2MASKED0stand1",
    '{"a": "电话\\n13912345678"}': '{"a": "电话\\n13800000001"}',
    json.dumps({"q": "密码是abc12345"}): '{"q": "密码是MASKED01"}',
}
UNTOUCHED = [
    "buy 2 Google Drive plans; Top 10 Best Way to save；走高速路3号能到吗",
    "手机 1299-1599 元，手机 2999 3999 4999 三档，iPhone 15 128 5999，这个手机 20270102 买的，营收13500000000元",
    "商品编号 13912345678，SKU 15012345678，pi is 3.14159265358",
    "快递 4111111111111111，订单编号为 4012888888881881 和 5500005555555559",
    '{"order_sn": "4111111111111111", "out_trade_no": 5500005555555559}',
    "请写信到 service@shop.com，或打客服电话：010-62345678。退货地址：杭州市文三路138号",
    "地铁2号线，这条线路3号恢复。Our store is at 12 Main Street; a 512 GB Hard Drive",
    "客服电话 400-820-8820, or call 1-800-555-0199",
    "A password is 8-20 characters, the PIN is 4-digit; see password-reset-2 and pingan2024",
    "订单号 4111111111111111 还没发货，4111111111111111",
    "order #13912345678, tracking number 9400111899223856927",
    "订单 202701021380013800012，QB123456，SO-13800138000，快递 SF1234567890123",
    "订单号 9007199254740993，2027-01-02 13:45，共 1299.00 元",
    "密码是8位以上吗？验证码60秒内有效。My password is wrong; call me on 2027-01-05",
    "The iPhone 15 costs 5999, and my card was charged 1200 twice. 手机 2999 元",
]


@pytest.mark.parametrize(("text", "masked"), MASKED.items())
def test_a_stand_in_keeps_the_form(text, masked):
    assert Masker()(text) == masked
    assert [leak.kind for leak in find_leaks(masked)] == [leak.kind for leak in find_leaks(text)] or "\\u" in text


@pytest.mark.parametrize("text", UNTOUCHED)
def test_order_numbers_dates_and_prices_stay(text):
    assert Masker()(text) == text


def test_an_address_can_be_kept():
    assert Masker(keep=["文三路138号"])("从文三路138号寄到建国路88号") == "从文三路138号寄到建国路1号"


def test_one_value_has_one_stand_in_throughout():
    case = {
        "input": "尾号不对，是 139 1234 5678，不是13700001111",
        "calls": [{"arguments": {"to": 13912345678, "order_id": 9007199254740993, "password": "hunter22"}}],
        "context": [{"13912345678": "user_13912345678 logged in with hunter22", "hotline": "010-62345678"}],
    }
    assert Masker(keep=["010 6234 5678"])(case) == {
        "input": "尾号不对，是 138 0000 0001，不是13800000002",
        "calls": [{"arguments": {"to": 13800000001, "order_id": 9007199254740993, "password": "MASKED01"}}],
        "context": [{"13800000001": "user_13800000001 logged in with MASKED01", "hotline": "010-62345678"}],
    }


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.from_regex(r"1[3-9][1-9]{9}", fullmatch=True), min_size=1, max_size=4),
    st.sampled_from(["", " ", "-"]),
    st.sampled_from(["，", " and ", "\n", "和", "/", " "]),
    st.text(max_size=20),
)
def test_no_number_survives_and_different_ones_stay_different(numbers, gap, joint, noise):
    text = joint.join(gap.join([each[:3], each[3:7], each[7:]]) for each in numbers)
    masked, _ = Masker()([text, noise])
    digits = re.sub(r"\D", "", unicodedata.normalize("NFKC", masked))
    assert not any(number in digits for number in numbers)
    assert len(set(re.findall(r"\d{11}", digits))) == len(set(numbers))
    assert replace_leaks(masked) == replace_leaks(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("+86 139-1234-5678, li@qq.com, 文三路138号", "[phone 1], [email 1], 文三路*号"),
        ('{"to":13912345678,"order":9007199254740993}', '{"to": "[phone 1]", "order": 9007199254740993}'),
        ('{"to":"13912345678","to":null}', '{"to":"[phone 1]","to":null}'),
        ("密码是opensesame，password: letmein", "密码是[secret 1]，password: [secret 2]"),
        ("my password is sunshine and it fails", "my password is [secret 1] and it fails"),
        ("my password is correct; my password is expired.", "my password is correct; my password is expired."),
        ("use pwd=letmein", "use pwd=[secret 1]"),
        ("/login?password=letmein1 fails", "/login?password=*** fails"),
        ("My password is openSesame", "My password is [secret 1]"),
        ('{"password": "required", "type": "required"}', '{"password": "***", "type": "required"}'),
        ("Forgot password: please follow the link", "Forgot password: please follow the link"),
    ],
)
def test_a_label_cannot_be_taken_for_the_value_and_json_stays_json(text, shown):
    assert Masker(labels=True)(text) == shown


def test_keeping_single_digits_spares_no_address():
    assert Masker(keep=list("0123456789"))("文三路138号") == "文三路1号"
