"""The German locale."""

from offhook.text.international.locale import FEMININE, MASCULINE, NEUTER, Fractions, Inflection, Locale
from offhook.text.international.locales.common import (
    LETTER_END,
    REGNAL_NUMBER,
    build_code_prefix,
    parse_address_symbols,
    parse_currencies,
    parse_noun,
    parse_operators,
    parse_scales,
    parse_units,
)
from offhook.text.international.syntax import YEAR
from offhook.text.numerals import spell_number

_MONTHS = "Januar|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember"
_ORDERED_NOUN = (
    rf" (?:(?i:{_MONTHS})|Stock|Etage|Klasse|Platz|Mal|Quartal|Tag|Werktag|Jahrhunderts?|und|bis|des){LETTER_END}"
)
_DATIVE = r"(?i:am|vom|zum|im|dem|den|ab|bis|seit|(?:in|mit|auf) der) "
_QUEENS = "Elisabeth|Elizabeth|Katharina|Maria|Isabella|Margrethe"
_KINGS = (
    "Ludwig|Karl|Friedrich|Wilhelm|Heinrich|Otto|Franz|Joseph|Leopold|Maximilian|Philipp|Georg|Charles|Napoleon|Peter"
    "|Alexander|Nikolaus|Richard|Eduard|Ramses|Paul|Benedikt|Johannes|Pius|Leo|Gregor"
)
_REGNAL_PERIOD = rf"(?:\.(?=,| \p{{Ll}})|{LETTER_END})"
_SCALES = parse_scales("Million/Millionen:f", "Milliarde/Milliarden:f", "Billion/Billionen:f")


def _spell_fraction(numerator: int, denominator: int) -> str:
    ordinal = spell_number(denominator, "de", "ordinal")
    name = (
        "halb"
        if denominator == 2
        else f"{ordinal}l".replace("einhundertstel", "hundertstel")
        .replace("eintausendstel", "tausendstel")
        .capitalize()
    )
    return f"{spell_number(numerator, 'de', MASCULINE)} {name}"


GERMAN = Locale(
    code="de",
    respellings={"(?:eins|eine)(?=einhalb)": "ein"},
    abbreviations={
        "z. B.": "zum Beispiel",
        "d. h.": "das heißt",
        "bzw.": "beziehungsweise",
        "ca.": "circa",
        "inkl.": "inklusive",
        "zzgl.": "zuzüglich",
        "ggf.": "gegebenenfalls",
        "Nr.": "Nummer",
        "Dr.": "Doktor",
        "Prof.": "Professor",
    },
    point="Komma",
    fractions=Fractions(
        _spell_fraction,
        "{} {}",
        halves={MASCULINE: "ein halber", FEMININE: "eine halbe", NEUTER: "ein halbes"},
        mixed_halves={"": "{}einhalb"},
    ),
    inflections=[
        Inflection("ordinal-n", _DATIVE, _ORDERED_NOUN, suffix=r"\.", number="[0-9]{1,2}"),
        Inflection("ordinal", "(?i:der|das|(?<!Sie )die) ", r" \p{L}", suffix=r"\.", number="[0-9]{1,3}"),
        Inflection("ordinal-r", after=_ORDERED_NOUN, suffix=r"\.", number="[0-9]{1,2}"),
        Inflection("numbering-year", rf"(?:{_MONTHS}|Jahre?|[sS]eit) ", number=YEAR),
        Inflection(FEMININE, after=rf" (?:\p{{Lu}}\p{{Ll}}*(?:e|ung|heit|keit|ion)|Person|Nacht|Zahl){LETTER_END}"),
        Inflection(NEUTER, after=rf" (?:Jahr|Kilo|Pfund|Glas|Stück|Dutzend|Prozent){LETTER_END}"),
        Inflection(MASCULINE, after=r" \p{Lu}"),
    ],
    roman_numerals=[
        Inflection("ordinal", f"(?:{_QUEENS}) ", number=REGNAL_NUMBER, suffix=_REGNAL_PERIOD, template="die {}"),
        Inflection("ordinal", f"(?:{_KINGS}) ", number=REGNAL_NUMBER, suffix=_REGNAL_PERIOD, template="der {}"),
        Inflection("ordinal-n", _DATIVE, r" \p{Lu}", suffix=r"\."),
        Inflection("ordinal", "(?i:der|die|das) ", r" \p{Lu}", suffix=r"\."),
        Inflection(
            "numbering", "(?:Kapitel|Teil|Band|Abschnitt|Artikel|Akt|Phase|Stufe|Stadium|Typ|Klasse|Hartz|SGB) "
        ),
    ],
    minus="minus",
    plus="plus",
    to="bis",
    per="pro",
    operators=parse_operators("plus, minus, mal, geteilt durch, gleich"),
    question="(?i:was|wie ?viel) (?:ist|sind|ergibt)",
    address_symbols=parse_address_symbols("Punkt, at, Schrägstrich, Bindestrich, Unterstrich, Doppelpunkt"),
    percent="{} Prozent",
    scales=_SCALES | {"Mio.": _SCALES["Million"], "Mrd.": _SCALES["Milliarde"]},
    currencies=parse_currencies(
        {
            "€": "Euro, Cent",
            "Euro": "Euro, Cent",
            "$": "Dollar, Cent",
            "£": "Pfund, Penny/Pence",
            "CHF": "Franken, Rappen",
            "¥": "Yen",
        }
    ),
    cents="{} und {}",
    units=parse_units(
        "Kilometer, Meter, Zentimeter, Millimeter, Quadratmeter, Quadratkilometer, Kubikmeter, Kilogramm:n, Gramm:n, "
        "Milligramm:n, Liter, Milliliter, Grad Celsius, Stunde/Stunden:f, Minute/Minuten:f, Sekunde/Sekunden:f, "
        "Millisekunde/Millisekunden:f, Kilometer pro Stunde, Kilowattstunde/Kilowattstunden:f, Kilowatt:n, Watt:n, "
        "Volt:n, Hertz:n, Gigabyte:n, Megabyte:n"
    ),
    count_noun=f"(?:Einwohner|Menschen|Personen|Kunden|Punkte|Stück|Dollar|Franken|Tage|Stellen|Ziffern|Zeichen)n?{LETTER_END}",
    quantity_prefix=r"(?i:insgesamt|etwa|rund|circa|ca\.|über|knapp|mehr als) ",
    code_prefix=build_code_prefix(r"\w{0,15}code|\w{0,15}nummer|Nr\.|Postleitzahl|PLZ"),
    dial_prefix=r"(?:Notruf(?:nummer)?:?|(?i:wählen?|ruf(?:en?)?)(?: \p{L}{1,12}){0,3} die) ",
    hour=parse_noun("Uhr"),
    time="{hours} {minute}",
    time_suffix=" Uhr",
    months=_MONTHS.split("|"),
    date="{day} {month} {year}",
    date_prefix="(?i:am|vom|zum|den) ",
    day_styles={_DATIVE: "ordinal-n", "[dD]er ": "ordinal", "": "ordinal-r"},
    year_style="numbering-year",
    range_year_style="numbering-year",
)
