"""Classifies phone numbers by what they cost to call, from libphonenumber's metadata."""

from contextlib import suppress
from functools import lru_cache

import phonenumbers
from phonenumbers import NumberParseException, PhoneNumber, PhoneNumberType

_PREMIUM_TYPES = (
    PhoneNumberType.PREMIUM_RATE,
    PhoneNumberType.SHARED_COST,
    PhoneNumberType.PERSONAL_NUMBER,
    PhoneNumberType.PAGER,
)
_NON_GEOGRAPHIC = phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY
_PROBED_DIGITS = 2


def parse_number(number: str) -> PhoneNumber | None:
    with suppress(NumberParseException):
        return phonenumbers.parse(number)
    return None


def is_premium(number: PhoneNumber) -> bool:
    """Satellite and international networks count too. They belong to no country, and cost several dollars a minute."""
    number_type = phonenumbers.number_type(number)
    return number_type in _PREMIUM_TYPES or (
        get_region(number) == _NON_GEOGRAPHIC and number_type != PhoneNumberType.TOLL_FREE
    )


@lru_cache(1024)
def is_premium_prefix(prefix: str, number: str) -> bool:
    """Return whether `prefix`, which starts the premium `number`, matches no ordinary numbers: +1900, but not +19."""
    parsed = phonenumbers.parse(number)
    national_digit_count = len(prefix) - len(f"+{parsed.country_code}")
    if get_region(parsed) == _NON_GEOGRAPHIC:
        return national_digit_count >= 0
    width = min(_PROBED_DIGITS, len(number) - len(prefix))
    variants = (f"{prefix}{digits:0{width}}{number[len(prefix) + width :]}" for digits in range(10**width))
    return national_digit_count > 0 and not (width and any(map(_is_ordinary, variants)))


def is_domestic(destination: PhoneNumber, origin: PhoneNumber) -> bool:
    """Compare regions, not only country codes: +1 covers two dozen countries, some of them expensive to call."""
    is_toll_free = phonenumbers.number_type(destination) == PhoneNumberType.TOLL_FREE
    return destination.country_code == origin.country_code and (
        is_toll_free or get_region(destination) == get_region(origin)
    )


def get_region(number: PhoneNumber) -> str:
    """Assign a number that the library does not know to the main region of its country code."""
    main_region = phonenumbers.region_code_for_country_code(number.country_code or 0)
    return phonenumbers.region_code_for_number(number) or main_region


def _is_ordinary(number: str) -> bool:
    parsed = parse_number(number)
    return parsed is not None and phonenumbers.is_valid_number(parsed) and not is_premium(parsed)
