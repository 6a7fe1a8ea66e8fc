"""The Russian locale."""

from offhook.text.international.locale import FEMININE, Fractions, Inflection, Locale
from offhook.text.international.locales.common import (
    LETTER_END,
    build_code_prefix,
    build_ordinal_inflections,
    build_regnal_inflections,
    parse_address_symbols,
    parse_currencies,
    parse_noun,
    parse_operators,
    parse_units,
)
from offhook.text.international.syntax import DAY, YEAR
from offhook.text.numerals import is_quantity, spell_number

_GENITIVE_MONTHS = "января|февраля|марта|апреля|мая|июня|июля|августа|сентября|октября|ноября|декабря"
_FEMININE_NOUN = r" (?:минут|секунд|недел|тысяч|копе|штук|ноч|таблет|сумк|заявк)"
_GENITIVE = "(?i:до|от|с|со|из|около|более|менее|больше|меньше|свыше|после|для|без|течение) "
_YEAR_ABBREVIATION = r" ?г(?:\.(?=,| \p{Ll})|(?=\.))"
_KINGS = "Пётр|Петр|Николай|Александр|Павел|Иван|Людовик|Карл|Генрих|Георг|Наполеон|Бенедикт|Лев"
_RUBLE = "рубль/рубля/рублей, копейка/копейки/копеек:f"
_DOLLAR = "доллар/доллара/долларов, цент/цента/центов"
_MAX_NAMED_DECIMALS = 3


def _get_plural_index(number: int) -> int:
    if number % 100 // 10 == 1 or number % 10 not in (1, 2, 3, 4):
        return 2
    return int(number % 10 != 1)


def _spell_fraction(numerator: int, denominator: int) -> str:
    style = "ordinal-plural-genitive" if _get_plural_index(numerator) else "ordinal-feminine"
    return f"{spell_number(numerator, 'ru', FEMININE)} {spell_number(denominator, 'ru', style)}"


def _spell_decimal(whole: str, decimals: str) -> str | None:
    if len(decimals) > _MAX_NAMED_DECIMALS or not is_quantity(whole):
        return None
    noun = "целых" if _get_plural_index(int(whole)) else "целая"
    return f"{spell_number(int(whole), 'ru', FEMININE)} {noun} {_spell_fraction(int(decimals), 10 ** len(decimals))}"


RUSSIAN = Locale(
    code="ru",
    respellings={"^одна (?=тысяча)": ""},
    abbreviations={"т. е.": "то есть", "т. к.": "так как", "ул.": "улица", "№": "номер "},
    group_marks="",
    point="запятая",
    decimal_speller=_spell_decimal,
    fractions=Fractions(_spell_fraction, "{} и {}"),
    inflections=[
        *build_ordinal_inflections(
            {"-е|-ые": "plural", "-х|-ых": "plural-genitive"}, number="2000|(?:1[89]|20)?[1-9]0"
        ),
        *build_ordinal_inflections({"-й|-ый": "masculine", "-я|-ая": "feminine", "-е|-ое": "neuter"}),
        *build_ordinal_inflections(
            {"-го": "masculine-genitive", "-м": "masculine-locative", "-му": "masculine-dative"}
        ),
        *build_ordinal_inflections({"-ю|-ую": "feminine-accusative", "-ой": "feminine-genitive"}),
        Inflection("ordinal-masculine-genitive", after=f" (?:{_GENITIVE_MONTHS})", number=DAY),
        Inflection("ordinal-masculine-locative", "[вВ] ", number=YEAR, suffix=_YEAR_ABBREVIATION, template="{} году"),
        Inflection("ordinal-masculine-genitive", number=YEAR, suffix=_YEAR_ABBREVIATION, template="{} года"),
        Inflection("ordinal-masculine-genitive", after=" года", number=YEAR),
        Inflection("ordinal-masculine-locative", after=" году", number=YEAR),
        Inflection("ordinal-masculine", after=f" год{LETTER_END}", number=YEAR),
        Inflection("cardinal-feminine-genitive", _GENITIVE, _FEMININE_NOUN),
        Inflection("cardinal-masculine-genitive", _GENITIVE),
        Inflection("cardinal-feminine-accusative", after=rf"{_FEMININE_NOUN}\p{{Ll}}?[ую]{LETTER_END}"),
        Inflection(FEMININE, after=_FEMININE_NOUN),
    ],
    roman_numerals=[
        *build_regnal_inflections("Екатерина|Елизавета|(?i:глава|часть|стадия|фаза)", f"{_KINGS}|(?i:том|раздел)"),
        Inflection("ordinal-masculine-genitive", "(?:Петра|Николая|Александра|Павла|Ивана|Людовика|Карла) "),
        Inflection("ordinal-masculine-genitive", after=" (?:века|квартала)"),
        Inflection("ordinal-masculine-locative", after=" (?:веке|квартале)"),
        Inflection("ordinal-masculine", after=f" (?:век|квартал){LETTER_END}"),
    ],
    minus="минус",
    plus="плюс",
    to="—",
    per="за",
    operators=parse_operators("плюс, минус, умножить на, разделить на, равно"),
    question="(?i:сколько будет)",
    address_symbols=parse_address_symbols("точка, собака, слэш, дефис, нижнее подчёркивание, двоеточие"),
    plural=_get_plural_index,
    genitive_after=_GENITIVE,
    scales=parse_units(
        "тысяча/тысячи/тысяч:f, миллион/миллиона/миллионов, миллиард/миллиарда/миллиардов", "тыс.|тыс млн млрд"
    ),
    currencies=parse_currencies(
        {"₽": _RUBLE, "руб": _RUBLE, "$": _DOLLAR, "долл": _DOLLAR, "€": "евро, цент/цента/центов"}
    ),
    units=parse_units(
        "процент/процента/процентов, километр/километра/километров, метр/метра/метров, "
        "сантиметр/сантиметра/сантиметров, миллиметр/миллиметра/миллиметров, "
        "квадратный метр/квадратных метра/квадратных метров, килограмм/килограмма/килограммов, "
        "миллиграмм/миллиграмма/миллиграммов, литр/литра/литров, миллилитр/миллилитра/миллилитров, "
        "градус/градуса/градусов, час/часа/часов, минута/минуты/минут:f, секунда/секунды/секунд:f, "
        "километр в час/километра в час/километров в час, гигабайт/гигабайта/гигабайт",
        "% км м см мм м² кг мг л мл °C|°С ч мин сек|s км/ч ГБ",
    ),
    count_noun="(?:человек|жител|клиент|балл|штук|рубл|доллар|евро|дн[ея]|цифр|символ)",
    quantity_prefix="(?i:всего|около|более|свыше|почти) ",
    phone_number=r"8 (?:\([0-9]{3}\)|[0-9]{3}) [0-9]{3}[ \-][0-9]{2}[ \-][0-9]{2}",
    code_prefix=build_code_prefix("код|номер|телефон"),
    hour=parse_noun("час/часа/часов"),
    time="{hour} {padded_minute}",
    months=_GENITIVE_MONTHS.split("|"),
    nominative_months="январь|февраль|март|апрель|май|июнь|июль|август|сентябрь|октябрь|ноябрь|декабрь".split("|"),  # noqa: SIM905
    date="{day} {month} {year} года",
    date_suffix=f" года|{_YEAR_ABBREVIATION}",
    year_and_month="{month} {year} года",
    day_styles={"": "ordinal-masculine-genitive"},
    year_style="ordinal-masculine-genitive",
)
