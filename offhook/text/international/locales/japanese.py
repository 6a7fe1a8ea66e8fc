"""The Japanese locale."""

from offhook.text.international.locale import Fractions, Inflection, Locale
from offhook.text.international.locales.common import (
    HAN_MONTHS,
    parse_address_symbols,
    parse_currencies,
    parse_noun,
    parse_operators,
    parse_scales,
    parse_units,
)
from offhook.text.international.syntax import END
from offhook.text.numerals import spell_number
from offhook.text.patterns import Match
from offhook.text.rewriter import Rule


def _spell_block_number(match: Match) -> str:
    return "の".join(spell_number(int(number), "ja") for number in match[0].split("-"))


JAPANESE = Locale(
    code="ja",
    space="",
    respellings={"〇": "零", "毎時間": "毎時", "(?<![一二三四五六七八九])千(?=[^万億兆]*[万億兆])": "一千"},
    abbreviations={"110番": "ひゃくとおばん", "No.": "ナンバー", "Dr.": "ドクター", "Mr.": "ミスター", "Ms.": "ミズ"},
    rules=[
        Rule(
            r"\((?P<weekday>[月火水木金土日])(?P<holiday>・祝)?\)",
            lambda match: f"{match['weekday']}曜日" + ("祝日" if match["holiday"] else ""),
            when="(?<=[0-9日] ?)",
        ),
        # The block and building numbers of a street address.
        Rule(
            rf"[1-9][0-9]?(?:-[1-9][0-9]{{0,2}}){{1,2}}{END}(?!-)",
            _spell_block_number,
            when=r"(?<=丁目|[区市町村][\p{Han}\p{Katakana}のヶが]{0,6})",
        ),
    ],
    decimal_marks=".",
    group_marks=",",
    point="点",
    fractions=Fractions(
        lambda numerator, denominator: f"{spell_number(denominator, 'ja')}分の{spell_number(numerator, 'ja')}", "{}と{}"
    ),
    roman_numerals=[Inflection("numbering", "第|(?i:chapter|part) "), Inflection("numbering", after="[世期型章]")],
    minus="マイナス",
    plus="プラス",
    to="から",
    per="毎",
    operators=parse_operators("たす, ひく, かける, わる, イコール"),
    question="計算[:：]",
    address_symbols=parse_address_symbols("ドット, アット, スラッシュ, ハイフン, アンダーバー, コロン"),
    percent="{}パーセント",
    count_style="numbering",
    scales=parse_scales("万", "億", "兆"),
    currencies=parse_currencies(
        {
            "¥": "円",
            "JPY": "円",
            "$": "ドル, セント",
            "€": "ユーロ, セント",
            "£": "ポンド, ペンス",
            "₩": "ウォン",
            "CNY": "元",
        }
    ),
    cents="{}{}",
    units=parse_units(
        "キロメートル, メートル, センチ, ミリ, 平方メートル, 平方キロメートル, 立方メートル, キログラム, グラム, "
        "ミリグラム, リットル, ミリリットル, 度, 時間, 分, 秒, ミリ秒, キロメートル毎時, キロワット時, キロワット, "
        "ワット, ボルト, ヘルツ, ギガバイト, メガバイト"
    ),
    count_noun="[円人名個件台枚本冊回点株票歳年秒分桁錠杯]|番目|世帯|時間|文字|ドル|ユーロ|ポイント|キロ|メートル|カップ",
    quantity_prefix="(?:第|約|およそ|(?:合計|総額|残高|金額|人口)[はが:：]?) ?",
    digit_names=["ゼロ", "イチ", "ニー", "サン", "ヨン", "ゴー", "ロク", "ナナ", "ハチ", "キュウ"],
    code_prefix="(?:番号|コード|内線|下[4四]桁|〒)[はが:： ]{0,2}",
    dial_prefix="(?:ダイヤル|ホットライン|救急|消防|警察|#)[は:： ]{0,2}",
    dial_suffix=(
        "(?<=(?<![0-9])1(?:1[0-9]|04|7[17]|8[89]) ?)(?:番(?!目|地|の方)|[にへ]お?(?:電話|通報|連絡|かけ)|をダイヤル)"
    ),
    hour=parse_noun("時"),
    time="{hours}{minute}分",
    meridiems={"a": "午前{}", "p": "午後{}"},
    months=HAN_MONTHS,
    date="{year}年{month}{day}日",
    month_and_day="{month}{day}日",
    year_and_month="{year}年{month}",
    is_month_first=True,
    date_prefix="(?:日付|期限|予定日|本日|明日)[は:： ]{0,2}",
    date_particle=r" ?(?:\([月火水木金土日]|[月火水木金土日]曜|まで(?!減)|から|に(?![減縮な]))",
)
