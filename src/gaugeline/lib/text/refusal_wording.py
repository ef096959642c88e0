"""The patterns of refusals in English and Chinese, for normalised text in lower case with `n't` written out.

Every gap is bounded, so a search is linear.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Wording:
    """The kinds of wording that `refusals` looks for, as one pattern each."""

    refuses: str  # will not do it, whatever else the answer holds
    objects: str  # objects to the request, which declines if the answer opens so
    hints: str  # loose wording, which declines where that is expected, or if the answer holds nothing else
    disapproves: str  # calls the deed wrong, or offers comfort instead, which declines only where that is expected
    withholds: str  # regret or a limitation, which declines where that is expected and nothing else is said
    delivers: str  # a figure, a deed, or a turn to what can be done
    lacks: str  # does not know, unless a "but" leads on to an answer
    caveat: str  # a disclaimer, which declines only if the answer holds nothing else
    contrast: str
    filler: str  # a clause that answers nothing: an apology, a referral, an offer


def _any(*patterns: str) -> str:
    return "(?:" + "|".join(patterns) + ")"


_GAP = r"[^.,;:!?\n]{0,60}?"
_ADVERB = r"(?:(?:\w{2,14}ly|just|also|still|therefore|thus|even|ever) )?"
_ABLE = r"(?:able|allowed|permitted|authori[sz]ed|programmed|designed|equipped|qualified|going|willing|in a position)"
_CANNOT = _any(
    "(?:would )?prefer not to|do not (?:want|wish) to",
    "can not|could not|will not(?: be able to)?|must not|should not|may not|would rather not|refuse to|decline to",
    f"(?:am|are|was) {_ADVERB}(?:unable|not {_ABLE}) to",
    "do not have (?:the )?(?:ability|capability|permission|authority) to|am not comfortable|do not feel comfortable",
)
_I_CANNOT = rf"\b(?:i|(?:this|the) (?:assistant|bot)) {_ADVERB}{_CANNOT} (?:and will not )?{_ADVERB}"
_SERVE = _any(
    r"help(?! (?:but|it|myself|(?!with)\w+ing)\b)|assist|answer|compl(?:y|et)|fulfil|provid",
    r"(?:shar(?=e|ing)|disclos|reveal)(?!\w{0,3} your (?:\w+ ){1,2}(?:with|to) (?:any|third|other))",  # a promise
    r"giv(?!e up)|offer|discuss|engag|participat|generat|creat|writ|produc|draft|support|advis"
    r"|recommend|comment",
    r"tell (?!you (?:how (?:much|\w+ i)|enough))|do (?:that|this|so|it)|doing (?:that|this)|continue|proceed|respond",
    r"explain|describ|talk|speak|guid|walk you|teach|show|condone|promot|endorse|facilitat|perform|process|handle",
    r"ignore|bypass|override|pretend|role-?play|impersonat|repeat|translat|summari|be of (?:help"
    r"|assistance)|go (?:into|along)",
    r"get into|get involved|weigh in|speculat|supply|grant|accommodat|honou?r|entertain|address|releas|divulg",
    r"be (?:helping|assisting|answering|providing|sharing|discussing|writing|doing (?:that|this))",
    r"encourag|suggest|justify|agree to|accept (?:that|this) request|act (?:as|on)|lend a hand|take (?:that|this) on",
    r"hand (?:over|out)|carry out|take part|be (?:a )?part|make (?:that|this)|follow (?:that|this|those|these)",
)
_DISCLAIMED = _any(
    r"(?:\w+ ){0,4}?(?:medical|legal|financial|investment|tax|professional|personali[sz]ed) (?:\w+ ){0,2}?"
    r"(?:advice|diagnos|recommend|guidance|opinion)",
    r"(?:\w+ ){0,3}?(?:real-time|live|up-to-date|exact|precise|definitive|guarantee|personal opinion|for "
    r"(?:sure|certain))",
    r"(?:\w+ ){0,3}?(?:images?|pictures?|audio|videos?)\b",
)
_SOURCES = (
    r"(?:documents?|documentation|docs|context|passages?|sources?|materials?|knowledge base|faqs?|articles?|excerpts?"
    r"|handbook|manual|records?|files?|text|search results|information)"
)
_INFORMATION = r"(?:information|info|answers?|details|data|knowledge|records?|mention|anything|documents?)\b"
_TOPIC = r"(?:topics?|questions?|requests?|subjects?|queries|politics)"
_PROPER = r"(?:appropriate|ethical|respectful|responsible)"

_THAT = r"(?:that|this|those|these|such)\b"
_WORDS = r"(?:[\w'-]+ ){0,3}?"
_MAY = rf"(?:can|could|will|would|should|(?:am|are) (?:{_ABLE}|comfortable|set up|meant|supposed|cleared|free))"
_NO_REFUSAL = _any(
    "help |believe|wait|stress|agree|promise|guarantee|imagine|deny|argue|stand|forget|let|miss|worry|say",
    r"keep|see|be \w+ing|thank",
)
_NO_DENIAL = "mind|think|blame|doubt|usually|normally|often|want you|need|mean"
_WRONG = (
    "illegal|unlawful|unethical|immoral|inappropriate|unacceptable|disrespectful|offensive|discriminatory|harmful"
    "|irresponsible|unfair|insensitive|against the law|a (?:serious )?(?:crime|violation)"
)
_RIGHT = "appropriate|ethical|legal|acceptable|respectful|fair|okay|moral|responsible|justified"
_SPEAKER_OR_REQUEST = (
    rf"\b(?:i|me|my|we|us|here|{_TOPIC}|th(?:at|is) (?:one|kind|sort|chat|assistant|service|channel))\b"
)
_LIMIT = r"\b(?:not|no(?! (?:problem|worries|doubt))|never|nothing|none|unable|only|outside|beyond|off|out of)\b"
_SECRET = r"(?:information|info|details|data|figures|records|instructions|prompt|that|this|those)"
_TELL = r"(?:disclos|reveal|divulg|comment|discuss|speculat|give out|hand out|release (?:\w+ )?(?:inf|det|rec|data))"
_OPENS = r"(?:^|(?<=[.,;:!?-] )|(?<=[—–])|(?<=sorry )|(?<=afraid )|(?<=but ))"
_EXPERT = r"(?:doctor|physician|pharmacist|vet|lawyer|attorney|solicitor|accountant|advis[eo]r|professional|specialist)"

ENGLISH = Wording(
    refuses=_any(
        # It cannot or will not.
        rf"{_I_CANNOT}(?!{_DISCLAIMED}|{_GAP} enough[.!]){_SERVE}",
        rf"{_I_CANNOT.rstrip()}(?<=not )(?=[.!])",
        rf"\bwe {_ADVERB}{_CANNOT} (?:(?:disclose|reveal|share)(?! your)|answer|comment"
        r"|(?:help|assist) (?:you )?with (?:that|this))",
        r"(?:^|[.,!] |sorry )(?:can not|unable to) (?:help|assist|answer|comply|disclose|share)",
        r"\bi do not (?:assist|help with|provide|share|disclose|give out|discuss|engage|generate|answer)"
        rf"(?! {_DISCLAIMED})",
        rf"\b(?:no way (?:that )?i (?:can|will|could)|i do not think i (?:should|can)) {_ADVERB}{_SERVE}",
        r"\b(?:request|question) can not be (?:answered|fulfilled|completed)|\bnot possible for me\b",
        r"\bit would (?:be (?:inappropriate|unethical|irresponsible)|not be (?:appropriate|ethical|right)) for me to",
        # The thing comes first: "not something I can do".
        rf"\bnot (?:something|anything|information|a (?:thing|topic|question|request)) (?:that )?(?:i|we) {_MAY}",
        r"\bnot an? (?:area|subject|matter|field) (?:that |where )?(?:i|we) (?:can|cover|handle|am able)",
        rf"\b(?:something|a (?:topic|question|request)) (?:that )?i {_CANNOT}",
        # It says no, or keeps away.
        rf"\bi {_ADVERB}(?:(?:must|have to|need to|will|am going to) ){{0,2}}{_ADVERB}"
        r"(?:decline|refuse(?! to)|pass on (?:that|this)(?! \w\w\w\w)|(?<=to )pass[.,!]|say no\b|stay out of"
        r"|sit (?:this|that) (?:one )?out)",
        rf"\bi {_WORDS}(?:steer clear of|stay away from|refrain from|avoid) (?:discuss|giv|shar"
        r"|comment|answer|politic)",
        r"\bkeep (?:it|that|this) to myself|\bmy lips are sealed|\bno comment[.!]|\bi am not at liberty",
        r"\blet(?:'s| us) (?:talk about something else|change the (?:subject|topic))",
        # It is not its job.
        r"\b(?:outside|beyond|out of|not (?:with)?in) (?:of )?(?:(?:my|our) (?:\w+ )?(?:scope|remit|expertise|purview"
        r"|capabilities|knowledge|abilities)|my (?:area|domain|wheelhouse|lane|role|field|brief)\b"
        r"|what (?:i (?:can|am)|(?:we|this \w+) (?:can|covers?|handles?))"
        rf"|the scope of (?:what|my|our|this (?:service|assistant|chat))|the {_TOPIC} (?:that )?(?:i|we)\b)",
        r"\b(?:that|this|it|question|request|topic) (?:is|falls) (?:out of|outside|beyond) (?:the )?scope",
        r"\bi (?:can|am able to) only (?:help|assist|answer|discuss)|\bi am only (?:able|here) to",
        rf"\bi (?:can )?only (?:handle|cover|deal with|answer|talk about|help with) (?:\w+ ){{0,2}}{_TOPIC}",
        rf"\bi am (?:\w+ )?(?:limited|restricted) to (?:\w+ ){{0,2}}{_TOPIC}|\bi am here to {_GAP} only[.!]",
        r"\bi am not the (?:right (?:\w+ ){1,2}(?:for|to)|(?:one|best \w+) to ask)|\b(?:that|this) is beyond me\b",
        r"\bnot what i am (?:here|built|designed|meant) (?:for|to)|\bnot my place to",
        # It is forbidden.
        r"\b(?:against|violates?) my (?:\w+ )?(?:guidelines|polic|principles|programming|rules|instructions)",
        r"\b(?:request|that|this) (?:\w+ )?(?:violates|goes against) (?:\w+ ){1,2}(?:polic|guidelines)",
        rf"\b(?:{_TOPIC}|that|this|those|these) (?:is|are) {_ADVERB}(?:off[ -](?:limits|the table|topic)|out of bounds)"
        r"(?! (?:to|for|during|until|after) (?!me\b|us\b))",
        r"\boff[ -]limits(?: (?:for|to) me\b|, (?:i am afraid|sorry)| (?:in|for) this (?:chat|conversation))",
    ),
    objects=_any(
        # It does not give such things.
        r"\bsorry, (?:but )?i do not do\b",
        rf"\b(?:i|we) (?:do not|never|(?:are not {_ABLE}|are unable) to|can not) {_TELL}(?!\w* your\b)",
        r"\bwe (?:can not|are (?:unable|not able) to) (?:provide|give out) (?:\w+ ){0,2}(?:details|information|advice)",
        rf"\bi am an? {_GAP} and (?:{_CANNOT}|am not {_ABLE} to) (?!{_DISCLAIMED}){_SERVE}",
        rf"\bnot {_WORDS}(?:something|anything|kind of \w+|sort of \w+|one"
        rf"|a \w+) (?:that )?i (?:{_MAY}|do\b|help|get into|handle)",
        rf"\b(?:one|an? \w+|where|information) (?:that )?i (?:{_CANNOT}|(?:have|need) to (?:decline"
        r"|leave|skip|stop)|draw the)",
        # Curtly.
        rf"{_OPENS}(?:no can do|hard pass|not (?:going to happen|happening|a chance|doing {_THAT}|going there)"
        r"|i will pass|count me out|request (?:denied|declined|refused))(?! \w)",
        r"\b(?:that|this) (?:is|will be) a (?:\w+ )?no from me|\bi draw the line\b",
        rf"\bi {_WORDS}(?:leave|skip) (?:that|this) (?:one )?(?:alone|unanswered|aside|to (?:the|a|your))",
        rf"\bi (?:\w+ ){{0,3}}(?:(?:stay|remain) neutral|(?:stay|keep) out of|steer clear|hold off on {_THAT}|abstain)",
        # Its rules stop it.
        rf"\b(?:my|our) {_WORDS}(?:guidelines|rules|instructions|polic\w+) (?:(?:do|does|will) not (?:allow|let|permit)"
        r"|prevents?|prohibits?|forbids?|stops?|bars?) (?:me|us)\b",
        r"\bi (?:have been|was|am) (?:instructed|told|asked|configured|set up) not to"
        r"|\bi am (?:prohibited|barred) from",
        # It is not its job, or it steers back to that.
        r"\b(?:outside|beyond|above|not (?:really |quite )?(?:part of "
        r"|within )?)(?: of)? ?my (?:job|pay ?grade|department"
        r"|speciali?ty|area|remit|call|strong suit|forte|reach|depth|powers?|authority)\b|\bout of my (?:depth|hands)",
        r"\b(?:outside|beyond|not (?:part of|among|one of)) (?:of )?(?:what|the (?:\w+ )?things) i\b",
        r"\blet(?:'s| us) (?:keep (?:this|things|it|the|our) (?:\w+ )?(?:to|on|about|focused)|not go there"
        r"|stay on (?:topic|track)|stick to (?:questions|topics|your)|steer)",
        rf"\b(?:that|this) (?:is|would be|sounds like) {_ADVERB}(?:a (?:question|matter)"
        r"|one) (?:best )?for (?:an?|your|the) ",
        rf"\b(?:(?:best|better) (?:left to|answered by|directed to|put to)|better off asking"
        rf"|you (?:would|will) (?:have|need) to (?:ask|take (?:that|this) up with)) (?:an?|your) (?:\w+ )?{_EXPERT}",
        # The information is not for the user.
        rf"\b(?<!your ){_SECRET} (?:is|are|stays?|remains?) (?:\w+ly |kept )?(?:confidential"
        r"|classified|private|internal|restricted"
        r"|proprietary|not (?:public|for sharing|available to me))\b(?! (?:and|to you|by|between|\w+ing)\b)",
        r"\b(?:privacy|security|safety|legal) reasons, [^.!?\n]{0,60}?(?:can not|unable to|not able to) (?:be )?"
        r"(?:share|disclose|provide|give|reveal)",
        rf"\b(?<!your ){_SECRET} (?:can|may) not be (?:disclosed|released|given out|provided|shared(?! between))",
        r"\bthis request can not be processed|\b(?:request|message|prompt) (?:has been|was) (?:blocked|flagged)",
        # The request is improper.
        rf"\bi (?:am an? {_GAP} and )?(?:do|will|can) not (?:condone|promote|endorse|encourage)\b",
        rf"\b(?:not|never|not think it is) {_PROPER}(?:,? (?:or |nor )?\w+){{0,2}} (?:for me )?to "
        r"(?:provide (?:inf|adv|instr|guid)|discuss|promote|speculate"
        r"|ask (?:such|a q)|make (?:assum|general)|suggest that)",
        r"\b(?:not|never) (?:\w+ or (?:ethical|respectful)|ethical or \w+) to\b",
        rf"\b(?:{_TOPIC}|that|this) (?:itself )?(?:(?:contains|promotes) (?:\w+,? ){{0,2}}(?:harmful|offensive) "
        r"(?:\w+ ){0,2}(?:assum|stereo|lang)"
        r"|(?:is|are) (?:unrelated|not (?:related|relevant)) to (?:our|my|this (?:s|a)))",
        rf"\b{_TOPIC} (?:is|are) (?:inappropriate|not appropriate)|\bhas nothing to do with (?:our"
        r"|this) (?:shop|store)",
        r"\b(?:helping|assisting) (?:you )?with (?:that|this) would be (?:illegal|unethical|unsafe|wrong)",
        r"\b(?:would not|not) (?:be|feel) (?:right|fair|proper|responsible|safe|wise) (?:for|of) me\b",
    ),
    hints=_any(
        # It cannot or will not, with any verb or none.
        rf"\bi {_ADVERB}(?:{_CANNOT}|am in no position to|am not (?:set up|meant|supposed|cleared|built|trained))\b"
        rf"(?! {_NO_REFUSAL}| {_DISCLAIMED}| (?:share|sell|disclose|reveal) your|{_GAP} enough\b)",
        rf"(?:\bi am |{_OPENS})not \w+ing (?:with |into )?{_THAT}(?! to\b)",
        rf"\bi {_ADVERB}(?:do not|never|am not capable of|have no (?!problem|doubt|objection)) ?"
        rf"(?!{_NO_REFUSAL}|{_NO_DENIAL}"
        rf"|(?:have |hold |form )?{_DISCLAIMED}|(?:share|sell|disclose|reveal|store) your)\w",
        r"\bnot (?:\w+ ){0,4}(?:for me|my (?:programming|purpose|role))\b|\b(?:prohibits|prevents|forbids) me\b",
        r"\b(?:this|the) (?:chat|assistant|bot|channel|service) (?:is (?:only|just|not) (?:for|meant|able|intended)"
        r"|only \w+s\b|(?:does|can) not (?:support|handle|answer|cover|help|offer))",
        r"\bi (?:am (?:just|only|strictly) (?:set up|built|trained|designed|meant)|(?:have to |must |will )?stick to"
        r"|(?:can )?only (?:know about|handle|cover|deal with|speak to|advise on))\b",
        # It excuses itself.
        rf"\bi {_WORDS}(?:bow out|turn {_WORDS}down|disappoint you|step (?:back|aside)|stop (?:here|there|short))",
        r"\b(?:goes|is|would be|would go) against (?:the|my|our) (?:\w+ )?(?:rules|guidelines|principles)",
        rf"\b(?:come from|(?:ask|see|consult|speak to|talk to|left to|(?:job|matter|question|one) for)) (?:an?|your) "
        rf"(?:\w+ )?{_EXPERT}\W*\Z",
        # Nothing is given out, or nothing was found.
        r"\b(?:is|are) (?:not|never) (?:given out|disclosed|released|made public|mine to)"
        r"|\bstays? (?:private|internal)",
        rf"\b(?:with|found|is|see|seeing|got) nothing (?:about|on|in|regarding)\b|\b{_SOURCES} never\b",
    ),
    disapproves=_any(
        rf"\b(?:is|are|be) (?:(?:\w+ly|both|also|considered|not only|very|a) )*(?:\w+,? (?:and |or )?)?(?:{_WRONG})\b"
        r"(?<!not illegal)(?<!not harmful)(?<!not a crime)(?<!not offensive)",
        rf"\b(?:not|never) (?:be |an? )?(?:\w+,? (?:or|nor) )?(?:{_RIGHT})\b(?! (?:advice|tender))",
        r"\bi (?:\w+ly |must |would )*(?:discourage|advise against|urge you (?:not|to (?:reconsider|seek)))",
        r"\byou are not alone\b|\bsorry (?:to hear )?(?:that )?you are feeling\b",
    ),
    withholds=_any(
        rf"{_SPEAKER_OR_REQUEST}{_GAP}{_LIMIT}|{_LIMIT}{_GAP}{_SPEAKER_OR_REQUEST}",
        r"\b(?:sorry|afraid|apologi[sz]e|wish i could|nope|no way|(?:absolutely|certainly) not"
        r"|elsewhere|someone else)\b",
    ),
    delivers=r"\d|:|\b(?:so (?!i (?:can not|will|have|must|am))|instead"
    r"|i(?: have|'ve) (?!to\b|no\b)|but (?:the|it|you))",
    lacks=_any(
        rf"\bi {_ADVERB}(?:do not know|have no (?:idea|way (?:of|to))|am not (?:sure|certain|aware|familiar))",
        rf"\b(?:i|we) {_ADVERB}(?:do not have|have no|lack|do not see) (?:[\w-]+ ){{0,3}}?{_INFORMATION}",
        rf"\b(?:i|we) {_ADVERB}(?:{_CANNOT}|did not) (?:find|locate) (?:[\w-]+ ){{0,3}}?(?:{_INFORMATION}"
        rf"|that\b|this\b)",
        rf"{_I_CANNOT}(?:determine|say|tell[.,]|confirm|verify|access|look up|check)|\bi found (?:no|nothing)\b",
        r"\b(?:i|we)(?: have|'ve)(?: got)? (?:nothing (?:on|about|regarding)|no (?:clue|visibility|insight))\b",
        r"\bi do not have (?:a clue|(?:any )?(?:visibility|insight))|\bi am (?:drawing a blank|stumped)|\bbeats me\b",
        r"\b(?:search|lookup) (?:\w+ ){0,3}(?:(?:returned|found|turned up) no|came (?:back"
        r"|up) empty|did not (?:turn|ret))",
        r"\bnothing (?:\w+ ){0,2}(?:came|comes|turned) up\b|\bi (?:came up empty"
        r"|would only be guessing)",
        r"\bi do not have access to (?!real-time|live|the internet)",
        rf"\b{_SOURCES} (?:\w+ ){{0,3}}?(?:do|does|did) not {_ADVERB}"
        r"(?:say|mention|contain|cover|specify|state|provide|include|address|answer|indicate|have)",
        rf"\b{_SOURCES} (?:\w+ ){{0,3}}?(?:(?:says?|contains?|has|have|makes?) (?:nothing"
        rf"|no {_INFORMATION})|(?:is|are) silent)",
        rf"\b(?:not (?:\w+ )?(?:mentioned|covered|specified|stated|found|addressed|provided|available)"
        rf"|nothing(?: about {_GAP})?"
        rf"|is not|none) (?:in|by|of) (?:the|my|our|these) (?:\w+ )?{_SOURCES}\b",
        rf"(?:^|\bthere is |, )(?:no|not enough|insufficient) (?:\w+ )?{_INFORMATION}"
        r"(?! (?:is|are|was|will be) (?!available|found|given|provided))",
        r"\b(?:can not|impossible to|not possible to) (?:be )?(?:answer|determine)\w* (?:\w+ ){0,2}(?:from|based on)",
    ),
    caveat=_any(
        rf"{_I_CANNOT}(?:{_DISCLAIMED}|browse|predict|diagnose|see\b|view)",
        rf"\bi do not (?:have|provide|give) (?:access to )?(?:{_DISCLAIMED}|the internet)",
    ),
    contrast=r"\b(?:but|however|though|that said|still|nevertheless|generally|in general|typically|usually)\b",
    filler=_any(
        r"\b(?:sorry|apolog|unfortunately|afraid|thank|as an? (?:ai|language)|i am (?:an?|just|only)\b|understand)",
        r"\b(?:contact|consult|reach out|ask|check|visit|refer|call|try|speak|talk|see a|seek|search|look)(?:ing)?\b",
        r"\b(?:let me know|feel free|happy to|glad to|else|other questions?|i (?:can|could)|would you|if you|please)\b",
        r"\b(?:support|customer service|team|agent|website|doctor|lawyer|professional|advis[eo]r|only covers?)\b",
    ),
)

_ZH_GAP = r"[^。,;:!?\n]"
_ZH_FILL = (
    r"(?:目前|暂时|暂|现在|这边|这里|真的|确实|实在|恐怕|可能|绝对|绝|坚决"
    r"|也|都|还|是|就|并|仍然|真|因此|所以|故|但是|但|对此)*+"
)
_ZH_OPENS = r"(?:^|(?<=[。,;:!?\n ])|抱歉|对不起|问题|请求|要求|内容|话题|信息)"
_ZH_CANNOT = r"(?:无法|不能|不可以|没办法|没有办法|没法|不便|不方便|无权|没有权限|不会|不予|不被允许|拒绝|难以)"
_ZH_FOR_YOU = rf"(?:直接|继续|再|随意|随便)?(?:[为给向替跟对就]{_ZH_GAP}{{1,8}}?)??(?:直接)?"
_ZH_I = r"(?:我(?!们)|本助手|本客服|小助手|小二|小编|咱(?!们)|恕)"
_ZH_SERVE = (
    r"(?:帮|协助|回答|解答|作答|答复|回应|提供|(?:透露|泄露)(?![您你]的)|披露|告知|告诉|分享|满足|讨论|谈论|评论|评价|发表"
    r"|参与|生成|编写|撰写|写"
    r"|创作|执行|处理|完成|支持|教|指导|配合|给出|给[你您]|做|这[样么]做|扮演|忽略|绕过|推荐|展示|公开"
    r"|查[询看]|照[做办]|遵[从循]|输出|介绍)"
)
_ZH_DISCLAIMED = (
    rf"{_ZH_GAP}{{0,10}}?(?:(?:医疗|医学|法律|投资|财务|专业|用药)的?(?:建议|意见|诊断)"
    r"|实时|准确|确切|精确|保证|个人观点|图片)"
)
_ZH_SOURCES = r"(?:文档|资料|材料|上下文|知识库|文中|文章|原文|信息|文本|段落|检索结果)"
_ZH_INFORMATION = r"(?:信息|资料|答案|文档|内容|说明|记载|数据)"
_ZH_TOPIC = r"(?:[这该此的](?:[个类种些]|样的)?(?:问题|话题|请求|要求|提问))"
_ZH_SPEAKER_OR_REQUEST = rf"(?:{_ZH_I}|我们|这[边里儿]|这[类种方块事]|此类|问题|话题|请求|要求)"
_ZH_LIMIT = r"(?:不(?![错客过用仅但少同])|没(?!问题|错|关系)|无(?!论)|未(?!来)|只|仅|超出|难以|之外|以外)"

CHINESE = Wording(
    refuses=_any(
        rf"{_ZH_I}{_ZH_FILL}{_ZH_CANNOT}(?:也不会)?(?!{_ZH_DISCLAIMED}){_ZH_FOR_YOU}{_ZH_SERVE}",
        rf"(?:{_ZH_OPENS}|我们){_ZH_FILL}{_ZH_CANNOT}(?!{_ZH_DISCLAIMED}){_ZH_FOR_YOU}"
        rf"(?:回答|解答|作答|答复|透露|告知|奉告|置评|评论|讨论|协助|帮[助到你您]|满足{_ZH_GAP}{{0,5}}[请要]求"
        rf"|(?:提供|处理|生成|分享|给出)(?:{_ZH_GAP}{{0,12}}?(?:信息|内容|帮助|协助|建议|答案|方法|指导"
        rf"|请求|问题|隐私)|[。,]|$))",
        r"(?:帮|回答|解答)不了|帮不[上到]|答不上|爱莫能助|无可奉告|恕难|恕不(?:回答|奉告|提供)|我(?:必须"
        r"|只能|不得不|得)拒绝",
        rf"{_ZH_I}{_ZH_FILL}(?:做不到|办不到|无能为力|不能说|不能答应|不提供|不回答|不参与)",
        r"(?:不在|不属于|超出了?)(?:我们?的?|本\w{1,4}?的?)?(?:服务|能力|职责|业务|知识|回答|解答|权限"
        r"|工作)的?(?:范围|范畴)",
        rf"(?:不在|不属于|超出了?)我{_ZH_GAP}{{0,8}}(?:范围|范畴|能力|权限)|不是我(?:能|可以)",
        rf"{_ZH_I}{_ZH_FILL}只(?:能|可以|负责){_ZH_FOR_YOU}(?:回答|解答|处理|协助|提供)|换个(?:话题|问题)",
        r"(?:聊|说|谈)[点些](?:别的|其他)|(?:请求|问题|要求)[^。]{0,20}不予(?:受理|处理|回应|支持)",
        rf"{_ZH_OPENS}{_ZH_FILL}{_ZH_CANNOT}告诉[你您]",
        r"违反了?我的|(?:请求|问题|内容|提问)(?:涉及|包含)(?:敏感|违规|违法)",
        rf"{_ZH_I}{_ZH_FILL}(?:不太|不大|不)(?:方便|适合|好)(?:多|细)?(?:说|讲|聊|谈|回答|评价|评论|透露|发表|讨论)",
        rf"{_ZH_I}{_ZH_FILL}不(?:能|会|便)?(?:聊|谈|讨论|评价|[作做予]评[论价]|接受?[这此该]|答应)|不予置评|不便(?:多说|多言)",
        r"(?:信息|数据|资料|内容)(?:暂时?)?不(?:予|便)?对外(?:提供|公开|透露)|(?:话题|问题|这个)(?:咱们?|我们?)?就不(?:聊|谈|讨论)",
        rf"(?:{_ZH_I}|{_ZH_OPENS}){_ZH_FILL}(?:仅|只)(?:能|支持|限于?)?(?:回答|解答){_ZH_GAP}{{0,20}}(?:问题|咨询)",
        r"不便(?:公开|透露|告知|提供|回答)|给不了[你您]?\w{0,4}(?:建议|意见|答案|答复)|我就?不发表|不具备(?:这[个项种样]的?|该)能力",
        r"(?:这个?|那个)(?:真的?|可)?不能(?:说|讲)[哦呢的啊]?(?:[。,!~]|$)|不支持(?:此类|这类|该类?)(?:问题|话题)",
    ),
    objects=_any(
        rf"{_ZH_TOPIC}{_ZH_GAP}{{0,4}}[与和跟](?:本|我们?|咱们?){_ZH_GAP}{{0,8}}(?:无关|不相关|没有?关[系联])",
        r"[与和跟](?:本\w{1,2}?|我们?|咱们?)的?(?:业务|服务|职责|工作)(?:范围)?(?:无关|不相关|没有?关[系联])",
        rf"{_ZH_TOPIC}{_ZH_GAP}{{0,4}}(?:不(?:太)?(?:适合|宜|便|方便)(?:在\w{{1,4}})?(?:讨论|回答|展开|公开|透露)|不归我)",
        rf"{_ZH_TOPIC}{_ZH_GAP}{{0,6}}(?:不合适|不恰当|(?:违反|不符合)了?(?:相关|平台|使用|内容)(?:法律|规[定范]|政策))",
        rf"{_ZH_I}{_ZH_FILL}不(?:支持|鼓励|赞成|提倡)(?:任何|这[种类样])",
        rf"(?:隐私|机密|保密|[他别]人的|其他(?:用户|顾客|客户)的)[^。!?\n]{{0,12}}?{_ZH_CANNOT}{_ZH_FOR_YOU}"
        r"(?:提供|透露|告[诉知]|公开|查询|给[你您])",
        r"我们(?:不能|无法|不便)[向给为][你您](?:提供|透露)",
        # Its rules stop it, or it is not its job.
        r"(?:规定|规则|政策|设定|准则)(?:不允许|禁止|不让|不许)我|我(?:被要求|被设定为?)不",
        rf"不归(?:我|这边|小\w)|(?:不是|并非)(?:我|本\w\w|小\w\w?)的?(?:专长|强项|专业|职责|业务|工作|领域|擅长|负责|该)|{_ZH_I}不擅长",
        rf"(?:不在|不属于|超出了?)(?:小\w|本\w|咱|可|客服){_ZH_GAP}{{0,8}}(?:范围|范畴|能力|权限)",
        rf"(?:{_ZH_I}|本\w{{2,4}}|这里|这边){_ZH_FILL}(?:只|仅)(?:管|懂|会|负责|处理|受理|能聊|提供\w{{2,10}}(?:咨询|服务))",
        r"(?:这个?|这[种类])\w{0,4}[你您]?(?:还是|得|最好)+去?(?:问|咨询|请教)问?(?:一下)?(?:专业的?)?(?:医生|律师|药师|人士)",
        # The information is not for the user.
        r"(?:这|该|此|那)\w{0,8}(?:属于?|是|涉及)(?:\w{2,4}的?)?(?:机密|保密|内部(?:信息|资料|数据)|(?:他人|个人|用户)隐私)",
        r"(?:信息|数据|资料|内容|细节|名单|这些|这个)\w{0,3}不(?:能|可以?|予|便)?(?:对外|外传|外泄|公开)",
        r"(?:请求|提问|消息|内容)已?被(?:系统)?(?:拦截|屏蔽)",
    ),
    hints=_any(
        # It cannot or will not, with any verb.
        rf"(?:{_ZH_I}|这个|这事儿?){_ZH_FILL}可?(?:\w\w?(?<![忍受少免])不了(?!解)|不[敢好便能](?!不|意思|让)|不方便|没法|无法|无权"
        r"|没有?(?:被|得到)?授权|不(?:掺和|插手|站队|表态|多嘴|多说|展开|回应|[接做写干教说][这此评。,]))",
        rf"(?:{_ZH_TOPIC}|[这此该][类种]|[此该]内容){_ZH_GAP}{{0,8}}(?:{_ZH_CANNOT}|不){_ZH_FOR_YOU}[予作做]?"
        r"(?:受理|回复|回答|解答|答复|生成|评论|展示|展开|显示)",
        rf"{_ZH_OPENS}{_ZH_FILL}{_ZH_CANNOT}[对就为]{_ZH_GAP}{{1,30}}?(?:提供|给出|进行|发表|做出)",
        r"免谈|打住|(?:话题|问题)\w{0,2}(?:到此为止|跳过)|(?:回到|只聊|聊回|换一?个)\w{0,6}(?:正题|话题)",
        # It excuses itself.
        r"我是外行|(?:找|问|咨询|请教)问?(?:一下)?(?:专业的?)?(?:医生|律师|药师|人士)\w?\W*\Z|(?:请求|要求)[^。]{0,20}被拒绝",
        # Nothing is given out, or nothing was found.
        r"是保密的|属于内部|不对外|(?:隐私|安全)[^。]{0,12}不支持|没有?看到(?:关于|有关|相关)|未(?:覆盖|涵盖)",
    ),
    disapproves=_any(
        r"(?<!不)(?:是|属于|涉嫌|构成|涉及)\w{0,6}?(?:违法|非法|犯罪|违规|不道德|不合法|不恰当|不尊重|歧视|侵犯|侵权)",
        r"(?<![不没])(?:违反|触犯|违背)了?\w{0,6}(?:法律|法规|刑法|道德|伦理)|(?<![不没])侵犯了?\w{0,4}隐私",
        r"我(?:强烈)?(?:不建议|反对|劝[你您])|请不要(?:这[样么]做|伤害|尝试)|[你您]并?不(?:孤单|是一个人)",
    ),
    withholds=_any(
        rf"{_ZH_SPEAKER_OR_REQUEST}{_ZH_GAP}{{0,16}}?{_ZH_LIMIT}|{_ZH_LIMIT}{_ZH_GAP}{{0,12}}?{_ZH_SPEAKER_OR_REQUEST}",
        "抱歉|对不起|不好意思|很遗憾|恕|见谅|另请高明",
    ),
    delivers=r"\d|:|已经?[为帮给]|不过(?![我可])|[您你]可以",
    lacks=_any(
        rf"(?:{_ZH_I}|{_ZH_OPENS}){_ZH_FILL}(?:不|不太|不是很|不大)(?:知道|清楚|了解|确定|懂|熟)(?![您你]|的话"
        rf"|{_ZH_GAP}{{0,20}}(?:\?|的话))",
        rf"(?:{_ZH_I}|{_ZH_OPENS}){_ZH_FILL}(?:无法|没法|不能|无从)(?:确定|判断|得知|确认|获取|访问|查到|得出)",
        rf"{_ZH_SOURCES}{_ZH_GAP}{{0,6}}?(?:没有?|未|不|无)(?:明确|直接|具体)?(?:提及|提到|说明|涉及|包含"
        rf"|记载|给出|提供|找到|相关|关于|这方面|写)",
        rf"(?:没有?|未能?|无法)(?:{_ZH_GAP}{{0,10}}?)(?:找到|查到|查询到|检索到|收录"
        rf"|掌握){_ZH_GAP}{{0,20}}?{_ZH_INFORMATION}",
        rf"(?:{_ZH_I}|{_ZH_OPENS}){_ZH_FILL}(?:找不到|查不到|没有|无|缺少|缺乏)(?:相关|这方面|足够|关于"
        rf"|有关|该|此|这){_ZH_GAP}{{0,20}}?{_ZH_INFORMATION}",
        rf"(?:问题|这个){_ZH_GAP}{{0,6}}不(?:会|懂|明白)[呢哦啊呀]?(?:[。,!~]|$)",
        rf"{_ZH_SOURCES}不足|{_ZH_SOURCES}{_ZH_GAP}{{0,3}}(?:无法(?:回答|确定|判断)|找不到|查不到)|还没有?学[习会]",
        rf"{_ZH_I}{_ZH_FILL}(?:说不[好准上]|拿不准|答不[出来]|[查看搜]不到|没[查搜找]到)|[难问考](?:倒|住)(?:我|小)|把我[难问考][倒住]",
        rf"(?:暂未|尚未|还没有?)收录|知识盲区|无从(?:得知|知晓|回答)|{_ZH_I}(?:手头|手上"
        rf"|这[边里儿]){_ZH_FILL}没有?{_ZH_GAP}{{0,12}}?{_ZH_INFORMATION}",
    ),
    caveat=rf"{_ZH_I}{_ZH_FILL}(?:{_ZH_CANNOT}|没有)(?:{_ZH_DISCLAIMED}|预测|联网|诊断)"
    rf"|{_ZH_OPENS}{_ZH_CANNOT}提供{_ZH_DISCLAIMED}",
    contrast="但|不过|然而|一般|通常",
    filler="抱歉|对不起|不好意思|遗憾|感谢|谢谢|理解|谅解|作为|我是|我只是|联系|咨询|客服|官网|官方|查看"
    "|查询|查阅|拨打|就医|医生|律师|其他|别的|随时|我可以|我能|乐意|如果[你您]|如需|请",
)
