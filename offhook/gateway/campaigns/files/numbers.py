"""Normalizes the phone numbers of a contact list, and finds their time zones."""

import re
from typing import NamedTuple

import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberType, ValidationResult, timezone

from offhook.gateway.outbound.destinations import normalize_destination, strip_formatting
from offhook.gateway.outbound.sip_uri import is_sip_uri
from offhook.gateway.outbound.tariffs import get_region, parse_number

MAX_SUFFIX_DIGITS = 6
MIN_PREFIX_DIGITS = 4
# What exports put around a number: an apostrophe or ="..." to keep it text, a URI scheme, or a float's fraction.
_WRAPPED = re.compile(r"""(?i)(?:'|tel:|="?)?(.*?)(?:"|(?<=[0-9]{7})[.,]0+)?""", re.DOTALL)
_SCIENTIFIC = re.compile(r"(?i)[0-9]([.,][0-9]+)?E\+?[0-9]+")
_DIGITS = re.compile(r"\+?[0-9]{3,20}")


class Destination(NamedTuple):
    address: str
    zones: tuple[str, ...]
    """Empty if they are unknown."""
    block: str
    """A key that similar numbers share."""


class _Block(NamedTuple):
    sample: PhoneNumber
    country_zones: tuple[str, ...] | None
    """None if the numbers are geographic."""


class NumberParser:
    """libphonenumber needs 0.1 ms a number, so it parses one valid number of each block: those of equal length that
    differ only in their last digits."""

    def __init__(self, from_: str) -> None:
        """Local formats are read as in the country of `from_`."""
        origin = None if is_sip_uri(from_) else parse_number(from_)
        self._region = get_region(origin) if origin else None
        self._blocks: dict[str, _Block] = {}

    def parse_cell(self, cell: str) -> Destination:
        """Raise ValueError or InvalidFieldError with a cause that does not repeat `cell`."""
        if is_sip_uri(cell):
            return Destination(normalize_destination("phone", cell), (), cell)
        digits = _extract_digits(cell)
        country_code_chars = 2 * digits.startswith("+")
        suffix_length = max(1, min(MAX_SUFFIX_DIGITS, len(digits) - MIN_PREFIX_DIGITS - country_code_chars))
        key = digits[:-suffix_length].ljust(len(digits), "x")
        if block := self._blocks.get(key):
            sample = block.sample
            number = PhoneNumber(
                sample.country_code,
                int(str(sample.national_number)[:-suffix_length] + digits[-suffix_length:]),
                italian_leading_zero=sample.italian_leading_zero,
                number_of_leading_zeros=sample.number_of_leading_zeros,
            )
        else:
            number = self._parse_digits(digits)
            number_type = phonenumbers.number_type(number)
            is_valid = number_type != PhoneNumberType.UNKNOWN
            is_geographic = not is_valid or phonenumbers.is_number_type_geographical(
                number_type, number.country_code or 0
            )
            block = _Block(number, None if is_geographic else tuple(timezone.time_zones_for_number(number)))
            if is_valid and str(number.national_number)[1:].endswith(digits[-suffix_length:]):
                self._blocks[key] = block
        zones = block.country_zones or tuple(timezone.time_zones_for_geographical_number(number))
        address = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
        return Destination(address, () if timezone.UNKNOWN_TIMEZONE in zones else zones, key)

    def _parse_digits(self, digits: str) -> PhoneNumber:
        try:
            number = phonenumbers.parse(digits, self._region)
        except phonenumbers.NumberParseException:
            raise ValueError("phone has a missing or unknown country code.") from None
        if phonenumbers.is_possible_number_with_reason(number) != ValidationResult.IS_POSSIBLE:
            advice = "" if digits.startswith("+") else " A number in another country needs + and its country code."
            raise ValueError(f"phone has the wrong length for the country code +{number.country_code}.{advice}")
        return number


def _extract_digits(cell: str) -> str:
    if not cell:
        raise ValueError("phone is empty.")
    if _SCIENTIFIC.fullmatch(cell):
        raise ValueError("phone is in scientific notation, which loses digits. Format the column as text.")
    match = _WRAPPED.fullmatch(cell)
    assert match
    if not _DIGITS.fullmatch(digits := strip_formatting(match[1]).replace("/", "")):
        raise ValueError("phone must be one number, with no extension or note.")
    return digits
