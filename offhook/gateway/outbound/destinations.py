"""Normalizes phone numbers and SIP URIs, and checks them against `--dial-allow`."""

import re
import unicodedata
from collections.abc import Collection
from urllib.parse import unquote

import phonenumbers

from offhook.errors import InvalidFieldError, OffhookError
from offhook.gateway.outbound.sip_uri import HOST, SipUri, is_sip_uri
from offhook.gateway.outbound.tariffs import get_region, is_domestic, is_premium, is_premium_prefix, parse_number

WILDCARD = "*"
_NUMBER = re.compile(r"\+[1-9][0-9]{6,14}")
# Pasted numbers may have any dash or space, and invisible formatting such as bidirectional marks.
_SEPARATOR_CATEGORIES = ("Pd", "Cf")
_SEPARATORS = re.compile(r"[-\s().（）．\N{MINUS SIGN}]")
# The other regions that share +1 are billed as international calls, and are common targets of toll fraud.
_NORTH_AMERICAN_REGIONS = ("US", "CA", "PR", "VI", "GU", "MP", "AS")
_AREA_CODE_PREFIX_CHARS = len("+1876")
_SIP_ADDRESS = re.compile(rf"sips?:(?:(?P<user>[^@;]+)[^@]*@)?(?P<host>{HOST})", re.IGNORECASE)
_NUMBER_IN_SIP_USER = re.compile(r"(?:\+|00|011)?([1-9][0-9]{9,14})")


class DestinationNotAllowedError(InvalidFieldError):
    pass


def normalize_destination(field: str, text: str) -> str:
    """Return `text` as an E.164 number or a SIP URI. Otherwise raise InvalidFieldError for `field`."""
    if is_sip_uri(text := text.strip()):
        return str(SipUri.parse(field, text))
    if not _NUMBER.fullmatch(number := strip_formatting(text)):
        raise InvalidFieldError(
            field, f"{field} must be a number with its country code, such as +12025550142, or a SIP URI."
        )
    if not ((parsed := parse_number(number)) and phonenumbers.is_possible_number_with_reason(parsed) == 0):
        raise InvalidFieldError(field, f"{field} has an unknown country code, or the wrong length for its country.")
    return phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.E164)


def strip_formatting(text: str) -> str:
    """Remove separators from a phone number, and convert its digits and plus sign to ASCII."""
    if (text := _SEPARATORS.sub("", text)).isascii():
        return text
    return "".join(
        str(unicodedata.decimal(character, character))
        for character in text.replace("＋", "+")
        if unicodedata.category(character) not in _SEPARATOR_CATEGORIES
    )


def get_address_key(address: str) -> str:
    """Return a key that is equal for each form of one party's number or SIP URI, or "" if `address` is neither."""
    if match := _SIP_ADDRESS.match(address):
        user = unquote(match["user"] or "")
        address = f"+{user.removeprefix('+')}"
        # Many trunks omit the +, but an extension must not be mistaken for a number.
        parsed = parse_number(address)
        if not (parsed and _NUMBER.fullmatch(address) and (user[0] == "+" or phonenumbers.is_valid_number(parsed))):
            return f"sip:{user}{'@' * bool(user)}{match['host'].lower()}"
    return address if _NUMBER.fullmatch(address) else ""


class AllowList:
    def __init__(self, entries: Collection[str]) -> None:
        self.entries = entries = [entry.lower() for entry in entries]
        self._prefixes = tuple(strip_formatting(entry) for entry in entries if entry.startswith("+"))
        self._hosts = {entry.removeprefix("sip:") for entry in entries if not entry.startswith("+")}
        for entry in [*self._prefixes, *self._hosts]:
            if entry.isdecimal() or not re.fullmatch(rf"\+[0-9]*|\*|{HOST}", entry):
                raise OffhookError(
                    f"--dial-allow takes prefixes such as +44 and SIP hosts with no port, not {entry!r}."
                )

    def check_destination(self, to: str, own_number: str) -> None:
        """Raise DestinationNotAllowedError unless `to`, which must be normalized, may be dialed from `own_number`."""
        if is_sip_uri(to):
            uri = SipUri.parse("to", to)
            if not {WILDCARD, uri.host.lower()} & self._hosts:
                raise DestinationNotAllowedError("to", f"The SIP host {uri.host} is not in --dial-allow.")
            # A trunk or a PBX forwards such a user to the phone network.
            if match := _NUMBER_IN_SIP_USER.fullmatch(strip_formatting(unquote(uri.user))):
                self._check_premium_range(f"+{match[1]}")
            return
        if WILDCARD not in self._hosts:
            self._check_region(to, own_number)
        self._check_premium_range(to)

    def _check_region(self, to: str, own_number: str) -> None:
        destination = phonenumbers.parse(to)
        # A SIP caller chooses the address that it calls, so a SIP `own_number` proves nothing.
        origin = parse_number(own_number) if _NUMBER.fullmatch(own_number) else None
        is_local = origin is not None and is_domestic(destination, origin)
        if not self._prefixes:
            if not is_local:
                rule = "Only numbers in the calling number's country may be dialed"
                raise DestinationNotAllowedError("to", f"{rule}, unless --dial-allow lists others.")
            return
        if not (prefix := self._find_longest_prefix(to)):
            raise DestinationNotAllowedError(
                "to", f"The number starts with none of --dial-allow: {', '.join(self._prefixes)}."
            )
        is_overseas = destination.country_code == 1 and get_region(destination) not in _NORTH_AMERICAN_REGIONS
        if is_overseas and not is_local and len(prefix) < _AREA_CODE_PREFIX_CHARS:
            area_code = to[:_AREA_CODE_PREFIX_CHARS]
            raise DestinationNotAllowedError(
                "to", f"{area_code} is outside the US and Canada. To dial it, add {area_code} to --dial-allow."
            )

    def _check_premium_range(self, to: str) -> None:
        destination = parse_number(to)
        if not (destination and phonenumbers.is_possible_number(destination) and is_premium(destination)):
            return
        if not ((prefix := self._find_longest_prefix(to)) and is_premium_prefix(prefix, to)):
            cause = "The number is in a premium-rate, shared-cost, personal, pager or satellite range"
            raise DestinationNotAllowedError(
                "to", f"{cause}. To dial it, add the number, or a prefix of only that range, to --dial-allow."
            )

    def _find_longest_prefix(self, to: str) -> str | None:
        return max((prefix for prefix in self._prefixes if to.startswith(prefix)), key=len, default=None)
