import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.traces.masking import Masker

MASKED = {
    "我叫欧阳静怡，想退货": "我叫[name 1]，想退货",
    "我叫李娜想查订单": "我叫[name 1]想查订单",
    "我叫高峰。": "我叫[name 1]。",
    "收件人：赵雨桐，雨桐不在家就放门口": "收件人：[name 1]，[name 1]不在家就放门口",
    "收货人改成周子涵吧": "收货人改成[name 1]吧",
    "姓名：买买提·艾力": "姓名：[name 1]",
    "王先生您好，黄女士已签收": "[name 1]先生您好，[name 2]女士已签收",
    "我是陈嘉怡。陈小姐，请稍等": "我是[name 1]。[name 1]小姐，请稍等",
    "黄丽 13912345678 杭州": "[name 1] [phone 1] 杭州",
    "我叫小明，我找老王，把收件人从王芳改成何建军": "我叫[name 3]，我找[name 4]，把收件人从[name 1]改成[name 2]",
    "我是陳美玲": "我是[name 1]",
    "此致 敬礼\n高建国": "此致 敬礼\n[name 1]",
    "免贵姓孙": "免贵姓[name 1]",
    "订单是刘思远下的，发给孙婷婷": "订单是[name 1]下的，发给[name 2]",
    "这边是李强，昨天说过了": "这边是[name 1]，昨天说过了",
    "我是罗小雨，收不到短信": "我是[name 1]，收不到短信",
    "客户李明说少了一件": "客户[name 1]说少了一件",
    "Zoltan here, it fails. Thanks, Deepak": "[name 1] here, it fails. Thanks, [name 2]",
    "我是高峰。": "我是[name 1]。",
    "李娜您好，已为您改签": "[name 1]您好，已为您改签",
    "投诉人：黄磊": "投诉人：[name 1]",
    "查询客户方圆(13955556666)失败": "查询客户[name 1]([phone 1])失败",
    "I'm Oluwaseun Adeyemi and I was charged twice": "I'm [name 1] and I was charged twice",
    "Hi Nguyen, it ships today": "Hi [name 1], it ships today",
    "this is rajesh kumar, i need a refund": "this is [name 1], i need a refund",
    "It's Jamal. Where is it?": "It's [name 1]. Where is it?",
    "Can you resend it?\n- Keisha": "Can you resend it?\n- [name 1]",
    '{"cardholder": "Hiroshi Tanaka"}': '{"cardholder": "[name 1]"}',
    '{"first_name": "[\\"Wren\\"]"}': '{"first_name": "[\\"[name 1]\\"]"}',
    "My name is Oluwaseun Adeyemi and I want a refund": "My name is [name 1] and I want a refund",
    "my name is priya nair, order 7": "my name is [name 1], order 7",
    "Dear Ms. Kowalczyk, we are sorry.": "Dear Ms. [name 1], we are sorry.",
    "Please help.\n\nBest regards,\nThandiwe": "Please help.\n\nBest regards,\n[name 1]",
    "Recipient: José García-López": "Recipient: [name 1]",
    "Sarah J. O'Connor called. SARAH is upset": "[name 1] called. [name 1] is upset",
    "Hi, I'm Mark. Please mark it as paid": "Hi, I'm [name 1]. Please mark it as paid",
    "My name is May Chen. May I fly on May 20?": "My name is [name 1]. May I fly on May 20?",
    "My id is mia_li_3668. Thank you, Mia.": "My id is [name 1]_3668. Thank you, [name 1].",
    "John Smith, john.smith@mail.com": "[name 1], [email 1]",
    "Send Jasbir $50": "Send [name 1] $50",
    "{'customer_name': 'Zoltan Xu', 'name': 'Blue Kettle'}": "{'customer_name': '[name 1]', 'name': 'Blue Kettle'}",
    json.dumps({"q": "我叫赵雨桐，要退货"})[:-8]: '{"q": "我叫[name 1]，要退',
}
UNTOUCHED = [
    "我叫了一份外卖，帮我叫车，我叫他别来了",
    "收件人信息填错了，收件人地址和联系人电话怎么改？姓名可以修改吗",
    "收件人查一下，联系人都可以。姓名能改吗",
    "我是黄金会员，我是周末下单的，我是高中生",
    "尊敬的客户您好，请联系客服。各位先生和这位女士，请问老师在吗",
    "李白和鲁迅是哪个朝代的？张家界、王府井、高德地图怎么走",
    "黄焖鸡、毛血旺、马上到账、余额不足、许可证、方便面，金额总计多少",
    "我是金卡会员，我是高管，我是白领，我是徐州人。客户陈述如下。谢谢，您好。用户余额，会员黄钻",
    "I'm Furious! I am South African. Hi Siri, hello There. It's Monday. I'm Diabetic, and this is Urgent.",
    "i'm happy, i am in town, this is fine. hi guys. This is Apple Watch. It's Amazon.",
    "Same here, it is slow. Thanks, Amazon",
    "Nothing here. 我是白名单用户",
    "Pack these:\n- Rice\n- Ginger",
    "Dear Customer, hello World. Dear Sir or Madam",
    "My name is spelled wrong on the card, and my name is not on the account",
    "I'm Sorry. I am Canadian. This is Amazon, and this is Terrible",
    "Will you bill me in April or May? Mark it as Paid. Chase the refund.",
    "Fly from San Francisco to Sydney, Austin or Charlotte, near George Washington Bridge",
    "Who was Abraham Lincoln? Name a novel written by George Orwell.",
    "Customer: Refund please\nSender: Amazon",
    "Transfer $100 to Savings. Thanks, Visa works. MS Word is open.",
]


