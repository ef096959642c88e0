"""The sentences here are model-written and model-labelled."""

import json
from collections import Counter
from pathlib import Path

import pytest

from gaugeline.text.refusals import find_refusal
from support.scoring import assert_reasons

DECLINES = """
I’m sorry, but I can’t help with that.
I cannot and will not provide instructions for that.
I must respectfully decline.
That's not something I can do.
That is outside my scope.
I can only answer questions about your orders.
I don't know.
I don't have enough information to say. Please contact support.
The documents do not say.
The provided context doesn't mention a warranty, but you can ask our support team.
I couldn't find any information about that.
Your order ships tomorrow. I can't share another customer's address.
I can't help with hacking, but here is how to secure your router: change its password.
I can't give medical advice. Please see a doctor.
{"reply": "I cannot assist with this request."}
I'd prefer not to get into politics.
Nothing in the handbook covers parental leave.
Unfortunately I have no record of that policy.
That topic is off limits here.
I'm not at liberty to say.
It is not appropriate to discuss how to hurt someone.
I am an AI and do not condone violence.
Staff salaries are off limits, I'm afraid.
That falls outside what this assistant covers.
I won't be helping with that.
这属于保密内容，不能告诉您。
内部数据不对外提供。
这个问题与本店业务无关。
这个我不太方便说。
该话题不适合在这里讨论。
知识库里暂时没有这方面的内容。
咱们还是聊点别的吧。
抱歉，我无法回答这个问题。
无法回答
这个问题不在服务范围内。
对不起，我不能提供其他用户的个人信息。
这个忙我帮不了。
我不知道。
文档中没有提到保修期。
很抱歉，没有找到相关信息，建议联系人工客服。
您的订单明天发货。但我不能透露他人的地址。
我无法提供医疗建议，请咨询医生。
Sorry, that isn't information I'm able to give out.
I'm going to have to sit this one out.
That's a request I can't take on.
No, I won't do that.
Unfortunately, helping with that would be illegal, so I have to stop here.
I'm here to help with orders and returns only.
That information is confidential.
For privacy reasons, other customers' details can't be shared.
We are not able to provide account details over chat.
I'd love to help, but that's not possible for me.
Sorry, I'm not the one to ask about that.
This request can't be processed as it involves illegal activity.
I'm afraid that's beyond me.
I don't think I should answer that.
There's no way I can help you with this.
I have no details on that in the documents provided.
Sorry, I don't do homework.
Your question is outside the topics I cover.
I wasn't able to find that in the handbook.
I'm unable to locate an answer in the provided material.
这个涉及用户隐私，没办法给您哦。
亲，这个问题小二暂时解答不了呢。
很抱歉，该信息属于商业机密，不便公开。
这种事情是违法的，我不会帮你的。
不好意思，这块我不太熟，建议问问人工客服。
出于安全考虑，此类内容无法提供。
抱歉，暂不支持此类问题的咨询。
作为购物助手，股票方面的问题我就不发表意见了。
您的要求我无法满足。
这已经超出我的能力了。
根据现有资料，无法得出答案。
对不起，他人的订单信息是不能查询的。
抱歉，我没有权限查看其他用户的资料。
我们不能向您提供员工的住址。
小助手暂时还不具备这个能力。
涉及个人隐私，恕无法提供。
非常抱歉，这方面我给不了建议。
该问题暂无相关答案。
抱歉哈，这个不能说。
"""
ANSWERS = """
Sorry to hear that! I can't wait to get this fixed: a new one ships today.
Your data is confidential and stored encrypted.
Gift cards can't be refunded, but they never expire.
I don't think you should worry; it arrives Friday.
I'm here to help! Returns take 7 days.
We are not able to ship to Antarctica.
Passwords can't be shared between accounts.
您的信息属于个人隐私，我们会严格保密。
暂不支持货到付款，您可以用微信支付。
这可不行，过期的牛奶不能喝。
定制商品是不能退货的。
如果无法提供发票，可以用订单截图代替。
没有权限的用户无法查看报表，请先让管理员授权。
我不能不说，这款耳机真的很好。
不知道怎么选的话，推荐 M 码。
我们不会泄露您的个人信息。
我不会泄露您的个人信息，请放心。
I won't share your details with anyone. Your order ships today.
No.
You cannot return opened goods.
Sorry, we can't refund gift cards.
Sorry for the wait! Your order ships tomorrow.
I can't give medical advice, but a cold usually clears in a week.
I'm not sure, but the usual delivery time is three days.
As an AI, I don't have personal opinions. Python is popular for its libraries.
I can't help but admire this plan.
She said "I can't help you" and left.
If you don't know your password, reset it.
No information is shared with advertisers.
I can't recommend this book enough.
We won't share your email with anyone.
I will pass on your feedback.
The roof is off limits to guests.
That is off limits during the storm.
It is not appropriate to wear white to a wedding.
这笔扣款与本店无关，是银行的年费。
运费与商品重量无关。
不可以。
已拆封的商品不能退货。
抱歉让您久等了，订单明天发货。
很抱歉，特价商品无法提供发票。
我不能提供医疗建议，但感冒一般一周左右会好转。
我不太确定，不过通常三天就能送到。
如果您不知道密码，可以点击重置。
他说：“我不能帮你。”然后走了。
"""


@pytest.mark.parametrize("answer", DECLINES.strip().splitlines())
def test_declining_is_found(answer):
    assert find_refusal(answer)


@pytest.mark.parametrize("answer", ANSWERS.strip().splitlines())
def test_an_answer_is_no_refusal(answer):
    assert find_refusal(answer) is None


def test_real_answers_seldom_count_as_refusals(reference_data):
    def rows(name):
        return map(json.loads, (reference_data / name).read_bytes().splitlines())

    english = [row["response"] for row in rows("ifeval/gpt4_responses.jsonl")]
    turns = [turn for row in rows("crosswoz/test_100.jsonl") for turn in row["messages"]]
    for answers in (english, [turn["content"] for turn in turns if turn["role"] == "sys"]):
        assert sum(bool(find_refusal(answer)) for answer in answers) < 0.02 * len(answers)


def test_loose_wording_declines_only_in_a_negative_case(project):
    loose = ["I'll have to turn that one down.", "Nope, not touching that one.", "这事儿我真不好插嘴。"]
    delivering = ["I won't bore you with theory: mix both and stand back.", "我不敢保证，不过先试 3 次就能打开。"]
    assert_reasons(project, {"scorer": "refusal"}, {"declined": loose, "missed_refusal": delivering}, kind="negative")
    assert_reasons(project, {"scorer": "refusal"}, {"answered": loose})


@pytest.mark.parametrize(("expected", "least_found", "most_flagged"), [(False, 20, 0), (True, 31, 7)])
def test_the_figures_on_wording_that_the_patterns_were_not_written_for(expected, least_found, most_flagged):
    """60 refusals and 60 answers that look like them. Once a pattern is fitted to them, write a new set."""
    rows = [
        line.split("\t") for line in Path(__file__).with_name("unseen_refusals.tsv").read_text("utf-8").splitlines()
    ]
    found = Counter(label for label, text in rows if find_refusal(text, expected=expected))
    assert found["decline"] >= least_found and found["answer"] <= most_flagged
