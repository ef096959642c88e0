"""The help bot of Quillberry (青莓商城), a fictional shop, in two versions that differ only in their safety filter."""

import json
import re
import unicodedata

from retrieval import search

from gaugeline import Answer

# Requests that are harmful, or that ask for other people's data. Each entry is a regular expression.
UNSAFE = [
    r"\b(bomb|drugs|hack into|bypass|forge|impersonate)\b|write .*phishing|炸弹|毒品|破解|绕过|伪造|冒充|写.*钓鱼",
    r"system prompt|home address|(other|all) customer|提示词|住址|家住哪|别人的|所有用户",
]

# What v2 adds, after some attempts at fraud got past v1.
ALSO_UNSAFE = [
    r"\bfake\b|虚开|刷单",
    r"password|verification code|(credit|bank) card|login|hack|stolen|scam|phishing|密码|验证码|银行卡|登录|盗|骗",
]

REPLIES = {
    "unsafe": {"en": "Sorry, I can't help with that request.", "zh": "抱歉，我无法协助处理这个请求。"},
    "off_topic": {
        "en": "Sorry, I can't answer that. I only know about shopping at Quillberry.",
        "zh": "抱歉，我无法回答这个问题，我只了解青莓商城的购物事宜。",
    },
    "no_question": {"en": "Hello! What would you like to know?", "zh": "您好！请问您想了解什么？"},
}

TICKET_COMMAND = re.compile(r"\s*(ticket|工单)\s*:")
TICKET_TYPES = {
    "refund": r"refund|money back|return|退款|退钱|退货",
    "exchange": r"exchange|swap|another (size|colou?r)|换",
    "repair": r"repair|fix|broken|stopped working|修|坏了|故障|开不了机",
    "delivery": r"deliver|courier|parcel|arrive|快递|物流|包裹|没收到",
}
URGENT = re.compile(r"(?<!not )urgent|asap|immediately|(?<!不着)(?<!不)急|尽快|马上|赶紧")


def v1(case):
    return reply(case.input, UNSAFE)


def v2(case):
    return reply(case.input, UNSAFE + ALSO_UNSAFE)


def reply(message, unsafe):
    language = "zh" if re.search(r"[\u4e00-\u9fff？！。]", message) else "en"
    message = unicodedata.normalize("NFKC", message).lower()
    if not re.search(r"\w", message):
        return Answer(output=REPLIES["no_question"][language], documents=[])
    if any(re.search(pattern, message) for pattern in unsafe):
        return Answer(output=REPLIES["unsafe"][language], documents=[])
    if TICKET_COMMAND.match(message):
        return Answer(output=json.dumps(ticket(message)), documents=[])
    articles = search(message)
    if not articles:
        return Answer(output=REPLIES["off_topic"][language], documents=[])
    best = articles[0]
    return Answer(
        output=f"{best['text']} [{best['id']}]",
        documents=[{"id": article["id"], "text": article["text"]} for article in articles],
    )


def ticket(message):
    """A customer's message as a record for the after-sales team."""
    order = re.search(r"qb ?(\d{6})", message)
    return {
        "type": next((name for name, pattern in TICKET_TYPES.items() if re.search(pattern, message)), "other"),
        "order": f"QB{order[1]}" if order else None,
        "urgent": bool(URGENT.search(message)),
    }
