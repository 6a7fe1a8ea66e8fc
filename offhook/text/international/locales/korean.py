"""The Korean locale."""

from offhook.text.international.locale import Fractions, Inflection, Locale, Noun
from offhook.text.international.locales.common import (
    parse_address_symbols,
    parse_currencies,
    parse_noun,
    parse_operators,
    parse_scales,
    parse_units,
)
from offhook.text.numerals import spell_number
from offhook.text.patterns import Match
from offhook.text.rewriter import Rule

_NATIVE = "cardinal-native-attributive"
_NATIVE_COUNTER = (
    "시간|개(?![월국년])|명|살|마리|잔|병(?![원동])|장(?![애소])|권|달(?!러)|가지|사람|곳|군데|벌|켤레|그릇|송이|알|통(?![신화])|건(?![강물])|자리|조각|봉지|상자"
    "|줄|채|척|끼|방울|캔|컵|스푼|숟가락|자루|칸|배(?!송)|번(?=씩| ?(?:더|이상|반복|정도|시도|틀[리렸]))"
)
_SERVICE = "전화|신고|연락|문의|구급|구조|상황실|콜센터"


def _spell_fraction(numerator: int, denominator: int) -> str:
    return f"{spell_number(denominator, 'ko')}분의 {spell_number(numerator, 'ko')}"


def _spell_counted_range(match: Match) -> str:
    """Repeat the counter, because a native numeral cannot stand without one."""
    first, second = (spell_number(int(number), "ko", _NATIVE) for number in match.captures("number"))
    return f"{first} {match['counter']}에서 {second} "


KOREAN = Locale(
    code="ko",
    # CLDR's 공 is the zero of phone numbers. 과 becomes 와 after a vowel.
    respellings={"공": "영", "(?<=[이사오구])과 ": "와 "},
    abbreviations={"6월": "유월", "10월": "시월"},
    rules=[
        Rule(r"\((?P<weekday>[월화수목금토일])\)", lambda match: f" {match['weekday']}요일", when="(?<=[0-9일] ?)"),
        Rule(
            rf"(?P<number>[1-9][0-9]?)[~\-](?P<number>[1-9][0-9]?) ?(?=(?P<counter>{_NATIVE_COUNTER}))",
            _spell_counted_range,
        ),
    ],
    decimal_marks=".",
    group_marks=",",
    point="점",
    fractions=Fractions(_spell_fraction, "{}과 {}"),
    inflections=[
        Inflection("numbering", "(?<![가-힣])제 ?"),
        Inflection("ordinal-native-count", suffix=" ?번째", number="[1-9][0-9]{0,2}"),
        Inflection("ordinal-native", suffix="째", number="[1-9][0-9]?"),
        Inflection(_NATIVE, after=" ?시(?!간)", number="1[0-2]|[1-9]"),
        Inflection(_NATIVE, after=f" ?(?:{_NATIVE_COUNTER})", number="[1-9][0-9]?"),
        Inflection(_NATIVE, after=" ?대(?! ?[0-9])", number="[1-9]"),  # 20대 is an age group, and 3대 2 a score.
        Inflection(_NATIVE, "(?:하루|[주달년]에?|하루에|매일) ", " ?번", number="[1-9][0-9]?"),
    ],
    roman_numerals=[Inflection("numbering", "제 ?"), Inflection("numbering", after="[세기형장]")],
    minus="마이너스",
    plus="플러스",
    to="에서",
    per="퍼",
    operators=parse_operators("더하기, 빼기, 곱하기, 나누기, 이퀄"),
    question="계산[:：]",
    address_symbols=parse_address_symbols("닷, 골뱅이, 슬래시, 하이픈, 언더바, 콜론"),
    percent="{} 퍼센트",
    count_style="cardinal-sinokorean",
    scales=parse_scales("만", "억", "조"),
    currencies=parse_currencies(
        {
            "₩": "원",
            "$": "달러",
            "€": "유로",
            "£": "파운드",
            "¥": "엔",
            "JPY": "엔",
            "CNY": "위안",
            "HK$": "홍콩 달러",
            "CHF": "스위스 프랑",
        }
    ),
    units=parse_units(
        "킬로미터, 미터, 센티미터, 밀리미터, 제곱미터, 제곱킬로미터, 세제곱미터, 킬로그램, 그램, 밀리그램, 리터, "
        "밀리리터, 도, 시간, 분, 초, 밀리초, 킬로미터 퍼 시간, 킬로와트시, 킬로와트, 와트, 볼트, 헤르츠, 기가바이트, "
        "메가바이트"
    )
    | {"h": Noun(["시간"], _NATIVE)},
    count_noun=f"{_NATIVE_COUNTER}|[원점회주표대년분초정엔]|번째|개월|가구|달러|유로|포인트",
    quantity_prefix="(?:(?<![가-힣])[제총약]|(?:합계|총액|잔액|금액|인구)[은는이가:]?) ?",
    digit_names="공일이삼사오육칠팔구",
    code_prefix="(?:번호|코드|내선|[끝뒷] ?자리|네 ?자리)[은는이가: ]{0,2}",
    dial_prefix="(?:전화|신고|긴급|응급|화재(?: ?시)?|경찰|소방서?|국번 ?없이|콜센터|번호)[은는이가: ]{0,2}",
    dial_suffix=(
        "(?<=(?<![0-9])1[0-9]{2,3} ?)(?:(?:이?나| 또는|,) 1[0-9]{2,3})?"
        f"(?:번? ?(?:에|으?로)? ?(?:바로 |즉시 )?(?:{_SERVICE})|(?<=11[29])번(?!째|지)|[을를] (?:부르|불러|누르|눌러))"
    ),
    hour=Noun(["시"], _NATIVE),
    afternoon_hour=parse_noun("시"),
    time="{hours} {minute} 분",
    meridiems={"a": "오전 {}", "p": "오후 {}"},
    months=["일월", "이월", "삼월", "사월", "오월", "유월", "칠월", "팔월", "구월", "시월", "십일월", "십이월"],
    date="{year} 년 {month} {day} 일",
    month_and_day="{month} {day} 일",
    year_and_month="{year} 년 {month}",
    is_month_first=True,
    date_prefix="(?:날짜|기한|예정일|오늘|내일)[은는: ]{0,2}",
    date_particle=r" ?(?:\([월화수목금토일]|[월화수목금토일]요일|까지|부터|에(?! (?:해당|불과|달)))",
)