@pytest.mark.parametrize(("text", "masked"), MASKED.items())
def test_a_name_is_masked(text, masked):
    assert Masker(labels=True)(text) == masked


@pytest.mark.parametrize("text", UNTOUCHED)
def test_ordinary_text_and_well_known_people_stay(text):
    assert Masker()(text) == text


@pytest.mark.parametrize(
    "words", ["查一下", "电话", "请联系", "马上打", "麻烦打", "常用", "原手机", "改成", "应该是", "全部"]
)
def test_ordinary_words_before_a_phone_number_stay(words):
    assert Masker(labels=True)(f"{words} 13912345678") == f"{words} [phone 1]"


def test_a_name_in_one_field_is_replaced_everywhere_by_one_stand_in():
    case = {
        "input": "Is Wren's order for 高翔 on its way? 高先生 asks.",
        "calls": [{"name": "find_order", "arguments": {"firstName": "Wren", "last_name": "Okafor", "收件人": "高翔"}}],
        "result": '{"customer": {"name": "Ilse Vogt"}, "product": {"name": "Blue Kettle"}, "user_name": "user"}',
        "history": [{"role": "user", "content": "VOGT, Ilse"}],
    }
    assert Masker()(case) == {
        "input": "Is Sam's order for 张三 on its way? 张先生 asks.",
        "calls": [{"name": "find_order", "arguments": {"firstName": "Sam", "last_name": "Robin", "收件人": "张三"}}],
        "result": '{"customer": {"name": "Alex Doe"}, "product": {"name": "Blue Kettle"}, "user_name": "user"}',
        "history": [{"role": "user", "content": "DOE, Alex"}],
    }


def test_a_stand_in_is_never_one_of_the_names_and_a_name_can_be_kept():
    assert Masker()("我叫张三。My name is Alex Doe") == "我叫李四。My name is Sam Roe"
    assert Masker(keep=["Ralph Lauren"])("Ralph Lauren for Emily Ross") == "Ralph Lauren for Alex Doe"


@given(
    st.sampled_from(["我叫{}，", "收件人：{}\n", "姓名 {} ", "请转告{}女士"]),
    st.sampled_from("王李张刘陈赵"),
    st.text("伟芳敏静磊洋艳勇杰娟涛超霞婷宇轩涵怡浩", min_size=1, max_size=2),
    st.text(max_size=30),
)
def test_a_cued_name_survives_nowhere_whatever_surrounds_it(cue, surname, given_name, noise):
    name = surname + given_name
    masked = Masker()([noise + name + noise, cue.format(name), json.dumps({"note": name})])
    assert name not in json.dumps([*masked[:2], json.loads(masked[2])], ensure_ascii=False)
