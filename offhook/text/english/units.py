"""The names of currencies and units."""

from typing import NamedTuple


class Noun(NamedTuple):
    singular: str
    plural: str


class Currency(NamedTuple):
    major: Noun
    minor: Noun | None


def _parse_noun(name: str) -> Noun:
    """Parse `name`, which is "mile" for a regular plural or "foot/feet" for an irregular one."""
    singular, _, plural = name.partition("/")
    return Noun(singular, plural or f"{singular}s")


def _create_currency(major: str, minor: str | None = "cent") -> Currency:
    return Currency(_parse_noun(major), _parse_noun(minor) if minor else None)


CODES = {
    "USD": _create_currency("US dollar"),
    "CAD": _create_currency("Canadian dollar"),
    "AUD": _create_currency("Australian dollar"),
    "NZD": _create_currency("New Zealand dollar"),
    "HKD": _create_currency("Hong Kong dollar"),
    "SGD": _create_currency("Singapore dollar"),
    "EUR": _create_currency("euro"),
    "GBP": _create_currency("pound", "penny/pence"),
    "CHF": _create_currency("Swiss franc", None),
    "MXN": _create_currency("Mexican peso", "centavo"),
    "BRL": _create_currency("real/reais", "centavo"),
    "INR": _create_currency("rupee", "paisa/paise"),
    "JPY": _create_currency("yen/yen", None),
    "CNY": _create_currency("yuan/yuan", None),
    "KRW": _create_currency("won/won", None),
}
_SIGN_CODES = {"US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD", "HK$": "HKD"}
_SIGN_CODES |= {"S$": "SGD", "MX$": "MXN", "R$": "BRL", "€": "EUR", "£": "GBP", "₹": "INR", "¥": "JPY", "₩": "KRW"}
SIGNS = {"$": _create_currency("dollar")} | {sign: CODES[code] for sign, code in _SIGN_CODES.items()}
SCALES = {"k": "thousand", "K": "thousand", "m": "million", "M": "million", "MM": "million"}
SCALES |= {"B": "billion", "bn": "billion"}

_UNIT_SPELLINGS = {
    "percent/percent": "%",
    "cent": "¢",
    "degree": "° º",
    "degree Celsius/degrees Celsius": "°C ºC ℃",
    "degree Fahrenheit/degrees Fahrenheit": "°F ºF ℉",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "kilometer": "km",
    "inch/inches": "″",
    "foot/feet": "ft",
    "yard": "yd yds",
    "mile": "mi",
    "square foot/square feet": "sqft ft²",
    "square meter": "sqm m² m2",
    "square kilometer": "km² km2",
    "square mile": "mi²",
    "cubic centimeter": "cc cm³",
    "cubic meter": "m³ m3",
    "cubic kilometer": "km³",
    "cubic foot/cubic feet": "ft³",
    "microgram": "mcg µg μg",
    "milligram": "mg",
    "gram": "g",
    "kilogram": "kg kgs KG",
    "ounce": "oz",
    "pound": "lb lbs",
    "milliliter": "ml mL",
    "liter": "l L",
    "quart": "qt qts",
    "gallon": "gal",
    "teaspoon": "tsp",
    "tablespoon": "tbsp",
    "millimole": "mmol",
    "milliequivalent": "mEq",
    "millimeter of mercury/millimeters of mercury": "mmHg",
    "international unit": "IU",
    "kilocalorie": "kcal",
    "millisecond": "ms",
    "second": "sec secs",
    "minute": "min mins",
    "hour": "h hr hrs",
    "week": "wk wks",
    "month": "mo mos",
    "year": "yr yrs",
    "point": "pts",
    "mile per hour/miles per hour": "mph",
    "kilometer per hour/kilometers per hour": "km/h kph",
    "mile per gallon/miles per gallon": "mpg",
    "P S I/P S I": "psi PSI",
    "beat per minute/beats per minute": "bpm",
    "kilobyte": "kB KB",
    "megabyte": "MB",
    "gigabyte": "GB",
    "terabyte": "TB",
    "megabit per second/megabits per second": "Mbps mbps",
    "gigabit per second/gigabits per second": "Gbps gbps",
    "kilobit per second/kilobits per second": "kbps Kbps",
    "hertz/hertz": "Hz",
    "kilohertz/kilohertz": "kHz",
    "megahertz/megahertz": "MHz",
    "gigahertz/gigahertz": "GHz",
    "volt": "V",
    "watt": "W",
    "kilowatt": "kW",
    "watt hour": "Wh",
    "kilowatt hour": "kWh",
    "megawatt hour": "MWh",
    "milliamp hour": "mAh",
}
UNITS = {spelling: _parse_noun(name) for name, spellings in _UNIT_SPELLINGS.items() for spelling in spellings.split()}
UNITS |= {"sq ft": UNITS["sqft"], "sq. ft": UNITS["sqft"], "fl oz": _parse_noun("fluid ounce"), "° F": UNITS["°F"]}
UNITS |= {"° C": UNITS["°C"]}

_RATES = "second minute hour day night week month year person adult child guest user seat item unit bag mile dose"
PER = {word: word for word in _RATES.split()} | {spelling: noun.singular for spelling, noun in UNITS.items()}
PER |= {"dL": "deciliter", "s": "second", "nt": "night"}

_COUNT_NOUNS = (
    "characters digits letters words bits bytes days times items units people customers employees members calls"
)
COUNTED = {
    *_COUNT_NOUNS.split(),
    "dollars",
    "euros",
    "guests",
    "nights",
    "tablets",
    *(noun.plural for noun in UNITS.values()),
}
"""A number that precedes one of these is always a quantity."""
COUNTED |= {spelling for spelling in UNITS if len(spelling) > 1}
