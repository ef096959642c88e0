"""Normalises text, so that texts compare equal if they differ only in how they were typed."""

import re
import unicodedata

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
"""For a character class: the scripts that are written without spaces."""

# Not NFKC as a whole, which would make 10² equal to 102.
_PLAIN_FORMS = {
    **{chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFFEF)},
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
    **dict.fromkeys("\u2010\u2011\u2212", "-"),
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("“”", '"'),
}
_OTHER_FORM = re.compile(f"[{''.join(_PLAIN_FORMS)}]")
_IS_CJK = r"[^\x00-\u2fff]"  # wide enough for spacing, and far quicker to compile than the exact ranges
_SPACE_BETWEEN_SCRIPTS = re.compile(rf" (?:(?<={_IS_CJK} )(?=[!-~])|(?<=[!-~] )(?={_IS_CJK}))")


def fold_width(text: str) -> str:
    """Replace full-width forms, curly quotes, and special spaces and hyphens with the plain ones."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _OTHER_FORM.sub(lambda form: _PLAIN_FORMS[form[0]], text))


def normalize(text: str, *, fold_case: bool = False) -> str:
    """Fold widths, and drop surrounding space and the optional space between Chinese and Latin, as in `7 天`."""
    text = fold_width(text).strip().replace("\r\n", "\n")
    if not text.isascii():
        text = _SPACE_BETWEEN_SCRIPTS.sub("", text)
    return text.casefold() if fold_case else text


def strip_full_stop(text: str) -> str:
    """Remove a final full stop, unless it is part of an ellipsis or the whole text."""
    return text[:-1] if len(text) > 1 and text[-1] in ".。" and text[-2] not in ".。" else text


def excerpt(text: str, limit: int = 80) -> str:
    """Return the start of the text in quotes and on one line, for a comment or a message."""
    return repr(text if len(text) <= limit else text[:limit] + "…")


def quote_list(texts: list[str]) -> str:
    """Return excerpts of the first five texts, separated by commas."""
    return ", ".join(map(excerpt, texts[:5])) + (", …" if len(texts) > 5 else "")


# Each pair is a Traditional character and its Simplified form. Only characters that some pattern uses are listed.
_PAIRS = """
萬万 與与 專专 業业 東东 兩两 個个 箇个 為为 舉举 麼么 樂乐 習习 買买 於于 亞亚 億亿 僅仅 從从 們们 價价 會会
傳传 傷伤 倫伦 體体 妳你 脩修 傾倾 兒儿 關关 內内 冊册 寫写 決决 準准 幾几 齣出 則则 剛刚 創创 別别 彆别 勸劝
辦办 務务 勵励 區区 醫医 韆千 協协 單单 卻却 釐厘 參参 蔘参 雙双 發发 髮发 隻只 檯台 臺台 颱台 號号 閤合 衕同
後后 嚮向 曏向 嗎吗 噸吨 員员 週周 諮咨 迴回 圍围 圖图 圓圆 場场 塊块 堅坚 處处 備备 復复 複复 夠够 頭头 學学
實实 傢家 對对 導导 將将 嘗尝 嚐尝 層层 屬属 歲岁 豈岂 幣币 師师 幫帮 乾干 幹干 榦干 並并 併并 廣广 庫库 應应
開开 張张 強强 歸归 噹当 當当 彔录 錄录 態态 總总 戶户 執执 護护 報报 攔拦 撥拨 擇择 換换 據据 摻掺 蒐搜 數数
斷断 無无 時时 顯显 曉晓 暫暂 機机 權权 條条 來来 構构 標标 樣样 檔档 檢检 樓楼 歐欧 沒没 洩泄 註注 測测 溫温
滿满 點点 熱热 愛爱 現现 電电 疇畴 療疗 蓋盖 碼码 確确 俬私 種种 窮穷 簽签 籤签 類类 係系 繫系 約约 級级 線线
組组 細细 終终 紹绍 經经 結结 繞绕 給给 絕绝 統统 繼继 續续 綜综 編编 網网 職职 聯联 緻致 節节 範范 薦荐 葯药
藥药 獲获 穫获 虛虚 錶表 見见 觀观 規规 視视 覺觉 觸触 計计 訂订 認认 討讨 讓让 議议 記记 講讲 許许 論论 設设
訪访 証证 證证 評评 識识 訴诉 診诊 試试 話话 詢询 該该 詳详 誤误 說说 請请 誰谁 諒谅 談谈 謝谢 負负 財财 責责
賬账 貨货 貳贰 資资 讚赞 贊赞 載载 輛辆 輸输 邊边 過过 還还 這这 進进 違违 適适 選选 遞递 遺遗 郵邮 釋释 裡里
鐘钟 錯错 鎊镑 長长 門门 問问 間间 閱阅 隊队 陸陆 險险 隨随 隱隐 難难 麵面 韓韩 頁页 項项 須须 鬚须 顧顾 預预
領领 顆颗 題题 風风 驗验 騙骗 驟骤
"""
_SIMPLIFIED = {ord(pair[0]): pair[1] for pair in _PAIRS.split()}


def to_simplified(text: str) -> str:
    """Convert the Traditional characters that this package's patterns use. Positions stay the same."""
    return text if text.isascii() else text.translate(_SIMPLIFIED)
