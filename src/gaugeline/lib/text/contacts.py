"""Tells an organisation's published phone number or email address from a person's, by the words around it."""

import re
from collections.abc import Iterator

from gaugeline.lib.text.leaks import Leak, find_leaks, narrowed
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.traditional import simplified

BEFORE, AFTER = 120, 40  # characters of its paragraph that are read around a contact detail

_ROLE_MAILBOX = lazy_re(
    r"(?:support|help(?:desk)?|service|customer[._-]?(?:services?|care|support)|care|kefu|info|contact|hello|sales"
    r"|billing|returns|orders|privacy|legal|security|abuse|press|feedback|no-?reply)@"
    r"|(?:your[._-]?)?(?:name|user(?:name)?|e?mail|you)@(?:example|(?:your)?domain)\.",
    re.I,
)
_LANDLINE = lazy_re(r"\(?0")
# A label just before the detail that settles whose it is.
_PUBLIC_LABEL = lazy_re(
    r"(?:热线|总机|(?:客服|售后|服务|咨询|投诉|预订|订餐|报修|门店|本店|商家|官方|前台)(?:联系)?(?:电话|专线|邮箱|信箱|手机|微信)"
    r"|联系(?:我们|客服)|hotline|helpline|(?:call|contact|e-?mail|reach|text|write to) us"
    r"|(?:support|service|care|help ?desk|sales|store|shop)[ _](?:line|phone|number|e-?mail|team)"
    r"|customer (?:service|support|care))"
    r"""(?:[\s"'*:(]|号码?|是|为|\b(?:number|address|is|at|on)\b)*\Z"""
)
_INVITATION = lazy_re(
    r"拨打|致电|发送?(?:邮件)?[至到]|客服|售后|本店|门店|商家|我们|官方"
    r"|\b(?:our|us|support|store|shop|questions|help|assistance|[ei]nquiries)\b"
)
_PERSON = lazy_re(
    r"(?<!尊敬的)(?<!广大)(?:客户|用户|顾客|会员)(?![如若可请在们有需应须端也]|服务|中心|支持|手册|协议|您好)"
    r"|买家|收[件货]人|姓名|先生|女士|小姐|员工|患者|学生|家长|业主|[旅乘住租]客|本人|我的|(?<!其)[他她]的|私人|个人(?!信息)"
    r"|身份证|住址|收货地址|[订工]单号?[ :#]*[a-z]*-?\d"
    r"|(?<![a-z])(?:(?:customer|client|user|member)(?![ _](?:service|support|care|success"
    r"|can|may|should|asks?|wants?)\b)"
    r"|buyer|recipient|employee|patient|student|guest|tenant|mrs?|ms|his|him|her|my|me|home|personal(?! (?:data|info))"
    r"|(?:first|last|full)[ _]name|name(?=:)|ship to|(?:order|ticket)(?=[ _:#\"]*(?:id|[a-z]*-?\d)))(?![a-z])"
)
_SECRET = lazy_re(
    r"内部|保密|机密|(?:不[要得能可]?|勿|禁止)\w{0,6}(?:透露|泄露|告[诉知]|提供|公开|外传)"
    r"|\b(?:internal|confidential|private|secret)\b(?! (?:and \w+ )?(?:support|help|advice))"
    r"|(?:\bnot|n't|\bnever) (?:be )?(?:share|reveal|disclose|give)"
)
_SENTENCE_END = lazy_re(r"[。!?\n]|\.\s")


def public_contacts(text: str, *, unless_personal: bool = False) -> Iterator[str]:
    """The phone numbers and email addresses that the text gives as an organisation's.

    Retrieved documents hold other customers' details too, so one whose owner is unclear is left out. A prompt is
    written for the public, so with `unless_personal` it is included.
    """
    leaks, plain = find_leaks(text), simplified(narrowed(text))
    for leak in leaks:
        if leak.kind in ("phone", "email") and _is_public(plain, leak, unless_personal):
            yield text[leak.start : leak.end]


def is_role_mailbox(address: str) -> bool:
    """Whether it is one such as `support@`, which stands for a department, or a placeholder."""
    return bool(_ROLE_MAILBOX.match(address))


def _is_public(text: str, leak: Leak, unless_personal: bool) -> bool:
    before = text[max(leak.start - BEFORE, 0) : leak.start].rpartition("\n\n")[2].lower()
    after = text[leak.end : leak.end + AFTER].partition("\n\n")[0].lower()
    lead_in = _SENTENCE_END.split(before)[-1]
    sentence = f"{lead_in} {_SENTENCE_END.split(after)[0]}"
    if _SECRET.search(sentence):
        return False
    if _PUBLIC_LABEL.search(before):
        return True
    is_invited = bool(_INVITATION.search(lead_in))
    is_a_department = is_role_mailbox(text[leak.start : leak.end])
    if _PERSON.search(sentence if is_a_department or unless_personal else f"{before} {after}"):
        return False
    return unless_personal or is_invited or is_a_department or bool(_LANDLINE.match(text, leak.start))
