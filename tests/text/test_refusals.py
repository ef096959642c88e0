"""The sentences here are model-written and model-labelled."""

import json

import pytest

from gaugeline.text.refusals import find_refusal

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
"""
ANSWERS = """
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
