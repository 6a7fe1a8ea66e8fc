"""The Italian locale."""

from offhook.text.international.locale import FEMININE, MASCULINE, Fractions, Inflection, Locale
from offhook.text.international.locales.common import (
    LETTER_END,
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

_MONTHS = "gennaio|febbraio|marzo|aprile|maggio|giugno|luglio|agosto|settembre|ottobre|novembre|dicembre"
_KINGS = (
    "Luigi|Carlo|Enrico|Federico|Filippo|Ferdinando|Umberto|Emanuele|Napoleone|Giorgio|Giovanni|Paolo|Benedetto|Pio"
    "|Leone|Gregorio|Sisto"
)


def _spell_fraction(numerator: int, denominator: int) -> str:
    style = "ordinal-masculine-plural" if numerator > 1 else "ordinal-masculine"
    name = "mezzo" if denominator == 2 else spell_number(denominator, "it", style)
    return f"{spell_number(numerator, 'it', MASCULINE)} {name}"


ITALIAN = Locale(
    code="it",
    respellings={"^un(?= e )": "uno"},
    abbreviations={
        "Sig.ra": "signora",
        "Sig.na": "signorina",
        "Sig.": "signor",
        "Dott.ssa": "dottoressa",
        "Dott.": "dottor",
        "Avv.": "avvocato",
    },
    point="virgola",
    max_grouped_decimals=2,
    fractions=Fractions(
        _spell_fraction,
        "{} e {}",
        halves={MASCULINE: "mezzo", FEMININE: "mezza"},
        mixed_halves={"": "{} e mezzo", FEMININE: "{} e mezza"},
        of="di",
    ),
    inflections=[
        *build_ordinal_inflections({r"º|°(?= \p{Ll})": "masculine", "ª": "feminine"}),
        *build_gender_inflections(
            r"\p{Ll}+(?:a|ione)|notte", "per|e|o|a|al|di|dei|del|della|delle|da|in|è|se|con", number="1"
        ),
    ],
    roman_numerals=[
        *build_regnal_inflections("Elisabetta|Caterina|Isabella|Maria", f"{_KINGS}|(?i:secolo)"),
        Inflection("ordinal-masculine", after=" secolo"),
        Inflection("numbering", "(?i:capitolo|volume|titolo|libro|atto|parte|articolo|fase|stadio|tipo) "),
    ],
    minus="meno",
    plus="più",
    to="a",
    per="per",
    operators=parse_operators("più, meno, per, diviso, uguale"),
    question="(?i:quanto fa)",
    address_symbols=parse_address_symbols("punto, chiocciola, slash, trattino, trattino basso, due punti"),
    percent="{} per cento",
    scales=parse_scales("milione/milioni", "miliardo/miliardi"),
    of_millions="di",
    currencies=parse_currencies(
        {
            "€": "euro, centesimo/centesimi",
            "$": "dollaro/dollari, centesimo/centesimi",
            "£": "sterlina/sterline:f, penny/pence",
            "CHF": "franco/franchi, centesimo/centesimi",
            "¥": "yen",
        }
    ),
    cents="{} e {}",
    units=parse_units(
        "chilometro/chilometri, metro/metri, centimetro/centimetri, millimetro/millimetri, "
        "metro quadrato/metri quadrati, chilometro quadrato/chilometri quadrati, metro cubo/metri cubi, chilo/chili, "
        "grammo/grammi, milligrammo/milligrammi, litro/litri, millilitro/millilitri, grado Celsius/gradi Celsius, "
        "ora/ore:f, minuto/minuti, secondo/secondi, millisecondo/millisecondi, chilometro orario/chilometri orari, "
        "chilowattora, chilowatt, watt, volt, hertz, gigabyte, megabyte"
    ),
    count_noun=f"(?:abitanti|persone|clienti|punti|unità|euro|dollari|giorni|cifre|caratteri){LETTER_END}",
    quantity_prefix="(?i:circa|oltre|quasi|(?:totale|più|meno) di) ",
    phone_number="3[0-9]{2} [0-9]{6,7}|800 [0-9]{3} (?!000)[0-9]{3}",
    code_prefix=build_code_prefix("codice|numero|telefono"),
    hour=parse_noun("ora/ore:f"),
    on_the_hour="{hour}",
    time="{hour} e {minute}",
    months=_MONTHS.split("|"),
    date="{day} {month} {year}",
    date_prefix="(?i:il|dal|al|del|lunedì|martedì|mercoledì|giovedì|venerdì|sabato|domenica) ",
    first_day="primo",
)
