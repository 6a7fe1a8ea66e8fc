"""The Spanish locale."""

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
from offhook.text.international.syntax import DAY
from offhook.text.numerals import spell_number

_MONTHS = "enero|febrero|marzo|abril|mayo|junio|julio|agosto|septiembre|octubre|noviembre|diciembre"
_DENOMINATORS = {2: "medio", 3: "tercio"}
_QUEENS = "Isabel|Juana|Catalina|María"
_KINGS = "Felipe|Carlos|Fernando|Alfonso|Luis|Enrique|Juan|Pedro|Jaime|Jorge|Napoleón|Ramsés|Pablo|Benedicto|Pío|León"


def _spell_fraction(numerator: int, denominator: int) -> str:
    if denominator > 100 and denominator % 100:
        return f"{spell_number(numerator, 'es')} sobre {spell_number(denominator, 'es')}"
    if denominator <= 10 or denominator >= 100:
        name = _DENOMINATORS.get(denominator) or spell_number(denominator, "es", "ordinal-masculine")
    else:
        cardinal = spell_number(denominator, "es").replace(" y ", "i").translate(str.maketrans("éó", "eo", " "))
        name = f"{cardinal.removesuffix('a')}avo"
    return f"{spell_number(numerator, 'es', MASCULINE)} {name}{'s' * (numerator > 1)}"


SPANISH = Locale(
    code="es",
    respellings={"^un(?= y )": "uno"},
    abbreviations={
        "Sr.": "señor",
        "Sra.": "señora",
        "Srta.": "señorita",
        "Dr.": "doctor",
        "Dra.": "doctora",
        "Ud.": "usted",
        "Avda.": "avenida",
        "EE. UU.": "Estados Unidos",
        "p. ej.": "por ejemplo",
    },
    decimal_marks=",.",  # Spain writes 1.234,56 and Mexico 1,234.56.
    group_marks=".,",
    ambiguous="[1-9][0-9]{0,2},[0-9]{3}",
    point="coma",
    max_grouped_decimals=2,
    fractions=Fractions(
        _spell_fraction,
        "{} y {}",
        halves={MASCULINE: "medio", FEMININE: "media"},
        mixed_halves={"": "{} y medio", FEMININE: "{} y media"},
        of="de",
    ),
    inflections=[
        *build_ordinal_inflections(
            {r"\.?º|°(?= \p{Ll}{4})": "masculine", r"\.?ª": "feminine", r"\.?(?:er|ᵉʳ)": "masculine-adjective"}
        ),
        Inflection("numbering", after=f" (?:{_MONTHS}){LETTER_END}", number=DAY),
        Inflection(FEMININE, "[lL]as? ", number="1|21"),
        *build_gender_inflections(
            r"(?!día|problema|programa)\p{Ll}+(?:as?|ión|iones|dad|dades)|noches?|vez|veces",
            "para|y|o|a|al|de|del|en|es|son|si|por|con|que|hasta|ahora|está|más|menos",
        ),
    ],
    roman_numerals=[
        *build_regnal_inflections(_QUEENS, _KINGS, number=ROMAN_UP_TO_TEN),
        Inflection(
            "numbering",
            "(?i:siglos?|capítulo|tomo|título|libro|acto|parte|artículo|fase|etapa|tipo|nivel) (?:[IVX]{1,5} y )?",
        ),
        Inflection("numbering", f"(?:{_QUEENS}|{_KINGS}) ", number=REGNAL_NUMBER),
    ],
    minus="menos",
    plus="más",
    to="a",
    per="por",
    operators=parse_operators("más, menos, por, entre, es igual a"),
    question="(?i:cuánto (?:es|son))",
    address_symbols=parse_address_symbols("punto, arroba, barra, guion, guion bajo, dos puntos"),
    percent="{} por ciento",
    scales=parse_scales("mil", "millón/millones", "billón/billones"),
    of_millions="de",
    currencies=parse_currencies(
        {
            "$": "$, centavo/centavos",  # It means pesos as often as dollars.
            "pesos": "peso/pesos, centavo/centavos",
            "dólares": "dólar/dólares, centavo/centavos",
            "€": "euro/euros, céntimo/céntimos",
            "US$": "dólar/dólares, centavo/centavos",
            "£": "libra/libras:f, penique/peniques",
            "¥": "yen/yenes",
            "S/": "sol/soles, céntimo/céntimos",
            **dict.fromkeys(("MXN", "ARS", "CLP", "COP"), "peso/pesos, centavo/centavos"),
        }
    ),
    cents="{} con {}",
    units=parse_units(
        "kilómetro/kilómetros, metro/metros, centímetro/centímetros, milímetro/milímetros, "
        "metro cuadrado/metros cuadrados, kilómetro cuadrado/kilómetros cuadrados, metro cúbico/metros cúbicos, "
        "kilo/kilos, gramo/gramos, miligramo/miligramos, litro/litros, mililitro/mililitros, "
        "grado Celsius/grados Celsius, hora/horas:f, minuto/minutos, segundo/segundos, milisegundo/milisegundos, "
        "kilómetro por hora/kilómetros por hora, kilovatio hora/kilovatios hora, kilovatio/kilovatios, vatio/vatios, "
        "voltio/voltios, hercio/hercios, gigabyte/gigabytes, megabyte/megabytes"
    ),
    count_noun=f"(?:habitantes|personas|clientes|puntos|unidades|euros|días|dígitos|cifras|caracteres){LETTER_END}",
    quantity_prefix="(?i:unos|unas|casi|(?:total|más|cerca|menos) de) ",
    phone_number="[6-9][0-9]{2}(?: [0-9]{3} (?!000)[0-9]{3}|(?: [0-9]{2}){3})|[1-9][0-9] [0-9]{4} [0-9]{4}",
    code_prefix=build_code_prefix(r"código|número(?! de \p{L}+s )|teléfono|referencia|clave"),
    hour=parse_noun("hora/horas:f"),
    on_the_hour="{hour}",
    time="{hour} y {minute}",
    time_suffix=" h(?:oras)?",
    meridiems={"a": "{} A M", "p": "{} P M"},
    months=_MONTHS.split("|"),
    date="{day} de {month} de {year}",
    month_and_day="{day} de {month}",
    year_and_month="{month} de {year}",
    date_prefix="(?i:el|del|al|día|lunes|martes|miércoles|jueves|viernes|sábado|domingo) ",
)
