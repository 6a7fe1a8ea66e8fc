"""The Chinese locale."""

from offhook.text.international.locale import DIGIT_BY_DIGIT, Fractions, Inflection, Locale
from offhook.text.international.locales.common import (
    HAN_MONTHS,
    parse_address_symbols,
    parse_currencies,
    parse_noun,
    parse_operators,
    parse_scales,
    parse_units,
)
from offhook.text.international.syntax import YEAR
from offhook.text.numerals import spell_number

_MEASURE_WORD = (
    "[个位件张天次人名份台瓶盒片粒颗周岁元块条只本辆套箱包袋杯碗间家种双斤吨米克升倍笔项场部支把趟晚遍户股票层步字页题]"
    "|小时|分钟|公里|公斤|毫[克升米]|厘米|平方|[美欧日港韩]元|星期"
)
_HOTLINE = "12(?:3[0-9][1-9]|110|12[0-9])|100(?:86|10)|95[0-9]{2}[1-9]"
_SERVICE = "电话|热线|专线|客服|急救|报警|火警|匪警|救护车|号码"

CHINESE = Locale(
    code="zh",
    space="",
    # CLDR omits the zero of a ten-thousands group below one thousand, without which 一亿十万 is ambiguous.
    respellings={"〇": "零", "^一(?=[百千]分之)": "", "亿(?=[一二两三四五六七八九十][^千万]*万)": "亿零"},
    decimal_marks=".",
    group_marks=",",
    point="点",
    fractions=Fractions(
        lambda numerator, denominator: f"{spell_number(denominator, 'zh')}分之{spell_number(numerator, 'zh')}", "{}又{}"
    ),
    inflections=[
        Inflection(DIGIT_BY_DIGIT, after=" ?年", number=YEAR),
        Inflection("numbering", "第 ?"),
        Inflection("cardinal-alternate2", after=f" ?(?!层|年级|分之)(?:{_MEASURE_WORD}|[点年分万千百亿])", number="2"),
    ],
    roman_numerals=[Inflection("numbering", "第"), Inflection("numbering", after="[世期型级类章]")],
    minus="负",
    plus="加",
    to="到",
    per="每",
    operators=parse_operators("加, 减, 乘, 除以, 等于"),
    question="计算|算一下",
    address_symbols=parse_address_symbols("点, at, 斜杠, 横杠, 下划线, 冒号"),
    percent="百分之{}",
    count_style="cardinal-alternate2",
    scales=parse_scales("万", "亿", "万亿"),
    currencies=parse_currencies(
        {
            "¥": "元",
            "CNY": "元",
            "RMB": "元",
            "$": "美元",
            "€": "欧元",
            "£": "英镑",
            "₩": "韩元",
            "JPY": "日元",
            "HK$": "港元",
        }
    ),
    units=parse_units(
        "公里, 米, 厘米, 毫米, 平方米, 平方公里, 立方米, 公斤, 克, 毫克, 升, 毫升, 摄氏度, "
        "小时, 分钟, 秒, 毫秒, 公里每小时, 千瓦时, 千瓦, 瓦, 伏, 赫兹, GB, MB"
    ),
    count_noun=f"[多余]?(?:{_MEASURE_WORD}|积分|[年分秒折])",
    quantity_prefix="(?:第|共计?|[总合]计|约|达到?|超过|(?:金额|余额|总额|总价|价格|人口|数量|人数)[是为有:：]?) ?",
    digit_names="零幺二三四五六七八九",
    phone_number=f"{_HOTLINE}|1[3-9][0-9] [0-9]{{4}} [0-9]{{4}}",
    code_prefix="(?:[码号]|[后末]四位|邮编|分机)[是为:： ]{0,2}",
    dial_prefix=f"(?:[拨打叫]|拨通|致电|呼叫|{_SERVICE})[是为:： ]{{0,2}}|[码号][是为:：] ?|房间?号|尾号",
    dial_suffix=rf"(?<=(?<![0-9])(?:1[0-9]{{2}}|[19][0-9]{{4}}) ?)是?(?:{_SERVICE}|[市政便][民务]|指挥|接警|求助)",
    hour=parse_noun("点"),
    time="{hours}{padded_minute}分",
    meridiems={"a": "上午{}", "p": "下午{}"},
    months=HAN_MONTHS,
    date="{year}年{month}{day}日",
    month_and_day="{month}{day}日",
    year_and_month="{year}年{month}",
    is_month_first=True,
    date_prefix="日期[是为:：]? ?|截至|截止到?",
    date_particle=" ?(?:[日号前起]|[(（]?(?:周|星期)[一二三四五六日天]|[上下]午)",
    year_style=DIGIT_BY_DIGIT,
    range_year_style=DIGIT_BY_DIGIT,
)
