"""The French locale."""

from offhook.text.international.locale import FEMININE, MASCULINE, Fractions, Inflection, Locale
from offhook.text.international.locales.common import (
    LETTER_END,
    MULTI_LETTER_ROMAN,
    REGNAL_NUMBER,
    build_code_prefix,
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

_MONTHS = "janvier|février|mars|avril|mai|juin|juillet|août|septembre|octobre|novembre|décembre"
_DENOMINATORS = {2: "demi", 3: "tiers", 4: "quart"}
_PARTS = "chapitre|tome|titre|livre|acte|partie|article|phase|stade|type"
_QUEENS = "[ÉE]li[sz]abeth|Catherine|Marie|Isabelle"
_KINGS = (
    "Louis|Charles|Henri|François|Napoléon|Philippe|Albert|Léopold|Georges?|Jean|Paul|Benoît|Pie|Léon|Ramsès|Mohammed"
)


def _spell_fraction(numerator: int, denominator: int) -> str:
    name = _DENOMINATORS.get(denominator) or spell_number(denominator, "fr", "ordinal-masculine")
    return f"{spell_number(numerator, 'fr')} {name}{'s' * (numerator > 1 and denominator != 3)}"


FRENCH = Locale(
    code="fr",
    respellings={" de (?=euro|heure)": " d'"},
    abbreviations={
        "M.": "Monsieur",
        "Mme": "Madame",
        "Mmes": "Mesdames",
        "Mlle": "Mademoiselle",
        "Dr": "Docteur",
        "n°": "numéro ",
    },
    point="virgule",
    max_grouped_decimals=3,
    fractions=Fractions(
        _spell_fraction,
        "{} et {}",
        halves={MASCULINE: "un demi", FEMININE: "une demi"},
        mixed_halves={"": "{} et demi", FEMININE: "{} et demie"},
        of="de",
    ),
    inflections=[
        *build_ordinal_inflections({"er|e|ème|ᵉʳ|ᵉ": "masculine", "re|ère|ʳᵉ": "feminine"}),
        Inflection(
            FEMININE,
            after=r" (?:heure|minute|seconde|semaine|année|journée|nuit|personne|fois|place|tasse|cuillère"
            r"|\p{Ll}+tion)",
        ),
    ],
    roman_numerals=[
        *build_ordinal_inflections({"re|ère": "feminine", "er": "masculine"}, number="I"),
        *build_ordinal_inflections({"e|ème|ᵉ": "masculine"}, number=f"{MULTI_LETTER_ROMAN}|[VX]"),
        *build_regnal_inflections(_QUEENS, _KINGS, number="I"),
        Inflection("numbering", f"(?i:{_PARTS}) "),
        Inflection("numbering", f"(?:{_QUEENS}|{_KINGS}) ", number=REGNAL_NUMBER),
    ],
    minus="moins",
    plus="plus",
    to="à",
    per="par",
    operators=parse_operators("plus, moins, fois, divisé par, égale"),
    question="(?i:combien (?:font|fait))",
    address_symbols=parse_address_symbols("point, arobase, slash, tiret, tiret bas, deux-points"),
    percent="{} pour cent",
    plural=lambda number: int(number > 1),
    scales=parse_scales("million/millions", "milliard/milliards"),
    of_millions="de",
    currencies=parse_currencies(
        {
            "€": "euro/euros, centime/centimes",
            "$": "dollar/dollars, cent/cents",
            "£": "livre/livres:f, penny/pence",
            "CHF": "franc/francs, centime/centimes",
            "¥": "yen/yens",
        }
    ),
    cents="{} et {}",
    units=parse_units(
        "kilomètre/kilomètres, mètre/mètres, centimètre/centimètres, millimètre/millimètres, "
        "mètre carré/mètres carrés, kilomètre carré/kilomètres carrés, mètre cube/mètres cubes, kilo/kilos, "
        "gramme/grammes, milligramme/milligrammes, litre/litres, millilitre/millilitres, "
        "degré Celsius/degrés Celsius, heure/heures:f, minute/minutes:f, seconde/secondes:f, "
        "milliseconde/millisecondes:f, kilomètre-heure/kilomètres-heure, kilowattheure/kilowattheures, "
        "kilowatt/kilowatts, watt/watts, volt/volts, hertz, gigaoctet/gigaoctets, mégaoctet/mégaoctets"
    ),
    count_noun=f"(?:habitants|personnes|clients|points|unités|euros|dollars|jours|chiffres|caractères){LETTER_END}",
    quantity_prefix="(?i:environ|(?:total|plus|près|moins) de) ",
    phone_numbers_in_pairs=True,
    code_prefix=build_code_prefix("code|numéro|référence"),
    hour=parse_noun("heure/heures:f"),
    time="{hours} {minute}",
    months=_MONTHS.split("|"),
    date="{day} {month} {year}",
    date_prefix="(?i:le|du|au|lundi|mardi|mercredi|jeudi|vendredi|samedi|dimanche) ",
    first_day="premier",
)
