"""What may stand for what. Model-written. No entry adds or removes a number or a negation."""


def _table(entries: str) -> dict[str, list[str]]:
    """From `written:instead/or this`, parted by white space. An underscore is a space."""
    pairs = (entry.replace("_", " ").split(":") for entry in entries.split())
    return {written: instead.split("/") for written, instead in pairs}


KEYBOARD = _table("""
    q:w/a w:q/e/s e:w/r/d r:e/t/f t:r/y/g y:t/u/h u:y/i/j i:u/o/k o:i/p/l p:o/l a:q/s/z s:a/d/w d:s/f/e f:d/g/r
    g:f/h/t h:g/j/y j:h/k/u k:j/l/i l:k/o z:x/a x:z/c c:x/v v:c/b b:v/n n:b/m m:n
""")

# The wrong picks of a pinyin keyboard. None is a word that could make sense in the right one's place, as 卖 for 买.
HOMOPHONES = _table("""
    账号:帐号/账好 账户:帐户 登录:登路 密码:密玛/蜜码 订单:定单/订丹 退款:退宽 退货:退获 发货:发获 发票:发漂
    快递:快第/块递 物流:物留 地址:地止/地只 支付:支附 付款:附款 优惠:优会/忧惠 会员:会圆/汇员 积分:机分 客服:克服
    商品:商频 价格:价各 手机:手几 电话:电化 验证:验正 修改:休改 取消:取销 申请:伸请 查询:查寻 设置:设制 问题:问提
    时间:时见 时候:时后 已经:以经 可以:可已 怎么:怎末 什么:神么/什末 需要:须要 应该:因该 知道:知到 觉得:觉的
    现在:现再 因为:因位 所以:所已 如果:如过 但是:但事 或者:或着 还是:还事 即使:既使 其他:其它 部分:部份 安装:按装
    联系:连系 反馈:反溃 工作:工做 公司:公私 学习:学系 学校:学笑 老师:老诗 朋友:朋有 生活:生火 中国:中过 世界:世届
    介绍:介少 解释:解是 翻译:翻议 总结:总节 内容:内荣 文章:文张 方法:方发 重要:重药 喜欢:喜换 希望:希忘 帮助:帮住
    的:得/地 得:的 在:再 再:在 做:作 作:做 吗:嘛/码 吧:把 把:吧 是:事 有:又/友 到:道 道:到 和:合 就:旧 都:兜 要:药
    会:汇 想:相 像:象 象:像 已:以 以:已 哪:那 那:哪 坐:座 座:坐 带:代 查:察 换:唤 名:明 年:粘 里:理 谁:水 为:位
    请:清 写:些 用:佣 能:嫩 我:窝 你:妮 这:着 个:各 们:门 很:狠 还:孩 来:莱 人:仁 收:搜 件:见 卡:咔 钱:前 被:备
""")

COLLOQUIAL = _table("""
    如何:咋/怎么 怎么办:咋办/咋整 怎么样:咋样 怎么:咋 怎样:咋 为什么:为啥 为何:为啥 什么:啥 哪里:哪儿 这里:这儿
    那里:那儿 何时:啥时候 请问:问下/想问下 您:你 谢谢:谢啦/谢了 购买:买 使用:用 如果:要是 但是:可是 立即:马上
    尽快:赶紧 已经:都 需要:要 告知:告诉 查询:查 修改:改 更换:换 忘记:忘 能够:能 可以:能 今天:今儿 明天:明儿
    因此:所以 希望:想 支付:付 协助:帮 以及:还有
    please:pls/plz thank_you:thx thanks:thx you:u your:ur want_to:wanna would_like_to:wanna have_to:gotta
    because:cuz/bc what_is:what's how_is:how's where_is:where's i_am:im it_is_a:it's_a hello:hey information:info
    purchase:buy receive:get received:got assist:help require:need approximately:about regarding:about people:ppl
    as_soon_as_possible:asap tomorrow:tmrw something:smth though:tho message:msg photo:pic okay:ok
""")

_BILINGUAL = _table("""
    订单:order 退款:refund 发票:invoice 密码:password 账号:account 账户:account 地址:address 价格:price 折扣:discount
    优惠券:coupon 积分:points 会员:member 快递:delivery 包裹:package 商品:item 产品:product 取消:cancel 修改:change
    支付:pay 付款:payment 登录:login 注册:register 邮箱:email 手机:phone 电脑:computer 验证码:verification_code
    客服:customer_service 问题:problem 时间:time 今天:today 明天:tomorrow 昨天:yesterday 谢谢:thanks 帮助:help
    检查:check 确认:confirm 更新:update 下载:download 上传:upload 删除:delete 文件:file 报告:report 会议:meeting
    项目:project 计划:plan 数据:data 系统:system 服务:service 信息:information 公司:company 团队:team 用户:user
    银行:bank 银行卡:card 余额:balance 转账:transfer 费用:fee 运费:shipping_fee 酒店:hotel 餐厅:restaurant
    航班:flight 天气:weather 总结:summary 翻译:translate 解释:explain 例子:example 文章:article 故事:story
    朋友:friend 学校:school 老师:teacher 学生:student 城市:city 电影:movie 音乐:music 游戏:game 礼物:gift
""")
OTHER_LANGUAGE = _BILINGUAL | {english: [chinese] for chinese, [english] in reversed(_BILINGUAL.items())}

# By whether the text is Chinese.
CASUAL_OPENINGS = {True: ["那个，", "哎，", "嗨，", "对了，", "话说，"], False: ["hey, ", "ok so ", "um, ", "btw, "]}
FOREIGN_OPENINGS = {True: ["Hi, ", "Hello, ", "By the way, "], False: ["你好，", "您好，", "打扰了，"]}
STRAY_ENDINGS = {True: ["。。。", "～～", "！！", " 😊", " [微笑]"], False: ["...", "!!", " :)", " 😊", " ~~"]}
SIGNATURES = {True: ["\n\n发自我的手机"], False: ["\n\nSent from my phone"]}
