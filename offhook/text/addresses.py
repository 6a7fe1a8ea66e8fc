"""Finds web and e-mail addresses, in any language."""

from collections.abc import Callable

from offhook.text.patterns import Match, Regex
from offhook.text.rewriter import Rule

_LABEL = r"[A-Za-z0-9][A-Za-z0-9\-]{0,62}+"
_COMMON_DOMAINS = (
    "com|org|net|edu|gov|io|ai|co|app|dev|info|biz|health|bank|shop|example|ly|tv"
    "|us|uk|ca|au|de|fr|eu|es|mx|br|pt|ru|cn|jp|kr"
)
_PATH = r"(?::[0-9]{1,5})?(?:/(?:[.?]?[A-Za-z0-9/_\-=&%#+~@])*+)?"
_PART = Regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|.")


def build_address_rules(spell_part: Callable[[str], str]) -> list[Rule]:
    """Return rules that drop the scheme, and apply `spell_part` to each word, digit and symbol of an address."""

    def spell_address(match: Match) -> str:
        return " ".join(map(spell_part, _PART.findall(match["address"].rstrip("/"))))

    return [
        Rule(rf"(?P<address>[A-Za-z0-9][A-Za-z0-9._+\-]{{0,63}}+@{_LABEL}(?:\.{_LABEL})++)", spell_address),
        Rule(rf"(?:https?://|(?=www\.[a-z0-9]))(?P<address>{_LABEL}(?:\.{_LABEL})*+{_PATH})", spell_address),
        Rule(rf"(?P<address>(?:{_LABEL}\.){{1,5}}(?:{_COMMON_DOMAINS})(?![A-Za-z0-9]){_PATH})", spell_address),
    ]
