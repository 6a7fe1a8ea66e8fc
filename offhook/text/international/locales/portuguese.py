"""The Portuguese locale."""

from offhook.text.international.locale import FEMININE, MASCULINE, Fractions, Inflection, Locale
from offhook.text.international.locales.common import (
    LETTER_END,
    REGNAL_NUMBER,
    ROMAN_UP_TO_TEN,
    build_code_prefix,
    build_gender_inflections,
    build_ordinal_inflections,
    build_regnal_inflections,
    parse_address_symbols,
    parse_currencies,
    parse_noun,
    parse_operators,
    parse_scales,
    parse_units,
)
from offhook.text.numerals import spell_number

_MONTHS = "janeiro|fevereiro|março|abril|maio|junho|julho|agosto|setembro|outubro|novembro|dezembro"
_DENOMINATORS = {2: "meio", 3: "terço"}
_PARTS = "séculos?|capítulo|volume|título|livro|ato|parte|artigo|inciso|fase|tipo|nível"
_QUEENS = "Maria|Isabel|Elizabeth|Catarina"
_KINGS = "Pedro|João|Manuel|Afonso|Luís|Carlos|Henrique|Filipe|Jorge|Napoleão|Paulo|Bento|Pio|Leão"


def _spell_fraction(numerator: int, denominator: int) -> str:
    if denominator > 10 and denominator not in (100, 1000):
        return f"{spell_number(numerator, 'pt')} {spell_number(denominator, 'pt')} avos"
    name = _DENOMINATORS.get(denominator) or spell_number(denominator, "pt", "ordinal-masculine")
    return f"{spell_number(numerator, 'pt')} {name}{'s' * (numerator > 1)}"


PORTUGUESE = Locale(
    code="pt",
    abbreviations={
        "Sr.": "senhor",
        "Sra.": "senhora",
        "Dr.": "doutor",
        "Dra.": "doutora",
        "Av.": "avenida",
        "nº": "número ",
    },
    point="vírgula",
    fractions=Fractions(
        _spell_fraction,
        "{} e {}",
        halves={MASCULINE: "meio", FEMININE: "meia"},
        mixed_halves={"": "{} e meio", FEMININE: "{} e meia"},
        of="de",
    ),
    inflections=[
        *build_ordinal_inflections({r"\.?º": "masculine", r"\.?ª": "feminine"}),
        *build_gender_inflections(
            r"(?!dia|problema|programa)\p{Ll}+(?:as?|ção|ções|dades?|gem|gens)|noites?|vez|vezes|colher(?:es)?",
            "para|e|é|ou|a|de|das?|dos?|em|na|se|por|com|agora",
        ),
    ],
    roman_numerals=[
        *build_regnal_inflections(_QUEENS, _KINGS, number=ROMAN_UP_TO_TEN),
        Inflection(
            "numbering",
            f"(?i:{_PARTS}) ",
        ),
        Inflection("numbering", f"(?:{_QUEENS}|{_KINGS}) ", number=REGNAL_NUMBER),
    ],
    minus="menos",
    plus="mais",
    to="a",
    per="por",
    operators=parse_operators("mais, menos, vezes, dividido por, é igual a"),
    question="(?i:quanto (?:é|são))",
    address_symbols=parse_address_symbols("ponto, arroba, barra, hífen, underline, dois pontos"),
    percent="{} por cento",
    scales=parse_scales("mil", "milhão/milhões", "bilhão/bilhões", "trilhão/trilhões"),
    of_millions="de",
    currencies=parse_currencies(
        {
            "$": "dólar/dólares, centavo/centavos",
            "R$": "real/reais, centavo/centavos",
            "€": "euro/euros, cêntimo/cêntimos",
            "£": "libra/libras:f, pêni/pence",
            "¥": "iene/ienes",
        }
    ),
    cents="{} e {}",
    units=parse_units(
        "quilômetro/quilômetros, metro/metros, centímetro/centímetros, milímetro/milímetros, "
        "metro quadrado/metros quadrados, quilômetro quadrado/quilômetros quadrados, metro cúbico/metros cúbicos, "
        "quilo/quilos, grama/gramas, miligrama/miligramas, litro/litros, mililitro/mililitros, "
        "grau Celsius/graus Celsius, hora/horas:f, minuto/minutos, segundo/segundos, milissegundo/milissegundos, "
        "quilômetro por hora/quilômetros por hora, quilowatt-hora/quilowatts-hora, quilowatt/quilowatts, watt/watts, "
        "volt/volts, hertz, gigabyte/gigabytes, megabyte/megabytes"
    ),
    count_noun=f"(?:habitantes|pessoas|clientes|pontos|unidades|reais|euros|dólares|dias|dígitos|caracteres){LETTER_END}",
    quantity_prefix="(?i:quase|(?:total|mais|cerca|menos) de) ",
    phone_number="[29][0-9]{2} [0-9]{3} (?!000)[0-9]{3}",
    code_prefix=build_code_prefix(r"código|número(?! de \p{L}+s )|telefone|protocolo|senha"),
    hour=parse_noun("hora/horas:f"),
    time="{hour} e {minute}",
    time_suffix=" ?h(?:oras)?",
    months=_MONTHS.split("|"),
    date="{day} de {month} de {year}",
    month_and_day="{day} de {month}",
    year_and_month="{month} de {year}",
    date_prefix="(?i:dia|até|desde|feira,?|sábado|domingo) ",
    first_day="primeiro",
)
